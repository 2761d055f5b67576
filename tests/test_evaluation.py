import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import sc_ray
from sc_ray.evaluation.agreement import agreement, answered
from sc_ray.evaluation.bootstrap import paired_differences
from sc_ray.runtime.errors import UserError
from tests.helpers import SHARED, command, votes_of


@given(st.lists(st.tuples(st.sampled_from("ATB"), st.sampled_from("ATB-")), min_size=1))
def test_macro_f1_equals_scikit_learns(rows):
    gold, answers = zip(*rows, strict=True)
    figures = agreement(votes_of(answers, "timing"), votes_of(gold, "timing"))
    expected = f1_score(gold, answers, labels=list("ATB"), average="macro", zero_division=0)
    assert figures.dimension_macro_f1 == pytest.approx(expected)
    assert figures.tie_mae == pytest.approx(abs(gold.count("T") - answers.count("T")) / len(rows))
    assert figures.unanswered == answers.count("-")


def test_a_worked_case():
    figures = agreement(votes_of("ABA"), votes_of(["AAAAA", "AAABB", "AABB", "BBBBA"]))
    assert figures.overall_pairs == 3  # The even panel has no majority.
    assert figures.overall_accuracy == pytest.approx(1 / 3)  # The last pair has no answer.
    assert (figures.high_consensus_accuracy, figures.low_consensus_accuracy) == (0.5, 0)
    assert figures.human.overall_accuracy == pytest.approx((1 + 0.6 + 0.8) / 3)


def test_with_many_clusters_the_interval_is_the_normal_one():
    random = np.random.default_rng(0)
    first, second = (random.choice(list("AB"), 600, p=[p, 1 - p]) for p in (0.8, 0.6))
    gold = votes_of("A" * 600)
    ours, other = answered(votes_of(first), gold), answered(votes_of(second), gold)
    result = paired_differences(ours, other, gold.pair_id.set_axis(gold.pair_id))["overall_accuracy"]
    gaps = (first == "A").astype(float) - (second == "A")
    margin = 1.96 * gaps.std() / np.sqrt(600)
    assert result.difference == pytest.approx(gaps.mean())
    assert result.interval == pytest.approx((gaps.mean() - margin, gaps.mean() + margin), abs=0.004)


@pytest.fixture
def files(tmp_path):
    votes_of("AAAA").to_csv(tmp_path / "votes.csv", index=False)
    votes_of("AA").assign(error=["", "damaged"]).to_csv(tmp_path / "ours.csv", index=False)
    pairs = pd.DataFrame({"pair_id": ["p0", "p1", "p2", "p3"], "split": ["test", "test", "test", "dev"]})
    pairs.assign(candidate_a="a", candidate_b="b").to_csv(tmp_path / "pairs.csv", index=False)
    return tmp_path


def test_with_pairs_a_missing_prediction_of_the_split_is_wrong(files):
    result = sc_ray.evaluate(files / "ours.csv", files / "votes.csv", files / "pairs.csv")
    assert (result.splits, result.overall_accuracy, result.unanswered) == (["test"], pytest.approx(1 / 3), 2)


def test_without_pairs_the_predicted_pairs_count_and_the_rest_are_reported(files):
    result = json.loads(
        command("evaluate", files / "ours.csv", "--votes", files / "votes.csv", "--json").stdout
    )
    assert (result["overall_accuracy"], result["voted_pairs_left_out"]) == (0.5, 2)
    assert result["human"]["overall_accuracy"] == 1


def test_predictions_of_another_test_are_refused(files):
    votes_of("A").assign(pair_id="other").to_csv(files / "ours.csv", index=False)
    with pytest.raises(UserError, match="row 2 has 'other'"):
        sc_ray.evaluate(files / "ours.csv", files / "votes.csv")


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public listening tests")
def test_published_accuracies_are_reproduced():
    folder = SHARED / "recorded"
    results = [sc_ray.evaluate(path, folder / "votes.csv") for path in folder.glob("pred*")]
    assert sorted(result.overall_accuracy for result in results) == [0.705, 0.740]
