import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import simulate
from sc_ray.evaluation.bootstrap import student_quantile
from tests.helpers import scored, votes_of


@pytest.mark.parametrize("freedom", [1, 3, 29, 999])
def test_students_quantile_equals_scipys(freedom):
    assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-4)


def test_with_many_clusters_the_interval_is_the_normal_one():
    random = np.random.default_rng(0)
    first, second = (random.choice(list("AB"), 600, p=[p, 1 - p]) for p in (0.8, 0.6))
    result = scored(first, "A" * 600, against=votes_of(second)).against["overall_accuracy"]
    gaps = (first == "A").astype(float) - (second == "A")
    assert result.difference == pytest.approx(gaps.mean())
    assert result.interval == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval(), abs=0.003)


def test_merging_thousands_of_clusters_keeps_the_interval():
    right = np.random.default_rng(0).random(5000) < 0.7
    speakers = np.repeat(np.arange(5000).astype(str), 2)  # Each speaker's two pairs are right together.
    result = scored(np.repeat(np.where(right, "A", "B"), 2), "A" * 10_000, speaker=speakers)
    assert (result.clusters, result.clustered_by) == (5000, "speaker")
    low, high = result.intervals["overall_accuracy"]
    assert (high - low) / 2 == pytest.approx(1.96 * stats.sem(right), rel=0.06)


def test_a_perfect_score_on_few_pairs_is_not_certain():
    expected = stats.binomtest(12, 12).proportion_ci(method="wilson")
    assert scored("A" * 12, "A" * 12).intervals["overall_accuracy"] == pytest.approx(expected)


def test_one_cluster_gives_no_interval():
    result = scored("A", "A", against=votes_of("B"))
    assert (result.intervals["overall_accuracy"], result.against["overall_accuracy"].interval) == (None, None)


def test_with_four_clusters_the_intervals_cover_where_the_plain_bootstrap_does_not():
    covered = simulate(clusters=4, trials=300)
    assert covered.pop("plain accuracy difference") < 0.88
    assert min(covered.values()) > 0.91, covered


def test_a_few_pairs_that_all_come_out_alike_show_no_difference():
    assert not scored("AA", "AA", against=votes_of("BB")).against["overall_accuracy"].is_shown
    assert not scored("AAA", ["AAB"] * 3).against_human["overall_accuracy"].is_shown
    assert scored("A" * 10, "A" * 10, against=votes_of("B" * 10)).against["overall_accuracy"].is_shown


def test_pairs_without_a_speaker_stay_with_their_group():
    result = scored("A" * 8, "A" * 8, speaker=["s", "t", *[""] * 6], group_id=list("11222333"))
    assert result.clusters == 4
    assert "share one speaker, group or line" in scored("AB", "AA", group_id="g").notes[0]
