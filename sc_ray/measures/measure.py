"""What a measure is. Costly work on one clip is an `Analysis`; a `Measure` is a cheap function of those."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from sc_ray.data.pairs import Pair

Arrays = Mapping[str, np.ndarray]
Analyser = Callable[[np.ndarray], Arrays]


@dataclass(frozen=True)
class Analysis:
    name: str
    """Its results are cached under this name, so change the name whenever the results would change."""
    load: Callable[[], Analyser]


@dataclass(frozen=True)
class Heard:
    """One candidate as a measure sees it."""

    clip: Arrays
    reference: Arrays
    text: str
    language: str


@dataclass(frozen=True)
class Measure:
    name: str
    """Saved judges refer to it, so a name never changes its meaning."""
    phrase: str
    """Completes "A has the higher ..." in a rationale."""
    dimensions: tuple[str, ...]
    analysis: Analysis
    compute: Callable[[Heard], float | None]
    """None where the audio holds nothing to measure, such as no voiced sound for pitch."""
    direction: int = 0
    """1 if more is better, -1 if less is, 0 if only the votes can tell."""
    reference: str | None = None
    """The column of the clip that the candidate is compared with."""
    accepts_text: Callable[[str], bool] | None = None
    accepts_language: Callable[[str], bool] | None = None
    locate: Callable[[Heard], str] | None = None
    """Completes "B ..." with the worst spot and its time, or gives nothing."""

    def applies(self, pair: Pair) -> bool:
        texts = (pair.texts.get("text_a", ""), pair.texts.get("text_b", ""))
        return (
            (self.reference is None or self.reference in pair.clips)
            and (self.accepts_text is None or all(map(self.accepts_text, texts)))
            and (self.accepts_language is None or self.accepts_language(pair.language("target_language")))
        )
