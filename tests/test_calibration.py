import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import sc_ray
from sc_ray.calibration.mapping import Mapping, fit_logistic
from sc_ray.data.pairs import read_pairs
from sc_ray.runtime.errors import UserError
from tests.helpers import QUICK, speech


@given(st.integers(0, 1000), st.booleans())
def test_a_mapping_is_logistic_regression_on_both_orders(seed, ties):
    random = np.random.default_rng(seed)
    gaps = random.normal(0, [1, 30], (60, 2))
    gold = np.digitize(gaps[:, 0] + random.normal(0, 0.5, 60), [-0.5, 0.5] if ties else [0, 0])
    scaled = np.concatenate([gaps, -gaps]) / np.concatenate([gaps, -gaps]).std(axis=0)
    expected = LogisticRegression(C=0.5).fit(scaled, [*gold, *(2 - gold)]).predict_proba(scaled[:60])
    weights, tie_logit = fit_logistic(gaps, gold, c=1)
    mapping = Mapping(weights=tuple(weights), tie_logit=tie_logit)
    np.testing.assert_allclose(mapping.probabilities(gaps)[:, np.unique(gold)], expected, atol=2e-3)
    assert (mapping.probabilities(-gaps) == mapping.probabilities(gaps)[:, ::-1]).all()


def write_records(path, pairs=120, flip_test=False):
    """The authors' calibration format. Listeners follow D1's `useful` metric, and nothing on D2."""
    random, lines = np.random.default_rng(0), []
    for number in range(pairs):
        useful, noise, other = random.normal(size=3)
        split = "test" if number % 4 == 0 else "dev"
        lean = -useful if flip_test and split == "test" else useful
        record = {
            "pair_id": number,
            "split": split,
            "group_id": number // 8,
            "human_votes": {
                "D1": {"A" if lean > 0.4 else "B" if lean < -0.4 else "tie": 3},
                "D2": {"tie" if number % 3 else random.choice(["A", "B"]): 3},
            },
            "metric_values": {
                "D1": {"useful": {"A": useful, "B": 0}, "noise": {"A": noise, "B": 0}},
                "D2": {"other": {"A": other, "B": 0}},
            },
        }
        lines.append(json.dumps(record))
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("recipe", ["combined", "paper"])
def test_the_measure_that_listeners_follow_leads_and_noise_gives_no_verdict(tmp_path, recipe):
    path = write_records(tmp_path / "c.jsonl")
    calibration = sc_ray.calibrate(path, path, tmp_path / "judge", overrides=[f"calibrate.recipe={recipe}"])
    assert calibration.dimensions["speaker"].mappings[0].measures[0] == "metric_speaker.useful"
    assert calibration.dimensions["emotion"].mappings == []
    assert any("emotion" in note for note in calibration.notes)
    sc_ray.judge(path, tmp_path / "judge", tmp_path / "p.csv", split="test")
    assert sc_ray.evaluate(tmp_path / "p.csv", path, path).dimensions["speaker"].macro_f1 > 0.9


def test_test_votes_do_not_reach_calibration(tmp_path):
    paths = [write_records(tmp_path / f"{flip}.jsonl", flip_test=flip) for flip in (False, True)]
    first, second = (sc_ray.calibrate(path, path, tmp_path / path.stem) for path in paths)
    assert first == second


def test_too_few_votes_say_how_many_more_are_needed(tmp_path):
    path = write_records(tmp_path / "c.jsonl", pairs=8)
    with pytest.raises(UserError, match="on 4 more"):
        sc_ray.calibrate(path, path, tmp_path / "judge")


def test_dev_figures_count_the_pairs_that_the_judge_refuses(study, tmp_path):
    pairs = read_pairs(study / "pairs.csv")
    pairs.assign(reference=pairs.reference.mask(pairs.index % 5 == 0, "")).to_csv(
        tmp_path / "p.csv", index=False
    )
    only = ["measure.measures=[duration_envelope]"]
    calibration = sc_ray.calibrate(
        tmp_path / "p.csv", study / "votes.csv", tmp_path / "judge", overrides=only
    )
    sc_ray.judge(tmp_path / "p.csv", tmp_path / "judge", tmp_path / "dev.csv", split="dev")
    assert (
        calibration.dev.unanswered
        == sc_ray.evaluate(tmp_path / "dev.csv", study / "votes.csv").unanswered
        > 0
    )


def test_a_measured_table_can_be_calibrated_with_other_measures(study, tmp_path):
    sc_ray.measure(study / "pairs.csv", tmp_path / "m.csv", overrides=[QUICK])
    only = ["measure.measures=[noise_margin]"]
    calibration = sc_ray.calibrate(
        tmp_path / "m.csv", study / "votes.csv", tmp_path / "judge", overrides=only
    )
    assert [item.measures for item in calibration.dimensions["overall"].screened] == [("noise_margin",)]


def test_swapping_the_clips_mirrors_the_verdicts(calibrated):
    judge, (a, b, reference) = sc_ray.load_judge(calibrated), map(speech, ("line18-0", "line18-1", "line18"))
    forward, backward = judge.compare(a, b, reference).verdicts, judge.compare(b, a, reference).verdicts
    assert {forward["overall"].verdict, backward["overall"].verdict} == {"A", "B"}
    assert all((forward[name].p_a, forward[name].p_b) == (v.p_b, v.p_a) for name, v in backward.items())


def test_the_same_clip_twice_is_a_tie_and_undecided_overall(calibrated):
    verdicts = (
        sc_ray.load_judge(calibrated).compare(*map(speech, ("line18-0", "line18-0", "line18"))).verdicts
    )
    assert [verdicts[name].verdict for name in ("timing", "artifacts")] == ["Tie", "Tie"]
    assert (verdicts["overall"].p_a, verdicts["overall"].undecided) == (0.5, True)
