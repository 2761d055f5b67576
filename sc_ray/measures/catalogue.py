"""Every measure by name, the named sets, and the settings that choose among them."""

from collections.abc import Collection

from pydantic import field_validator

from sc_ray.data.tables import column_name
from sc_ray.measures import (
    emotion,
    encoder,
    language,
    level,
    naturalness,
    pauses,
    pitch,
    quality,
    recognition,
    speaker,
    spectrum,
    transcript,
)
from sc_ray.measures.custom import import_measure
from sc_ray.measures.measure import Analysis, Measure
from sc_ray.rubric.rubric import OVERALL, paper_rubric
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.settings import Settings

_FAMILIES = (
    *(speaker, pitch, emotion, spectrum, encoder, level),
    *(pauses, recognition, transcript, language, quality, naturalness),
)
_BUILT_IN = {measure.name: measure for family in _FAMILIES for measure in family.MEASURES}
_ANALYSES = {measure.analysis.name: measure.analysis for measure in _BUILT_IN.values()}
# The measures of the paper's Table 8 whose weights are large or not openly licensed.
_HEAVY = (
    *("wespeaker_match", "wespeaker_target_match", "arousal_mismatch", "valence_mismatch", "emotion_match"),
    *("whisper_small_error_rate", "language_match", "utmos", "nisqa"),
)
SETS = {
    # A gain control would fix a mismatch of loudness, so by default it decides nothing.
    "compact": tuple(name for name in _BUILT_IN if name not in (*_HEAVY, "loudness_mismatch")),
    "paper": (
        *_HEAVY,
        "pitch_contour",
        "duration_envelope",
        "pause_alignment",
        *(m.name for m in quality.MEASURES),
    ),
    "full": tuple(_BUILT_IN),
}


class _Measures(dict[str, Measure]):
    """A user's `module:function` is imported when it is first asked for, in whichever process that is."""

    def __contains__(self, name: object) -> bool:
        return name in _BUILT_IN or (
            ":" in str(name) and not str(name).partition(":")[0].startswith("metric_")
        )

    def __missing__(self, name: str) -> Measure:
        return self.setdefault(name, import_measure(name))


MEASURES = _Measures(_BUILT_IN)


def analysis_named(name: str) -> Analysis:
    return _ANALYSES.get(name) or MEASURES[name.partition("@")[0]].analysis


class MeasureSettings(Settings):
    measures: tuple[str, ...] = SETS["compact"]
    """Given as a set's name, or as a list of sets and measures."""

    @field_validator("measures", mode="before")
    @classmethod
    def _expand(cls, given: object) -> tuple[str, ...]:
        items = map(str, given) if isinstance(given, list | tuple) else [str(given)]
        names = {name for item in items for name in SETS.get(item, [item])}
        if not all(name in MEASURES for name in names):
            raise ValueError(f"The sets are {', '.join(SETS)}. The measures are: {', '.join(_BUILT_IN)}")
        custom = [MEASURES[name].name for name in sorted(names - set(_BUILT_IN))]
        return (*(name for name in _BUILT_IN if name in names), *custom)


def require_known(names: Collection[str]) -> None:
    """Of a saved judge's measures. It also imports the user's own, so that a missing module fails now."""
    if unknown := sorted(name for name in names if name not in MEASURES or not MEASURES[name]):
        raise UserError(f"This judge uses measures that this sc-ray lacks: {', '.join(unknown)}. Upgrade.")


def is_candidate(name: str, dimension: str) -> bool:
    """Whether a measure is one of a dimension's own. A user's `metric_DIMENSION.NAME` is for that one."""
    if dimension == OVERALL:
        return True
    if name in MEASURES:
        own = MEASURES[name].dimensions
        return not own or dimension in own or dimension not in paper_rubric().names
    return "." not in name or name.startswith(f"metric_{column_name(dimension)}.")


def phrase(name: str) -> str:
    if name in MEASURES:
        return MEASURES[name].phrase
    return name.removeprefix("metric_").rpartition(".")[2].replace("_", " ")
