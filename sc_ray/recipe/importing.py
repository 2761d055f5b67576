"""The function behind `import`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from sc_ray.collection.lines import COLUMNS, audio_in, described, name_key, read_lines
from sc_ray.collection.past import voting
from sc_ray.collection.past.clips import ClipIndex
from sc_ray.collection.past.finding import found_comparisons, found_ratings
from sc_ray.collection.past.formats import read_results
from sc_ray.data.pairs import relative_to
from sc_ray.data.predictions import Files, listed
from sc_ray.data.tables import encode_table
from sc_ray.recipe.config import load_config
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location

_PAIR = ["pair_id", "candidate_a", "candidate_b", "system_a", "system_b"]


@dataclass(frozen=True)
class Imported:
    pairs: pd.DataFrame
    votes: pd.DataFrame
    screened: pd.DataFrame
    """Each `rater` who failed the hidden reference, with the `misses` and `trials`."""
    unmatched: pd.DataFrame
    """Each `clip` of the results that has no file, with the `reason`."""
    notes: list[str]


def import_results(
    results: Files,
    audio: Files,
    out: Location | None = None,
    *,
    setup: Files = (),
    reference: Location | None = None,
    lines: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Imported:
    """Pairs and votes from a past listening test, whose clips are in the `audio` folders.

    `setup` is the test's own description: webMUSHRA's YAML, or the P.808 toolkit's table of clips.
    """
    settings = load_config(config, overrides).imports
    if out:
        Folder(out, "imported").check_ours()
    read, index = read_results(listed(results), listed(setup), settings), ClipIndex(listed(audio))
    notes, screened = [f"The results were read as those of {read.format}."], pd.DataFrame(columns=["rater"])
    if len(read.comparisons):
        rows, unmatched = found_comparisons(read.comparisons, index, settings)
        values = rows.lead
    else:
        ratings = read.ratings
        if voting.is_mushra(ratings):
            screened = voting.screened_raters(ratings, settings)
            if (ratings := ratings[~ratings.rater.isin(screened.rater)]).empty:
                raise UserError(
                    "Every rater fails the hidden reference. To keep some, lower imports.reference_floor."
                )
        rows, unmatched = found_ratings(ratings, index, settings)
        values = rows.score
    margins = {
        str(name): 0
        if read.is_choice
        else voting.tie_margin(each, "lead" in rows)
        if settings.tie_margin is None
        else settings.tie_margin
        for name, each in values.groupby(rows.dimension)
    }
    overall, described_by = voting.overall_source(list(margins), settings), rows
    if "score" in rows:
        if rows.groupby("line").audio.nunique().max() == 1:
            notes.append(
                "No two clips are of one line, so different lines are paired. If their names do tell the "
                "line, set imports.pattern."
            )
            rows = rows.assign(line=voting.mixed_lines(rows), reference="")
        rows = voting.compared(rows, settings.per_line)
    if rows.empty:
        raise UserError("No two clips have scores on the same dimension.")
    pairs, votes = voting.pairs_and_votes(rows, margins, overall)
    pairs = _described(pairs, described_by, reference, lines)
    if not read.is_choice and (
        ties := [f"{margins[n]:g} on {n}" for n in margins if n in set(votes.dimension) - {"overall"}]
    ):
        notes.append(f"A Tie is a difference of at most {', '.join(ties)}. Overall has no margin.")
    if means := votes.pair_id[votes.rater == voting.MEAN].nunique():
        notes.append(
            f"{means} pairs have one vote from their mean scores, since few or no raters are known to "
            "have heard both clips."
        )
    if out:
        tables = {
            "pairs": relative_to(pairs, storage.absolute(out)),
            "votes": votes,
            "screened": screened,
            "unmatched": unmatched,
        }
        Folder(out, "imported").save(
            {f"{name}.csv": encode_table(each, ".csv") for name, each in tables.items()}, {}
        )
    return Imported(pairs, votes, screened, unmatched, notes)


def _described(
    pairs: pd.DataFrame, rows: pd.DataFrame, reference: Location | None, lines: Location | None
) -> pd.DataFrame:
    """With what is known of their lines. `rows` has each clip's own, which differ in a mixed pair."""
    own = rows.drop_duplicates("audio").set_index("audio").line if "audio" in rows else None
    keys = [
        (pairs.line if own is None else pairs[side].map(own)).map(name_key)
        for side in ("candidate_a", "candidate_b")
    ]
    every = pd.Index(pd.concat(keys).unique())
    known = described(every, read_lines(lines)) if lines else pd.DataFrame("", every, list(COLUMNS))
    if reference:
        known["reference"] = described(every, audio_in(reference)).audio
    a, b = (known.loc[each, list(COLUMNS)].set_axis(pairs.index) for each in keys)
    table = pairs[_PAIR].join(a.where(a == b, ""))
    table["reference"] = table.reference.mask(table.reference == "", pairs.reference)
    table["group_id"] = table.group_id.mask(table.group_id == "", pairs.line)
    texts = {
        f"text_{name}": side.target_text.where(table.target_text == "", "")
        for name, side in (("a", a), ("b", b))
    }
    table = table.assign(**texts).reset_index(drop=True)
    return table.loc[:, (table != "").any()]
