"""What result_parser.py of Microsoft's P.808 toolkit writes: votes for each worker, or for each clip."""

import re
from collections.abc import Sequence

import pandas as pd

from sc_ray.collection.past.results import Results, comparisons, ratings
from sc_ray.data.tables import read_table, require_columns
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

KEYS = ("short_file_name", "file_url", "hitid")
_MEAN = re.compile(r"[cd]?mos(_[a-z]+)?")
_SCALES = {
    **dict.fromkeys(("mos", "dmos", "cmos"), ""),
    "mos_ovrl": "overall",
    "mos_sig": "signal",
    "mos_bak": "background",
    "mos_col": "coloration",
    "mos_disc": "discontinuity",
    "mos_loud": "loudness",
}


def is_the_toolkits(table: pd.DataFrame) -> bool:
    """Also true of the answers that result_parser.py has yet to read."""
    return any(
        each <= set(table) for each in ({"hitid", "workerid", "vote"}, {"file_url", "n"}, {"answer.q1_url"})
    )


def read_p808(table: pd.DataFrame, path: Location, setups: Sequence[Location]) -> Results:
    """`setups` are the tables of `rating_clips` and `references` from which a CCR or DCR test was made."""
    if {"workerid", "file", "vote"} <= set(table):
        scale = table.get("question_type", pd.Series("mos", table.index)).str.lower()
        cells = pd.DataFrame(
            {"rater": table.workerid, "audio": table.file, "score": table.vote, "scale": scale}
        )
    elif "file_url" in table and (means := list(filter(_MEAN.fullmatch, table.columns))):
        cells = pd.concat(
            pd.DataFrame({"audio": table.file_url, "score": table[n], "scale": n}) for n in means
        )
    else:
        raise UserError(
            f"{path} is not a votes_per_worker or votes_per_clip table. Run the toolkit's result_parser.py "
            "on the answers first, since it also screens the workers."
        )
    cells["dimension"] = cells.scale.map(lambda name: _SCALES.get(name, name.removeprefix("mos_")))
    references: dict[str, str] = {}
    for setup in setups:
        require_columns(
            clips := read_table(setup, keys=["rating_clips"]), ["rating_clips", "references"], setup
        )
        references |= dict(zip(clips.rating_clips, clips.references, strict=True))
    original = cells.audio.map(lambda clip: references.get(clip, ""))
    if not (cells.scale == "cmos").any():
        return Results("the P.808 toolkit", ratings(cells.assign(reference=original.array), path))
    if (original == "").any():
        raise UserError(
            f"{path} does not say what {cells.audio[(original == '').array].iloc[0]} was compared with. "
            "Give the test's table of rating_clips and references as --setup."
        )
    # The toolkit has turned each sign so that a positive vote favours the processed clip.
    cells = cells.assign(
        audio_a=cells.audio, audio_b=original.array, system_b="unprocessed", lead=cells.score
    )
    return Results("the P.808 toolkit", comparisons=comparisons(cells, path))
