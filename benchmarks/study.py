"""A simulated listening test of any size. Its listeners prefer the take with less noise."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import wavfile

from sc_ray.data.audio import RATE
from sc_ray.rubric.rubric import paper_rubric

CHEAP = "--set=measure.measures=[duration_envelope,noise_margin]"
SYSTEMS = [f"system{number}" for number in range(5)]
_RATERS = [f"r{number}" for number in range(5)]
_PER_LINE = list(combinations(range(len(SYSTEMS)), 2))
_TIMES = np.arange(2 * RATE) / RATE
_SOUND = 8000 * np.sin(2 * np.pi * 200 * _TIMES) * np.sin(2 * np.pi * _TIMES).clip(0)


def write_study(folder: Path, pairs: int, voted: int) -> None:
    """Each line has a reference and a take of each system, all distinct and of two seconds.

    The first `voted` pairs are dev and test in turn, by line. A third as many recordings have scores.
    """
    random, lines = np.random.default_rng(0), pairs // len(_PER_LINE)
    noise, hiss = random.uniform(10, 1000, (lines, len(SYSTEMS) + 1)), random.normal(size=2 * len(_SOUND))
    for name, levels in zip([*SYSTEMS, "reference"], noise.T, strict=True):
        (folder / name).mkdir()
        for line, level in enumerate(levels):
            samples = _SOUND + level * hiss[random.integers(len(_SOUND)) :][: len(_SOUND)]
            wavfile.write(folder / name / f"{line}.wav", RATE, samples.astype(np.int16))
    rows = [
        (line, SYSTEMS[a], SYSTEMS[b], noise[line, b] - noise[line, a])
        for line in range(lines)
        for a, b in _PER_LINE
    ]
    table = pd.DataFrame(rows, columns=["group_id", "system_a", "system_b", "lead"]).reset_index(
        names="pair_id"
    )
    files, halves = "/" + table.group_id.astype(str) + ".wav", np.array(["dev", "test"])
    table.drop(columns="lead").assign(
        candidate_a=table.system_a + files,
        candidate_b=table.system_b + files,
        reference="reference" + files,
        split=np.where(table.index < voted, halves[table.group_id % 2], "train"),
    ).to_csv(folder / "pairs.csv", index=False)

    votes = _for_each_rater(table[["pair_id", "lead"]][:voted], paper_rubric().names)
    heard = votes.pop("lead") + random.normal(0, 150, len(votes))
    is_tie = (heard.abs() < 100) & (votes.dimension != "overall")
    votes["verdict"] = np.select([is_tie, heard > 0], ["Tie", "A"], "B")
    votes.to_csv(folder / "votes.csv", index=False)

    line, take = np.divmod(np.arange(voted // 3), len(SYSTEMS))
    items = pd.DataFrame({"system": np.array(SYSTEMS)[take], "group_id": line, "split": halves[line % 2]})
    items["item_id"] = items["audio"] = items.system + "/" + items.group_id.astype(str) + ".wav"
    items.to_csv(folder / "items.csv", index=False)
    scores = _for_each_rater(items[["item_id"]].assign(score=5 - noise[line, take] / 250), ["clarity"])
    scores["score"] = (scores.score + random.normal(0, 0.4, len(scores))).round().clip(1, 5)
    scores.to_csv(folder / "scores.csv", index=False)
    scores.rename(columns={"item_id": "audio"}).to_csv(folder / "mos.csv", index=False)
    pd.DataFrame({"line_id": range(lines), "text": [f"Line {n}." for n in range(lines)]}).to_csv(
        folder / "lines.csv", index=False
    )


def _for_each_rater(table: pd.DataFrame, dimensions: list[str]) -> pd.DataFrame:
    cells = pd.MultiIndex.from_product([_RATERS, dimensions], names=["rater", "dimension"])
    return table.merge(cells.to_frame(index=False), how="cross")


def hum(text: str, seed: int) -> tuple[np.ndarray, int]:
    """A speech system that takes no time."""
    return _SOUND / 2**15 + np.random.default_rng(seed).normal(0, 0.01, len(_SOUND)), RATE
