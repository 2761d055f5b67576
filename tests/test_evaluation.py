import json
import subprocess
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, f1_score, log_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import sc_ray
from sc_ray.evaluation.agreement import agreement
from sc_ray.evaluation.panel import explain_overall, leave_one_out, reliability
from sc_ray.evaluation.tallies import majorities, vote_counts
from sc_ray.runtime.errors import UserError
from tests.helpers import SHARED, command, scored, tone, votes_of, write_audio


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


def test_tie_recall_and_the_baselines_in_a_worked_case():
    result = scored("TATB", ["TTT", "TTA", "AAB", "BBB"], "timing")
    assert result.tie_recall == result.dimensions["timing"].tie_recall == 0.5
    assert result.human.tie_recall == pytest.approx((1 + 2 / 3) / 2)
    assert result.confusion == {"timing": [[0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0]]}
    assert result.baselines["always_tie"].dimension_macro_f1 == pytest.approx(2 * 2 / (2 + 4) / 3)
    by_class = [2 * (n / 3) / (n + 4 / 3) for n in (1, 2, 1)]
    assert result.baselines["random"].dimension_macro_f1 == pytest.approx(np.mean(by_class))
    assert scored("A", "A").baselines["random"].overall_accuracy == 0.5


@given(st.lists(st.text("ATB", min_size=1, max_size=6), min_size=1, max_size=8))
def test_leave_one_out_equals_scoring_each_listener_in_turn(panels):
    rows = [
        (verdict, vote, 1 / len(panel))
        for panel in panels
        for n, vote in enumerate(panel)
        for verdict in "ATB"
        if (panel[:n] + panel[n + 1 :]).count(verdict) > (len(panel) - 1) / 2
    ]
    result = leave_one_out(vote_counts(votes_of(panels, "timing")))
    if not rows:
        assert result is None
        return
    gold, answers, weights = zip(*rows, strict=True)
    expected = f1_score(
        gold, answers, labels=list("ATB"), average="macro", sample_weight=weights, zero_division=0
    )
    assert result.dimension_macro_f1 == pytest.approx(expected)


@given(st.lists(st.text("ATB", min_size=1, max_size=6), max_size=8))
def test_alpha_and_pairwise_agreement_equal_their_definitions(more):
    panels = [panel for panel in ["AB", *more] if len(panel) > 1]
    result = reliability(vote_counts(votes_of(["AB", *more], "timing")))["timing"]
    everyone = "".join(panels)
    observed = sum(sum(a != b for a, b in permutations(p, 2)) / (len(p) - 1) for p in panels) / len(everyone)
    expected = np.mean([a != b for a, b in permutations(everyone, 2)])
    assert result.alpha == pytest.approx(1 - observed / expected)
    alike = [np.mean([a == b for a, b in permutations(panel, 2)]) for panel in panels]
    assert result.pairwise_agreement == pytest.approx(np.mean(alike))


def test_the_dimensions_explain_overall_as_scikit_learn_finds():
    random = np.random.default_rng(0)
    for_a = random.integers(4, size=(2, 90))
    lean = ((2 * for_a - 3) / 3).sum(axis=0)
    is_a = lean + random.normal(size=90) > 0.3
    parts = [votes_of(["A" * n + "B" * (3 - n) for n in row], f"d{d}") for d, row in enumerate(for_a)]
    counts = vote_counts(pd.concat([*parts, votes_of(np.where(is_a, "A", "B"))]))
    groups = np.arange(90) % 5
    result = explain_overall(counts, majorities(counts), pd.Series(groups, [f"p{n}" for n in range(90)]))
    chances = cross_val_predict(
        LogisticRegression(), lean[:, None], is_a, cv=PredefinedSplit(groups), method="predict_proba"
    )[:, 1]
    assert (result.accuracy, result.log_loss, result.brier) == pytest.approx(
        (np.mean((chances > 0.5) == is_a), log_loss(is_a, chances), brier_score_loss(is_a, chances)), abs=1e-3
    )


