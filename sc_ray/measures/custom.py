"""Measures that users write, each as one function. Configs and judges name them as `module:function`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from sc_ray.measures.measure import Analysis, Arrays, Heard, Measure
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import source_digest

Function = Callable[[np.ndarray], float | np.ndarray | None]


@dataclass(frozen=True)
class CustomMeasure:
    function: Function
    phrase: str
    dimensions: tuple[str, ...]
    direction: int
    against_reference: bool

    def __call__(self, samples: np.ndarray) -> float | np.ndarray | None:
        return self.function(samples)


def custom_measure(
    phrase: str, dimensions: Sequence[str] = (), direction: int = 0, against_reference: bool = False
) -> Callable[[Function], CustomMeasure]:
    """Make a measure of a function that takes 16 kHz mono samples and gives a number, or None.

    With `against_reference` it may give a vector too, and the measure is the distance from the reference's.
    `direction` is 1 if more is better and -1 if less is. `phrase` completes "A has the higher ...".
    """
    return lambda function: CustomMeasure(function, phrase, tuple(dimensions), direction, against_reference)


def import_measure(name: str) -> Measure:
    module, _, attribute = name.partition(":")
    try:
        custom = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"Cannot import the measure {name}: {error}. Put its folder on PYTHONPATH."
        ) from error
    if not isinstance(custom, CustomMeasure):  # A judge's file must not be able to call just any function.
        raise UserError(f"{name} is not a measure. Put @sc_ray.custom_measure(...) above the function.")

    def analyse(samples: np.ndarray) -> Arrays:
        value = np.asarray(custom(samples.copy()), dtype=float)
        if value.size != 1 and not custom.against_reference:
            raise UserError(
                f"The measure {name} gave {value.size} numbers. Give one, or set against_reference."
            )
        return {"value": value}

    def compute(heard: Heard) -> float:
        value = heard.clip["value"]
        return float(np.linalg.norm(value - heard.reference["value"])) if heard.reference else value.item()

    # Any edit of the function's file takes its cached results out of use.
    if not (version := source_digest(custom.function)):
        raise UserError(f"The measure {name} must be a plain function in a .py file.")
    return Measure(
        name,
        custom.phrase,
        custom.dimensions,
        Analysis(f"{name}@{version[:12]}", lambda: analyse),
        compute,
        direction=custom.direction,
        reference="reference" if custom.against_reference else None,
    )
