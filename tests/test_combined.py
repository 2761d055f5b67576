"""The default recipe, on simulated listeners whose rule is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sc_ray
from sc_ray.calibration.combine import fit_combined
from sc_ray.calibration.mapping import Mapping
from sc_ray.calibration.targets import Targets
from sc_ray.judges.evidence import explain

X, Y = "metric_x", "metric_y"


def simulate(folder, rule, dev=400, test=1500, **columns):
    """Five listeners hear `rule` of the pairs table, with noise."""
    random, count = np.random.default_rng(0), dev + test
    pairs = pd.DataFrame({f"{name}_{side}": random.normal(size=count) for name in (X, Y) for side in "ab"})
    pairs = pairs.assign(
        pair_id=range(count), group_id=pairs.index // 10, split=["dev"] * dev + ["test"] * test
    )
    pairs = pairs.assign(**{name: random.choice(options, count) for name, options in columns.items()})
    votes = []
    for rater in range(5):
        lean = rule(pairs) + random.normal(0, 1.5, count)
        for dimension, margin in (("warmth", 1.2), ("overall", 0)):
            verdict = np.select([lean > margin, lean <= -margin], ["A", "B"], "Tie")
            votes.append(pairs[["pair_id"]].assign(rater=rater, dimension=dimension, verdict=verdict))
    pairs.to_csv(folder / "pairs.csv", index=False)
    pd.concat(votes).to_csv(folder / "votes.csv", index=False)
    return pairs


def gap(pairs, name):
    return pairs[f"{name}_a"] - pairs[f"{name}_b"]


def both(pairs):
    return gap(pairs, X) + gap(pairs, Y)


def fitted(folder, *overrides):
    tables = folder / "pairs.csv", folder / "votes.csv"
    calibration = sc_ray.calibrate(*tables, folder / "judge", overrides=overrides)
    votes = sc_ray.judge(tables[0], folder / "judge", folder / "ours.csv", split="test")
    return calibration, votes, sc_ray.evaluate(folder / "ours.csv", tables[1])


def test_two_measures_together_beat_the_papers_one_and_tie_as_often_as_the_majority(tmp_path):
    simulate(tmp_path, both)
    combined, paper = (fitted(tmp_path, f"calibrate.recipe={name}")[2] for name in ("combined", "paper"))
    assert combined.dimension_macro_f1 > paper.dimension_macro_f1 + 0.1
    assert combined.tie_mae < 0.05


def test_probabilities_are_those_of_the_majority(tmp_path):
    simulate(tmp_path, both)
    ours = fitted(tmp_path)[1].query("dimension == 'overall'").set_index("pair_id").p_a
    votes = pd.read_csv(tmp_path / "votes.csv", dtype=str).query("dimension == 'overall'")
    a_wins = (votes.verdict == "A").groupby(votes.pair_id).mean()[ours.index] > 0.5
    bins = pd.cut(ours, [-1, 0.1, 0.5, 0.9, 1])
    assert (ours.groupby(bins).mean() - a_wins.groupby(bins).mean()).abs().max() < 0.07


def test_languages_are_fitted_apart_only_where_their_votes_suffice(tmp_path):
    languages = ["ja"] * 9 + ["es-MX"] * 9 + ["fr"]
    simulate(
        tmp_path,
        lambda p: 2 * gap(p, X).where(p.target_language == "ja", gap(p, Y)),
        target_language=languages,
    )
    calibration, _, result = fitted(tmp_path)
    first = {
        item.languages: item.measures[0] for item in reversed(calibration.dimensions["overall"].mappings)
    }
    assert (first["ja"], first["es"], "fr" in first) == (X, Y, False)
    assert any("fr is pooled" in note for note in calibration.notes)
    assert result.overall_accuracy > 0.88


def test_a_measure_that_only_tells_systems_apart_fails_on_an_unseen_one(tmp_path):
    def quality(pairs):
        return 4.0 * (pairs.system_a == "good") - 4.0 * (pairs.system_b == "good")

    pairs = simulate(
        tmp_path, quality, test=10, system_a=["good", "one", "two"], system_b=["good", "one", "two"]
    )
    tells = {f"{X}_{side}": 1.0 * (pairs[f"system_{side}"] == "good") for side in "ab"}
    pairs.assign(**tells).to_csv(tmp_path / "pairs.csv", index=False)
    fit = fitted(tmp_path)[0].dimensions["warmth"]
    assert fit.checks.systems_only == pytest.approx(fit.screened[0].score, abs=0.1)
    assert fit.checks.unseen_system < fit.screened[0].score - 0.2


def test_a_pair_far_from_the_dev_pairs_is_flagged(tmp_path):
    pairs = simulate(tmp_path, both, test=50)
    pairs.loc[400, f"{X}_a"] = 30
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    votes = fitted(tmp_path)[1]
    assert set(votes.pair_id[votes.unfamiliar]) == {"400"}


@given(st.integers(0, 1000), st.integers(10, 40), st.integers(1, 6))
def test_weights_keep_their_directions_and_swapping_mirrors_exactly(seed, pairs, groups):
    random = np.random.default_rng(seed)
    values = random.normal(size=(pairs, 3, 2))
    counts = np.eye(3)[np.digitize(values[:, 0, 1] - values[:, 0, 0], [-0.5, 0.5])]
    targets = Targets(
        np.arange(pairs), ["up", "down", "any"], values, counts, np.arange(pairs) % groups, True
    )
    if mapping := fit_combined(targets, targets.names, [1, -1, 0], folds=5, seed=0):
        weights, gaps = (
            dict(zip(mapping.measures, mapping.weights, strict=True)),
            targets.gaps(mapping.measures),
        )
        assert weights.get("up", 0) >= 0 >= weights.get("down", 0)
        assert (mapping.probabilities(-gaps) == mapping.probabilities(gaps)[:, ::-1]).all()
        assert (mapping.decide(-gaps, True) == 2 - mapping.decide(gaps, True)).all()
    else:
        assert pairs < 20  # The rule is exact, so only a handful of pairs can hide it.


@pytest.mark.parametrize(
    ("sides", "choice", "rationale"),
    [
        ([[1, 4], [2, 3]], "B", "B has the higher x: 4.00 against 1.00. A stumbles at 1.4 s."),
        (
            [[3, 1], [1, 3]],
            "A",
            "A has the higher x: 3.00 against 1.00. A has the lower y: 1.00 against 3.00. B",
        ),
        ([[1, 1.2], [2, 2]], "Tie", "They are close in x: 1.00 against 1.20."),
        (
            [[3, 1], [3, 1]],
            "Tie",
            "A has the higher x: 3.00 against 1.00. But B has the lower y: 1.00 against 3.00.",
        ),
    ],
)
def test_a_rationale_states_only_what_drove_the_verdict(sides, choice, rationale):
    mapping = Mapping(measures=(X, Y), weights=(1, -1), tie_logit=0, tie_margin=0.5)
    text = explain(mapping, np.array(sides), "overall", choice, lambda name, side: "stumbles at 1.4 s")
    assert text.removesuffix(" stumbles at 1.4 s.") == rationale.removesuffix(" stumbles at 1.4 s.")
