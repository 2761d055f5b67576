"""Dividing lines into train, dev and test, so that no speaker and no sentence is in two."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from sc_ray.collection.lines import REFERENCES
from sc_ray.collection.settings import PairsSettings
from sc_ray.data.pairs import SPLITS
from sc_ray.data.splits import component_keys
from sc_ray.runtime.store import fingerprint

# What is kept together, and what the user is told. `source_text` stands for every line's sentence.
_LEVELS = (
    (["speaker", "group_id", "target_text", *REFERENCES], ""),
    (
        ["group_id", "source_text", *REFERENCES],
        "There are too few voices to keep them apart, so the split is by line.",
    ),
    (
        ["group_id", "source_text"],
        "There are too few voices and references to keep them apart, so the split is by line.",
    ),
)


def split_lines(lines: pd.DataFrame, settings: PairsSettings) -> tuple[pd.Series, list[str]]:
    """Each line's split, blank if it must be left out, and notes. Splits that the lines give are kept."""
    if (lines.split != "").all():
        return lines.split, []
    shares = {name: share for name, share in zip(SPLITS, settings.shares, strict=True) if share}
    said = lines.target_text.mask(lines.target_text == "", lines.source_text)
    words = said.map(lambda text: "".join(filter(str.isalnum, text.casefold())))
    sentences = words.mask(words == "", "line " + lines.line_id)
    # A line without a speaker is tied to the others with its words.
    linked = lines.assign(
        pair_id=lines.line_id,
        speaker=lines.speaker.str.casefold(),
        source_text=sentences,
        target_text=sentences.where(lines.speaker == "", ""),
    )
    for columns, caveat in _LEVELS:  # noqa: B007
        if (units := component_keys(linked, columns)).nunique() >= len(shares):
            break
    else:
        caveat = "There are too few groups or lines for every split to get one."
    notes = [caveat] * bool(caveat)
    if (lines.speaker == "").all():
        notes.append("No speakers are named, so a voice may be in several splits.")
    if lines.line_id[words == ""].map(posixpath.basename).duplicated().any():
        notes.append(
            "Files in several folders have one name and no text. If they say the same words, give the texts."
        )
    split = lines.split.mask(lines.split == "", units.map(_dealt(units, lines.split, shares, settings.seed)))
    kept = _apart(split, lines.split, sentences, shares) | (lines.split != "")
    if not kept.all():
        notes.append(
            f"{(~kept).sum()} lines are left out, since a speaker of another split says the same words."
        )
    return split.where(kept, ""), notes


def _dealt(units: pd.Series, given: pd.Series, shares: dict[str, float], seed: int) -> dict[str, str]:
    """Each unit goes to the split that is furthest under its share, the largest units first."""
    sizes, fixed = units.value_counts().to_dict(), given[given != ""].groupby(units).first().to_dict()
    held = Counter[str]()
    for unit, split in fixed.items():
        held[split] += sizes[unit]
    # Those of about one size come in a drawn order, so that dev and test do not get only the smallest.
    order = sorted(
        sizes.keys() - fixed, key=lambda unit: (-(10 * sizes[unit] // len(units)), fingerprint(unit, seed))
    )
    for place, unit in enumerate(order):
        empty = [name for name in shares if not held[name]]
        open_to: Sequence[str] = empty if len(empty) >= len(order) - place else list(shares)
        fixed[unit] = _neediest(open_to, held, shares, dict.fromkeys(shares, sizes[unit]))
        held[fixed[unit]] += sizes[unit]
    return fixed


def _apart(split: pd.Series, given: pd.Series, sentences: pd.Series, shares: dict[str, float]) -> pd.Series:
    """Which lines stay, when each sentence that is in several splits is given to one of them."""
    is_shared = split.groupby(sentences).transform("nunique") > 1
    held, homes = Counter(split[~is_shared]), given[given != ""].groupby(sentences).first().to_dict()
    for sentence, counts in pd.crosstab(sentences[is_shared], split[is_shared]).to_dict("index").items():
        if sentence not in homes:
            homes[sentence] = _neediest([name for name in shares if counts.get(name)], held, shares, counts)
        held[homes[sentence]] += counts[homes[sentence]]
    return ~is_shared | (sentences.map(homes) == split)


def _neediest(
    splits: Iterable[str], held: Counter[str], shares: dict[str, float], gain: dict[str, int]
) -> str:
    return min(splits, key=lambda name: (held[name] + gain[name] / 2) / shares[name])
