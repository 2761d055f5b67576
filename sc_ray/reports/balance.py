"""How evenly a table of pairs is spread, for the terminal."""

import pandas as pd

from sc_ray.data.pairs import SPLITS
from sc_ray.reports.grid import Grid


def balance_grids(pairs: pd.DataFrame) -> list[Grid]:
    parts = {name: pairs[pairs.split == name] for name in SPLITS} | {"to rate": pairs[pairs.to_rate]}

    def distinct(label: str, column: str) -> list[str]:
        return [label, *(str(part[column][part[column] != ""].nunique()) for part in parts.values())]

    labels = {"Pairs": "pair_id", "Lines or groups": "group_id", "Speakers": "speaker"}
    sizes = [distinct(label, column) for label, column in labels.items() if column in pairs]
    if "target_dimension" in pairs:
        targets = [part.target_dimension.value_counts() for part in parts.values()]
        names = sorted(pairs.target_dimension.unique())
        sizes += [
            [f"Target: {name or 'none'}", *(str(each.get(name, 0)) for each in targets)] for name in names
        ]
    counts = [(part.system_a.value_counts(), part.system_b.value_counts()) for part in parts.values()]
    systems = [
        [name, *(f"{a.get(name, 0)} / {b.get(name, 0)}" for a, b in counts)]
        for name in sorted({*pairs.system_a, *pairs.system_b})
    ]
    return [Grid("Splits", ["", *parts], sizes), Grid("Each system as A / as B", ["System", *parts], systems)]
