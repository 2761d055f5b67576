"""Dividing work among the workers of the torch process group."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, TypeVar

import torch.distributed as dist

Key = TypeVar("Key")
Item = TypeVar("Item")
Result = TypeVar("Result")


def is_first() -> bool:
    return dist.get_rank() == 0


def share(items: Sequence[Item]) -> list[Item]:
    return list(items[dist.get_rank() :: dist.get_world_size()])


def gathered(mine: dict[Key, Item]) -> dict[Key, Item]:
    parts: list[dict[Key, Item]] = [{} for _ in range(dist.get_world_size())]
    dist.all_gather_object(parts, mine)
    return {key: value for part in parts for key, value in part.items()}


def means(rows: list[dict[str, float]]) -> dict[str, float]:
    """Of each figure, over all workers' rows."""
    everyone = [row for part in gathered({dist.get_rank(): rows}).values() for row in part]
    return {name: fmean(row[name] for row in everyone) for name in everyone[0]}


def pooled(work: Callable[[list[Item]], list[Result]], mine: Sequence[Item]) -> list[Result]:
    """The first worker does everyone's items in one call, and each gets its own results."""
    parts: list[Any] = [None] * dist.get_world_size()
    dist.gather_object(mine, parts if is_first() else None)
    if is_first():
        results = iter(work([item for part in parts for item in part]))
        parts = [[next(results) for _ in part] for part in parts]
    own: list[Any] = [None]
    dist.scatter_object_list(own, parts)
    return own[0]
