"""Dividing work among the workers of the torch process group."""

from typing import TypeVar

import torch.distributed as dist

Key = TypeVar("Key")
Item = TypeVar("Item")


def is_first() -> bool:
    return dist.get_rank() == 0


def share(items: list[Item]) -> list[Item]:
    return items[dist.get_rank() :: dist.get_world_size()]


def gathered(mine: dict[Key, Item]) -> dict[Key, Item]:
    parts: list[dict[Key, Item]] = [{} for _ in range(dist.get_world_size())]
    dist.all_gather_object(parts, mine)
    return {key: value for part in parts for key, value in part.items()}
