"""The test's routes. A link's token is all that admits anyone, and no name of a file or system is sent."""

import hmac
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, StringConstraints

from sc_ray.collection.listening.form import SIDES
from sc_ray.collection.listening.ledger import Ledger, Turn
from sc_ray.collection.listening.outcome import TABLE_NAMES, answers_table, outcome_of
from sc_ray.collection.listening.overview import overview_page
from sc_ray.collection.listening.tasks import Sound
from sc_ray.data.pairs import CANDIDATES
from sc_ray.data.tables import encode_table

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_MOST_BYTES = 100_000
_OTHER_SIDE = dict(zip(SIDES, reversed(SIDES), strict=True))


class Answered(BaseModel):
    answers: dict[str, str]
    comment: Annotated[str, StringConstraints(max_length=5000, strip_whitespace=True)] = ""
    seconds: float = Field(0, ge=0, allow_inf_nan=False)


def build_app(ledger: Ledger, audio: Path) -> FastAPI:
    app, design = FastAPI(openapi_url=None), ledger.design
    app.mount("/page", StaticFiles(directory=_PAGE))
    allowed = next(iter(design.forms.values())).allowed

    @app.middleware("http")
    async def guarded(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        if (
            "transfer-encoding" in request.headers
            or int(request.headers.get("content-length", 0)) > _MOST_BYTES
        ):
            return Response(f"State a length of at most {_MOST_BYTES} bytes.", 413)
        response = await go_on(request)
        response.headers.update(_HEADERS)
        return response

    def rater_of(token: str) -> str:
        if (rater := ledger.rater_with(token)) is None:
            raise HTTPException(404, "This link is not valid. Ask the organiser for yours.")
        return rater

    def turn_of(token: str, key: str) -> Turn:
        if not (turn := ledger.turn(rater_of(token), key)):
            raise HTTPException(404, "This is no longer yours to rate. Reload the page.")
        return turn

    def sounds_of(turn: Turn) -> list[Sound]:
        """Rationales speak of A and B, so there it is they that change places, and not the clips."""
        sounds = ledger.tasks[turn.task].sounds
        return [*sounds[:-2], *sounds[:-3:-1]] if turn.is_swapped and design.kind == "pairs" else sounds

    @app.get("/rate/{token}")
    def page(token: str) -> FileResponse:
        rater_of(token)
        return FileResponse(_PAGE / "index.html")

    @app.get("/rate/{token}/turns")
    def turns(token: str) -> dict[str, Any]:
        listed = [
            {"key": turn.key, "is_done": turn.answers is not None} for turn in ledger.turns(rater_of(token))
        ]
        return {"kind": design.kind, "forms": design.forms, "turns": listed}

    @app.get("/rate/{token}/turns/{key}")
    def shown(token: str, key: str) -> dict[str, Any]:
        task = ledger.tasks[(turn := turn_of(token, key)).task]
        sides = dict(zip(CANDIDATES, SIDES, strict=True))
        sounds = [
            {
                "role": sides.get(place.role, place.role),
                "text": sound.text,
                "agent_channel": sound.agent_channel,
            }
            for place, sound in zip(task.sounds, sounds_of(turn), strict=True)
        ]
        rationales = task.rationales[:: -1 if turn.is_swapped else 1]
        answers = turn.answers and _mirrored(turn, turn.answers)
        return {"sounds": sounds, "rationales": rationales, "answers": answers, "comment": turn.comment}

    @app.get("/rate/{token}/turns/{key}/{place}")
    def sound(token: str, key: str, place: int) -> FileResponse:
        if not 0 <= place < len(sounds := sounds_of(turn_of(token, key))):
            raise HTTPException(404, "There is no such recording.")
        return FileResponse(audio / sounds[place].files[0], media_type="audio/flac")

    @app.put("/rate/{token}/turns/{key}", status_code=204)
    def answer(token: str, key: str, given: Answered) -> None:
        turn = turn_of(token, key)
        for name in {*allowed, *given.answers}:
            if given.answers.get(name) not in allowed.get(name, ()):
                raise HTTPException(422, f"The answer to {name} is missing, or is not one of its options.")
        if not ledger.answer(key, _mirrored(turn, given.answers), given.comment, given.seconds):
            turn_of(token, key)

    def require_organiser(token: str) -> None:
        if not hmac.compare_digest(token.encode(), design.organiser.encode()):
            raise HTTPException(404, "This link is not valid.")

    @app.get("/organise/{token}")
    def overview(token: str) -> HTMLResponse:
        require_organiser(token)
        return HTMLResponse(overview_page(outcome_of(ledger), [f"{token}/{TABLE_NAMES[design.kind]}"]))

    @app.get("/organise/{token}/{name}")
    def table(token: str, name: str) -> Response:
        require_organiser(token)
        if name != TABLE_NAMES[design.kind]:
            raise HTTPException(404, "There is no such table.")
        return Response(encode_table(answers_table(ledger), ".csv"), media_type="text/csv")

    return app


def _mirrored(turn: Turn, answers: dict[str, str]) -> dict[str, str]:
    """From the rater's A and B to the table's, or back."""
    return {
        name: _OTHER_SIDE.get(value, value) if turn.is_swapped else value for name, value in answers.items()
    }
