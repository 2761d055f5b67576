"""Every measure by name, and the settings that choose among them."""

from pydantic import field_validator

from sc_ray.data.tables import column_name
from sc_ray.measures import encoder, level, pauses, pitch, quality, recognition, speaker, spectrum
from sc_ray.rubric.rubric import OVERALL, paper_rubric
from sc_ray.runtime.settings import Settings

MEASURES = {
    measure.name: measure
    for family in (speaker, pitch, spectrum, encoder, level, pauses, recognition, quality)
    for measure in family.MEASURES
}
ANALYSES = {measure.analysis.name: measure.analysis for measure in MEASURES.values()}
SETS = {
    # A gain control would fix a mismatch of loudness, so by default it decides nothing.
    "compact": tuple(name for name in MEASURES if name != "loudness_mismatch"),
    "full": tuple(MEASURES),
}


class MeasureSettings(Settings):
    measures: tuple[str, ...] = SETS["compact"]
    """Given as a set's name, or as a list of sets and measures."""

    @field_validator("measures", mode="before")
    @classmethod
    def _expand(cls, given: object) -> tuple[str, ...]:
        items = map(str, given) if isinstance(given, list | tuple) else [str(given)]
        names = {name for item in items for name in SETS.get(item, [item])}
        if names - set(MEASURES):
            raise ValueError(f"The sets are {', '.join(SETS)}. The measures are: {', '.join(MEASURES)}")
        return tuple(name for name in MEASURES if name in names)


def is_candidate(name: str, dimension: str) -> bool:
    """Whether a measure is screened for a dimension. A user's `metric_DIMENSION.NAME` is for that one."""
    if dimension == OVERALL:
        return True
    if name in MEASURES:
        return dimension in MEASURES[name].dimensions or dimension not in paper_rubric().names
    return "." not in name or name.startswith(f"metric_{column_name(dimension)}.")


def phrase(name: str) -> str:
    if name in MEASURES:
        return MEASURES[name].phrase
    return name.removeprefix("metric_").rpartition(".")[2].replace("_", " ")
