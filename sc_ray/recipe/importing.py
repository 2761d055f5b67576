"""The function behind `import`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from sc_ray.collection.past import voting
from sc_ray.collection.past.clips import ClipIndex
from sc_ray.collection.past.describing import with_lines
from sc_ray.collection.past.finding import found_comparisons, found_ratings
from sc_ray.collection.past.formats import read_results
from sc_ray.data.pairs import relative_to
from sc_ray.data.predictions import Files, listed
from sc_ray.data.tables import encode_table, has_pair_in
from sc_ray.recipe.config import load_config
from sc_ray.rubric.rubric import OVERALL
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location
from sc_ray.runtime.words import first_few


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
    notes = [f"The results were read as those of {read.format}.", *read.notes]
    screened = pd.DataFrame(columns=["rater", "misses", "trials"])
    if len(read.comparisons):
        rows, unmatched = found_comparisons(read.comparisons, index, settings)
        compared = rows
    else:
        screened = (
            voting.screened_raters(read.ratings, settings) if voting.is_mushra(read.ratings) else screened
        )
        if (ratings := read.ratings[~read.ratings.rater.isin(screened.rater)]).empty:
            raise UserError(
                "Every rater fails the hidden reference. To keep some, lower imports.reference_floor."
            )
        rows, unmatched = found_ratings(ratings, index, settings)
        grouped, more = voting.in_lines(rows)
        compared, notes = voting.compared(grouped, settings.per_line), notes + more
    margins = dict.fromkeys(rows.dimension, 0.0) if read.is_choice else voting.tie_margins(rows, settings)
    overall = voting.overall_source(list(margins), settings)
    if compared.empty:
        raise UserError("No two clips have scores on the same dimension.")
    pairs, votes = voting.pairs_and_votes(compared, margins, overall)
    count, pairs = len(pairs), with_lines(pairs, reference, lines)
    if pairs.empty:
        raise UserError(
            f"{lines} puts the two clips of every pair in different splits. Remove its split column."
        )
    if len(pairs) < count:
        notes.append(
            f"{count - len(pairs)} pairs are left out, since {lines} puts their clips in two splits."
        )
        votes = votes[has_pair_in(votes, pairs)]
    notes += _findings(rows, pairs, votes)
    if not read.is_choice and (
        ties := [f"{each:g} on {name}" for name, each in margins.items() if name != OVERALL]
    ):
        notes.append(f"A Tie is a difference of at most {', '.join(ties)}.")
    notes.append("Overall has no margin and no Tie, so a draw gives no vote there.")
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


def _findings(rows: pd.DataFrame, pairs: pd.DataFrame, votes: pd.DataFrame) -> list[str]:
    """What the user should check. `rows` are the results whose clips were found."""
    systems, clips = sorted({*pairs.system_a, *pairs.system_b}), list(rows.filter(like="audio"))
    repeats = rows[rows.rater != ""].duplicated(["rater", "dimension", *clips]).sum()
    unpaired = set(rows[clips].to_numpy().ravel()) - {*pairs.candidate_a, *pairs.candidate_b}
    means = votes.pair_id[votes.rater == voting.MEAN].nunique()
    counts = {
        "repeated answers are averaged with the rater's first.": repeats,
        "clips are in no pair, since no other clip is of their line.": len(unpaired),
        "pairs have one vote from their means, since few raters are known to have heard both clips.": means,
    }
    listed = first_few(systems, 12)
    found = f"Lines or groups: {pairs.group_id.nunique()}. Systems: {listed}."
    return [found, *(f"{count} {text}" for text, count in counts.items() if count)]
