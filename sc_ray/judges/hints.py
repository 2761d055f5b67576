"""Hints: one judge's probabilities, joined to the pairs that a hosted judge is asked about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sc_ray.data.pairs import Hints, Pair
from sc_ray.judges.judge import Judge, Judgment
from sc_ray.rubric.rubric import OVERALL

# "A hint of breath" and "hints at anger" are ordinary words about speech.
_CITATION = re.compile(
    r"\bhint(s|ed)?\b(?! (of|at) [^\W\d])|probabilit|calibrat|\bthe priors?\b(?! (word|phrase|syllable))"
    r"|\b(acoustic|automatic|provided|given|supplied) (\w+ )?(estimate|measure|metric|score|odds)"
    r"|% (likely|chance)"
    r"|\b(?-i:A|B|[Tt]ie)[ :=(]+(0\.\d\d|\d\d?%)(?![ -]?(s|sec\w*|ms|faster|slower|longer|shorter)\b)",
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
