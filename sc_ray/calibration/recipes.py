"""What each recipe screens for a dimension, and how it fits."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress

import numpy as np

from sc_ray.calibration.combine import fit_combined
from sc_ray.calibration.mapping import Mapping, fit_majority
from sc_ray.calibration.select import CalibrateSettings, DimensionFit, Fitter, Names
from sc_ray.calibration.targets import Targets
from sc_ray.measures.catalogue import MEASURES, is_candidate
from sc_ray.measures.measure import Measure
from sc_ray.rubric.rubric import OVERALL, paper_rubric

_COMMONEST_PATTERNS = 3
# What a later pair may lack although every dev pair had it. A mapping is also fitted without each.
NEEDS: tuple[Callable[[Measure], bool], ...] = (
    lambda measure: measure.reference is not None,
    lambda measure: measure.reference == "target_reference",
    lambda measure: measure.accepts_text is not None,
    lambda measure: measure.accepts_language is not None,
)


def fitter_for(dimension: str, settings: CalibrateSettings) -> Fitter:
    if settings.recipe == "paper":
        return partial(fit_majority, c=1)
    # On a dimension of the user's own, such as "whispery", we cannot know which way a measure should point.
    signed = dimension in paper_rubric().names

    def fit(targets: Targets, names: Names) -> Mapping | None:
        directions = [MEASURES[name].direction if signed and name in MEASURES else 0 for name in names]
        return fit_combined(targets, names, directions, settings.folds, settings.seed)

    return fit


def candidates_for(
    dimension: str, targets: Targets, earlier: Iterable[DimensionFit], settings: CalibrateSettings
) -> list[Names]:
    own = [name for name in targets.names if is_candidate(name, dimension)]
    if settings.recipe == "paper":
        retained = tuple(sorted({fit.mappings[0].measures[0] for fit in earlier if fit.mappings}))
        return [(name,) for name in own] + [retained] * (dimension == OVERALL and len(retained) > 1)
    names = [name for name in targets.names if name in MEASURES or name in own]
    present = ~np.isnan(targets.gaps(names))
    patterns = [pattern for pattern, _ in Counter(map(tuple, present)).most_common(_COMMONEST_PATTERNS)]
    sets = [tuple(compress(names, pattern)) for pattern in (*patterns, present.all(axis=0))]
    builtin = [name for name in sets[0] if name in MEASURES]
    sets += [
        tuple(name for name in sets[0] if name in own),
        *(
            tuple(name for name in sets[0] if name not in builtin or not needs(MEASURES[name]))
            for needs in NEEDS
        ),
        tuple(builtin),
        tuple(name for name in builtin if not any(needs(MEASURES[name]) for needs in NEEDS)),
    ]
    return list(filter(None, dict.fromkeys(sets)))