@given(st.lists(st.tuples(st.sampled_from("AB"), st.integers(5, 10)), max_size=30))
def test_the_confidence_figures_equal_scikit_learns(more):
    answers, tenths = zip(("A", 7), ("B", 6), *more, strict=True)
    right, sure = np.array(answers) == "A", np.array(tenths) / 10
    p_a = np.where(right, sure, 1 - sure)
    result = scored(
        votes_of(answers).assign(p_a=p_a, p_b=np.where(right, 1 - sure, sure)), "A" * len(answers)
    )
    figures = result.confidence["overall"]
    assert figures.auc == pytest.approx(roc_auc_score(right, sure))
    assert figures.brier == pytest.approx(brier_score_loss(right, sure))
    gaps = [abs((sure - right)[np.minimum(tenths, 9) == tenth].sum()) for tenth in range(10)]
    assert figures.calibration_error == pytest.approx(sum(gaps) / len(right))
    assert figures.coverage[0].coverage == 1
    for cut in figures.coverage:
        kept = sure >= cut.threshold
        assert (cut.coverage, cut.accuracy) == pytest.approx((kept.mean(), right[kept].mean()))


def test_the_overlap_of_errors():
    overlap = scored("BBBAA", "AAAAA", against=votes_of("AAB-A")).error_overlap
    assert overlap.model_dump() == {"both": 1, "only_this": 2, "only_other": 1, "jaccard": 0.25}


def test_a_judge_that_follows_loudness_is_caught_and_not_accused_of_length(tmp_path):
    for name, level, seconds in [("loud", 1, 1), ("quiet", 0.3, 1), ("long", 0.3, 2)]:
        write_audio(tmp_path / f"{name}.wav", level * tone(seconds))
    kinds = [("loud", "quiet"), ("quiet", "loud"), ("long", "quiet"), ("quiet", "long")] * 20
    rows = "".join(f"p{n},{a}.wav,{b}.wav,test\n" for n, (a, b) in enumerate(kinds))
    (tmp_path / "pairs.csv").write_text(f"pair_id,candidate_a,candidate_b,split\n{rows}")
    votes_of("AAABBBBA" * 10).to_csv(tmp_path / "votes.csv", index=False)
    votes_of("ABABABBA" * 10).to_csv(tmp_path / "ours.csv", index=False)
    found = sc_ray.evaluate(
        *(tmp_path / f"{name}.csv" for name in ("ours", "votes", "pairs")), probe_audio=True
    )
    assert {
        name: (item.pairs, item.judge, item.listeners, item.is_shown)
        for name, item in found.shortcuts.items()
    } == {
        "first": (80, 0.5, 0.5, False),
        "louder": (40, 1, 0.5, True),
        "longer": (40, 0.5, 0.5, False),
    }


@pytest.fixture
def files(tmp_path):
    votes_of("AAAA").to_csv(tmp_path / "votes.csv", index=False)
    votes_of("AA").assign(error=["", "damaged"]).to_csv(tmp_path / "ours.csv", index=False)
    pairs = pd.DataFrame({"pair_id": ["p0", "p1", "p2", "p3"], "split": ["test", "test", "test", "dev"]})
    pairs = pairs.assign(target_language=["ja", "Japanese", "es", "es"], system_a="x", system_b="y")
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


def test_predictions_without_votes_are_named_by_row(files):
    votes_of("AAAAAB").to_csv(files / "ours.csv", index=False)
    [note] = sc_ray.evaluate(files / "ours.csv", files / "votes.csv").notes
    assert "2 verdicts (rows 6, 7)" in note


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verdict": ["A", "maybe"]}, "row 3: verdict is 'maybe'"),
        ({"pair_id": "p0"}, "row 3: rater 'r0' has already voted"),
        ({"p_a": [0.5, 80]}, "row 3: p_a is 80"),
        ({"p_a": ["high", 1]}, "row 2: p_a is 'high'"),
        ({"rater": ["one", "another"]}, "several raters"),
    ],
)
def test_faulty_predictions_are_refused_by_row(files, change, message):
    votes_of("AA").assign(**change).to_csv(files / "ours.csv", index=False)
    with pytest.raises(UserError, match=message):
        sc_ray.evaluate(files / "ours.csv", files / "votes.csv")


