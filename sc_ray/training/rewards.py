"""The reward of a reply, and its advantage in its group. Only verdicts count, never the prose."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from sc_ray.rubric.rubric import OVERALL, Choice
from sc_ray.training.settings import RlSettings

_LEAST_DEVIATION = 1e-4


def verdict_reward(given: Mapping[str, Choice], label: Mapping[str, Choice], settings: RlSettings) -> float:
    """`given` lacks the verdicts that cannot be read, which count as wrong."""
    marks = {name: 1 if given.get(name) == verdict else -1 for name, verdict in label.items()}
    overall, kind = marks.pop(OVERALL), settings.reward
    counted = [mark for name, mark in marks.items() if label[name] != "Tie" or kind == "tie_aware"]
    dimensional = fmean(counted or [0])
    if kind == "dimensional":
        return dimensional
    has_credit = kind == "additive" or (kind in ("gated", "tie_aware") and overall > 0)
    return overall + has_credit * settings.dimension_weight * dimensional


def length_penalty(tokens: int, settings: RlSettings) -> float:
    """Rises from 0 to 1 over the last `overlong_tokens` that a reply may have."""
    over = tokens - (settings.reply_tokens - settings.overlong_tokens)
    return over / settings.overlong_tokens if over > 0 else 0


def advantages(rewards: Sequence[float]) -> list[float]:
    """Exactly 0 if the rewards are equal."""
    if min(rewards) == max(rewards):
        return [0] * len(rewards)
    mean, deviation = fmean(rewards), stdev(rewards)
    return [(reward - mean) / (deviation + _LEAST_DEVIATION) for reward in rewards]
