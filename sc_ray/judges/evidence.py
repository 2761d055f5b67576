"""A calibrated verdict in words: the measures that drove it, and where in the weaker clip to listen."""

from collections.abc import Callable

import numpy as np

from sc_ray.calibration.mapping import Mapping
from sc_ray.measures.catalogue import is_candidate, phrase
from sc_ray.rubric.rubric import Choice

_WORTH_SAYING = 0.6
"""A second measure is stated if it pushed at least this share as hard as the first."""

Locate = Callable[[str, int], str]
"""Given a measure's name and a side (0 for A), says what that clip does and when, or nothing."""


def explain(mapping: Mapping, sides: np.ndarray, dimension: str, choice: Choice, locate: Locate) -> str:
    """`sides` holds A's and B's value of each of the mapping's measures."""
    pushes = (sides[:, 0] - sides[:, 1]) * mapping.weights

    def figures(number: int, side: int) -> str:
        ours, other = sides[number, side], sides[number, 1 - side]
        decimals = next((n for n in range(2, 6) if round(ours, n) != round(other, n)), 2)
        return f"{phrase(mapping.measures[number])}: {ours:.{decimals}f} against {other:.{decimals}f}."

    def lead(number: int) -> str:
        side = int(pushes[number] < 0)
        higher = sides[number, side] > sides[number, 1 - side]
        return f"{'AB'[side]} has the {'higher' if higher else 'lower'} {figures(number, side)}"

    if choice == "Tie":
        strongest = int(np.abs(pushes).argmax())
        if abs(pushes[strongest]) <= mapping.tie_margin:
            return f"They are close in {figures(strongest, 0)}"
        return f"{lead(int(pushes.argmax()))} But {lead(int(pushes.argmin()))}"
    towards, loser = (pushes, 1) if choice == "A" else (-pushes, 0)
    first, *others = np.argsort(-towards).tolist()
    # Listeners' ratings go together, so a measure of another dimension may lead. This one's own still counts.
    own = [n for n in (first, *others) if is_candidate(mapping.measures[n], dimension)]
    if own and own[0] != first and towards[own[0]] >= _WORTH_SAYING / 3 * towards[first]:
        drivers = [own[0], first]
    else:
        drivers = [first, *(n for n in others[:1] if towards[n] >= _WORTH_SAYING * towards[first])]
    spot = next(filter(None, (locate(mapping.measures[number], loser) for number in drivers)), "")
    return " ".join([*map(lead, drivers), *[f"{'AB'[loser]} {spot}."] * bool(spot)])