def test_slices_are_by_language_and_by_any_column(files):
    tables = files / "ours.csv", files / "votes.csv", files / "pairs.csv"
    slices = sc_ray.evaluate(*tables, by=["System A"]).slices
    assert {name: part.overall_accuracy for name, part in slices["language"].items()} == {"es": 0, "ja": 0.5}
    assert slices["system_a"]["x"].pairs == 3
    with pytest.raises(UserError, match="Cannot slice by 'mood'"):
        sc_ray.evaluate(*tables, by=["mood"])


def test_several_files_are_seeds(files):
    paths = [files / f"{answers}.csv" for answers in ("AAAA", "AAAB", "ABBB")]
    for path in paths:
        votes_of(path.stem).to_csv(path, index=False)
    result = sc_ray.evaluate(paths, files / "votes.csv")
    spread = result.seeds["overall_accuracy"]
    assert (spread.values, result.overall_pairs, result.orders) == ([1, 0.75, 0.25], 4, None)
    assert (spread.mean, spread.deviation) == pytest.approx((2 / 3, np.std(spread.values, ddof=1)))


def test_seeds_find_their_own_other_order(files):
    for name, answers in {"s1": "AAAA", "s2": "BBBB", "s2-swapped": "BBBB", "s1-swapped": "AAAA"}.items():
        votes_of(answers).assign(rater=name).to_csv(files / f"{name}.csv", index=False)
    paths = [files / f"{name}.csv" for name in ("s1", "s2", "s2-swapped", "s1-swapped")]
    result = sc_ray.evaluate(paths, files / "votes.csv")
    assert (result.seeds["overall_accuracy"].values, result.orders.consistency) == ([1, 0], 1)
    assert sc_ray.evaluate(paths[3], files / "votes.csv").shortcuts["first"].judge == 0
    with pytest.raises(UserError, match="2 runs with A first and 1 with B first"):
        sc_ray.evaluate(paths[:3], files / "votes.csv")


def test_what_the_judge_never_answered_is_named(files):
    pd.concat([votes_of("AAAA"), votes_of("A", "timming")]).to_csv(files / "votes.csv", index=False)
    votes_of("AA").assign(error=["N/A", "timeout"], verdict=["A", "ERROR"]).to_csv(
        files / "ours.csv", index=False
    )
    result = sc_ray.evaluate(files / "ours.csv", files / "votes.csv", files / "pairs.csv")
    assert result.overall_accuracy == pytest.approx(1 / 3)
    assert "'timming'" in result.notes[0] and "row 6" in result.notes[0] and "such as 'p2'" in result.notes[1]


def test_both_orders_are_pooled_however_they_are_given(files):
    first, second = votes_of("AAA-"), votes_of("ABB-")
    named = second.assign(rater="r0-swapped")
    for name, table in {"a": first, "b": second, "named": named, "both": pd.concat([named, first])}.items():
        table.to_csv(files / f"{name}.csv", index=False)
    result = sc_ray.evaluate(files / "a.csv", files / "votes.csv", swapped=[files / "b.csv"])
    assert (result.overall_accuracy, result.orders.consistency, result.seeds) == (0.5, 0.25, None)
    assert (result.orders.as_given.overall_accuracy, result.orders.swapped.overall_accuracy) == (0.75, 0.25)
    assert (result.shortcuts["first"].judge, result.shortcuts["first"].listeners) == (5 / 6, 0.5)
    assert sc_ray.evaluate(files / "both.csv", files / "votes.csv") == result
    assert sc_ray.evaluate([files / "named.csv", files / "a.csv"], files / "votes.csv") == result


@pytest.mark.parametrize("name", ["evaluate", "rank"])
def test_the_commands_import_no_heavy_library(files, name):
    votes = ["--votes", files / "votes.csv"] * (name == "evaluate")
    arguments = [name, files / "ours.csv", *votes, "--pairs", files / "pairs.csv"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sc_ray", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"torch", "ray", "sklearn", "transformers", "scipy"}


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public listening tests")
def test_published_accuracies_are_reproduced():
    folder = SHARED / "recorded"
    orders = sc_ray.evaluate(sorted(folder.glob("pred*")), folder / "votes.csv").orders
    assert (orders.as_given.overall_accuracy, orders.swapped.overall_accuracy) == (0.705, 0.740)
    assert orders.consistency == pytest.approx(0.615)
