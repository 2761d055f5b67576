"""Judges as folders. The manifest's details are the judge's card; its files, if any, are the adapters."""

from collections.abc import Mapping

from pydantic import ValidationError

from sc_ray.judges.calibrated import CalibratedCard, CalibratedJudge
from sc_ray.judges.hosted.endpoint import Endpoint, is_hosted
from sc_ray.judges.hosted.judge import HostedJudge
from sc_ray.judges.hosted.settings import HostedSettings, Usage
from sc_ray.judges.judge import Judge
from sc_ray.judges.remote import RemoteJudge, is_remote
from sc_ray.judges.scaled import ScaledCard, ScaledJudge
from sc_ray.judges.trained import TrainedCard, TrainedJudge
from sc_ray.model.base import Weights
from sc_ray.model.settings import GenerationSettings
from sc_ray.rubric.rubric import Rubric
from sc_ray.rubric.scales import ScaledRubric
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location

Card = CalibratedCard | TrainedCard | ScaledCard
_CARDS: dict[str, type[Card]] = {"calibrated": CalibratedCard, "trained": TrainedCard, "scaled": ScaledCard}


def save_judge(folder: Location, card: Card, files: Mapping[str, bytes]) -> None:
    Folder(folder, "judge").save(files, card.model_dump(mode="json"))


def load_judge(
    judge: Location,
    rubric: Rubric | ScaledRubric | None = None,
    hosted: HostedSettings | None = None,
    bill: Usage | None = None,
    generation: GenerationSettings | None = None,
) -> Judge:
    """Open a judge's folder, local or at a URI, a server's URL, `gemini:MODEL` or `openai:MODEL[@URL]`.

    `rubric`, `hosted` and `bill` are for a hosted judge, which has no rubric of its own and adds its usage to
    `bill`. `generation` is for a trained one.
    """
    if is_remote(judge):
        return RemoteJudge.connect(str(judge))
    if is_hosted(judge):
        endpoint = Endpoint.parse(str(judge))
        return HostedJudge(endpoint, rubric, hosted or HostedSettings(), bill or Usage())
    card, files = read_judge(judge)
    if isinstance(card, CalibratedCard):
        return CalibratedJudge(card)
    if isinstance(card, ScaledCard):
        return ScaledJudge(card)
    return TrainedJudge(card, Weights.read(card.base, files), generation or GenerationSettings())


def read_trained(judge: Location) -> tuple[TrainedCard, Weights]:
    card, files = read_judge(judge)
    if not isinstance(card, TrainedCard):
        raise UserError(
            f"{judge} is a calibrated judge, which has no weights. A run's trained one is sft/judge."
        )
    return card, Weights.read(card.base, files)


def read_judge(judge: Location) -> tuple[Card, dict[str, bytes]]:
    folder = Folder(judge, "judge")
    manifest = folder.manifest()
    if manifest is None or manifest.kind != "judge":
        hint = f"Try {folder / 'judge'}." if manifest else "`sc-ray calibrate` and `sc-ray run` make one."
        raise UserError(f"{judge} is not a judge's folder. {hint}")
    files, card = folder.load()
    if card.get("kind") not in _CARDS:
        raise UserError(
            f"{judge} holds a {card.get('kind')!r} judge, which this sc-ray cannot run. Upgrade it."
        )
    try:
        return _CARDS[card["kind"]].model_validate(card), files
    except ValidationError as error:
        raise UserError(f"The judge in {judge} is damaged: {error}") from error
