"""Hints: one judge's probabilities, joined to the pairs that a hosted judge is asked about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sc_ray.data.pairs import Hints, Pair
from sc_ray.judges.judge import Judge, Judgment
from sc_ray.rubric.rubric import OVERALL

# "A hint of breath" and "hints at anger" are ordinary words about speech.
_CITATION = re.compile(
    r"\bhint(s|ed)?\b(?! (of|at)\b)|probabilit|calibrat|\b(automatic|provided|given|supplied) "
    r"(\w+ )?(estimate|measure|metric|score|odds)|\b(A|B|tie)\b[ :=(]*(0\.\d\d|\d\d?%)(?! ?(s|sec\w*|ms)\b)",
    re.IGNORECASE,
)


def hints_from(judge: Judge, pairs: Sequence[Pair]) -> dict[str, Hints]:
    """By pair_id. A dimension on which the judge has nothing to go on is left out, and so is Overall."""
    return {
        pair.pair_id: {
            name: (item.p_a, item.p_tie, item.p_b)
            for name, item in judgment.verdicts.items()
            if name != OVERALL and not (item.undecided or item.unfamiliar)
        }
        for pair, judgment in zip(pairs, judge.judge_many(pairs), strict=True)
    }


def with_hints(pairs: Sequence[Pair], hints: Mapping[str, Hints]) -> list[Pair]:
    return [replace(pair, hints=hints.get(pair.pair_id, {})) for pair in pairs]


def cites_hints(judgment: Judgment) -> bool:
    texts = [judgment.summary, *(item.rationale for item in judgment.verdicts.values())]
    return any(map(_CITATION.search, texts))
