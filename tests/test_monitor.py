"""Versions of an agent compared, on simulated scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sc_ray
from benchmarks.calls import exchange, write_call
from sc_ray import UserError
from sc_ray.evaluation.versions import MonitorSettings, compare_versions
from tests.helpers import command


def compared(old, new, clusters=None):
    values = pd.DataFrame(np.r_[old, new]).rename(columns=str)
    calls = pd.DataFrame({"version": ["old"] * len(old) + ["new"] * len(new)})
    calls["cluster"] = calls.index if clusters is None else clusters
    return compare_versions(calls, {"score": values, "rate": values[[]]}, "old", ["new"], MonitorSettings())


def test_the_intervals_are_students_alone_and_in_pairs():
    random = np.random.default_rng(0)
    old = random.normal(4, 0.7, 30)
    new = random.permutation(old) - 0.3
    [apart], [paired] = compared(old, new), compared(old, new, [*range(30)] * 2)
    assert apart.versions["old"].interval == pytest.approx(stats.ttest_1samp(old, 0).confidence_interval())
    assert paired.changes["new"].interval == pytest.approx(stats.ttest_rel(new, old).confidence_interval())
    welch = stats.ttest_ind(new, old, equal_var=False)
    margin = stats.t.ppf(0.975, 29) * -0.3 / welch.statistic
    assert apart.changes["new"].interval == pytest.approx((-0.3 - margin, -0.3 + margin))


@pytest.mark.parametrize(("old", "new"), [(40, 40), (10, 400)])
def test_an_unchanged_agent_rarely_fails_on_eight_scales_with_a_ceiling(old, new):
    random = np.random.default_rng(0)
    weeks = [
        compared(*(random.choice([5, 4, 2], (calls, 8), p=[0.85, 0.1, 0.05]) for calls in (old, new)))
        for _ in range(60)
    ]
    assert sum(any(each.changes["new"].finding == "worse" for each in week) for week in weeks) <= 4


@pytest.fixture
def week(tmp_path):
    def write(drop=0.0, calls=30, flagged=0, failed=0):
        random, items, scores = np.random.default_rng(1), [], []
        for version, n in ((version, n) for version in ("v9", "v10") for n in range(calls)):
            item, is_new = f"=<b>{version}-{n}", version == "v10"
            items.append((item, "call.wav", version))
            flags, error = (
                "clipping 1.0-2.0 s" * (is_new and n < flagged),
                "Silent." * (is_new and n < failed),
            )
            for name, shift in (("clarity", drop * is_new), ("pace", 0)):
                scores.append((item, "judge", name, random.normal(4 - shift, 0.4), "<i>Why", error, flags))
        pd.DataFrame(items, columns=["item_id", "audio", "system"]).to_csv(
            tmp_path / "items.csv", index=False
        )
        columns = ["item_id", "rater", "dimension", "score", "rationale", "error", "flags"]
        pd.DataFrame(scores, columns=columns).to_csv(tmp_path / "scores.csv", index=False)
        return tmp_path / "scores.csv", tmp_path / "items.csv", tmp_path / "out"

    write_call(tmp_path / "call.wav", *exchange())
    return write


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({}, 0, "No regression"),
        ({"drop": -1}, 0, "better"),
        ({"drop": 0.6}, 3, "Worse than v9: v10 on clarity."),
        ({"flagged": 12}, 3, "v10 on flagged."),
        ({"failed": 12}, 3, "v10 on not scored."),
        ({"drop": 2, "calls": 4}, 4, "too few scored calls"),
    ],
)
def test_the_exit_status_gates_a_release(week, change, status, words):
    scores, items, out = week(**change)
    result = command("monitor", scores, "--items", items, "--baseline", "v9", "--out", out)
    assert result.returncode == status and words in result.stdout, result.stderr


def test_the_worst_play_and_the_spot_checks_lead_to_an_audit(week):
    scores, items, out = week(drop=0.6, flagged=3, calls=60)
    result = sc_ray.monitor(scores, items, out, baseline="v9")
    means = pd.read_csv(scores).groupby("item_id").score.mean().filter(like="v10")
    assert means.idxmin() in [call.item_id for call in result.worst[:2]]
    page = (out / "report.html").read_text()
    assert page.count('src="data:audio/ogg;base64,T2dnU') == 8 and "<b>" not in page and "<i>" not in page
    checks = pd.read_csv(out / "spot-check.csv")
    assert checks.item_id.str.startswith("'=<b>v10").all() and (checks.audio == "../call.wav").all()
    assert (checks.stratum == "random").sum() == 20 and checks["flags"].count() == 3
    pd.read_csv(out / "spot-check-scores.csv").assign(rater="p", score=3).to_csv(
        out / "spot-check-scores.csv", index=False
    )
    audit = sc_ray.audit(
        [scores, out / "spot-check-scores.csv"], "judge", items, overrides=["audit.scale=[1,6]"]
    )
    assert audit.dimensions["pace"].recordings == len(checks)
    with pytest.raises(UserError, match="has changed since it was made"):
        sc_ray.monitor(scores, items, out, baseline="v9")


def test_the_baseline_and_the_judge_are_never_guessed(week, tmp_path):
    scores, items, out = week()
    with pytest.raises(UserError, match=r"--baseline\. The scored calls are of: v10, v9"):
        sc_ray.monitor(scores, items, out)
    pd.read_csv(scores).assign(rater="other").to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(UserError, match="--rater"):
        sc_ray.monitor([scores, tmp_path / "other.csv"], items, out, baseline="v9")
    assert not out.exists()
