import json
from itertools import starmap

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression

import sc_ray
from sc_ray.evaluation.ranking import comparisons, rank_correlations, rank_systems
from sc_ray.runtime.errors import UserError
from tests.helpers import command, votes_of


def games(*rows):
    """Votes and pairs from strings such as "xyAAT": two systems, then the panel."""
    pairs = pd.DataFrame(
        [(f"p{n}", *row[:2]) for n, row in enumerate(rows)], columns=["pair_id", "system_a", "system_b"]
    )
    return votes_of([row[2:] for row in rows]), pairs


def standings(*rows):
    [group] = rank_systems(*games(*rows)).dimensions["overall"]
    return {item.system: item for item in group.systems}


GAME = st.tuples(
    st.sampled_from(["wx", "xw", "wy", "xy", "yz", "zx"]), st.text("ATB", min_size=1, max_size=30)
)


@given(st.lists(GAME.map("".join), max_size=10))
def test_strengths_equal_scikit_learns_logistic_regression(more):
    rows = ["wxA", "xyT", "yzB", *more]
    sides = [[(name == row[0]) - (name == row[1]) for name in "wxyz"] for row in rows]
    wins, losses = ([row.count(side) + row.count("T") / 2 for row in rows] for side in "AB")
    model = LogisticRegression(C=10, fit_intercept=False, tol=1e-10, max_iter=1000)
    model.fit(sides * 2, [1] * len(rows) + [0] * len(rows), sample_weight=wins + losses)
    found = standings(*rows)
    assert [found[name].strength for name in "wxyz"] == pytest.approx(model.coef_[0], abs=2e-3)


def test_close_systems_are_not_told_apart_and_distant_ones_are():
    found = standings(*["xyA", "xyB", "xzA", "yzA", "zyB", "xzAAB"] * 15, "xyA")
    assert {name: item.not_apart_from for name, item in found.items()} == {"x": ["y"], "y": ["x"], "z": []}


def test_a_short_clean_sweep_proves_nothing_and_a_long_one_does():
    assert standings(*["xyA"] * 3)["x"].not_apart_from == ["y"]
    assert standings(*["xyA"] * 40)["x"].not_apart_from == []


def test_many_votes_on_one_pair_give_no_interval():
    best = standings("xy" + "A" * 50)["x"]
    assert (best.interval, best.not_apart_from, best.votes) == (None, ["y"], 50)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), max_size=5))
def test_rank_correlations_equal_scipys(more):
    wins = np.array([(2, 3), (7, 8), *more]).T  # Out of ten, against one common opponent.
    rows = [[f"{n}z" + "A" * won + "B" * (10 - won) for n, won in enumerate(row)] for row in wins]
    first, second = (
        [round(found[n].strength, 6) for n in sorted(found)] for found in starmap(standings, rows)
    )
    result = rank_correlations(*(comparisons(*games(*each)) for each in rows))["overall"]
    assert result.spearman == pytest.approx(stats.spearmanr(first, second).statistic)
    assert result.kendall == pytest.approx(stats.kendalltau(first, second).statistic)


@pytest.fixture
def files(tmp_path):
    for name, table in zip(("votes", "pairs"), games("abA", "BcA", "xyB", "xxA", "ab-"), strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path / "votes.csv", tmp_path / "pairs.csv"


def test_the_command_says_which_systems_were_never_connected(files):
    printed = command("rank", files[0], "--pairs", files[1]).stdout
    assert "no comparison connects these groups, so none wins: a, B, c; y, x." in printed
    assert "not between two named systems: 2." in printed
    result = json.loads(command("rank", files[0], "--pairs", files[1], "--json").stdout)
    assert [len(group["systems"]) for group in result["dimensions"]["overall"]] == [3, 2]


def test_pairs_without_systems_are_refused(files):
    pd.read_csv(files[1]).drop(columns="system_b").to_csv(files[1], index=False)
    with pytest.raises(UserError, match="no column 'system_b'"):
        sc_ray.rank(*files)
