import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import sc_ray
from benchmarks.audit import scipy_gap, simulated
from sc_ray import UserError
from tests.helpers import SHARED, command


def peer(quality, error, noise=0.6, shift=0):
    return (quality + shift + noise * error).round()


@pytest.fixture
def saved(tmp_path):
    def save(table, name="scores.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def audited(saved):
    return lambda table, *sets, **options: sc_ray.audit(saved(table), "j", overrides=sets, **options)


def test_the_figures_are_those_of_a_plain_computation_with_missing_scores(audited):
    table = simulated(200, j=peer).sample(frac=0.85, random_state=0)
    wide = table.pivot(index="item_id", columns="rater", values="score").dropna(subset="j")
    people = wide[["r1", "r2", "r3"]].dropna(how="all")
    judge, ours = wide.j[people.index], audited(table).dimensions["d0"]

    def rho(pairs):
        return np.mean([spearmanr(wide[x], wide[y], nan_policy="omit").statistic for x, y in pairs])

    others = pd.DataFrame({name: people.drop(columns=name).mean(axis=1) for name in people}).where(
        people.notna()
    )
    means = people.mean(axis=1)
    expected = {
        "recordings": len(people),
        "human_human_rho": rho(combinations(people, 2)),
        "judge_human_rho": rho(("j", name) for name in people),
        "within_one": ((judge - means).abs() <= 1).mean(),
        "constant_within_one": max(((means - x / 6).abs() <= 1.0001).mean() for x in range(31)),
        "bias": (judge - means).mean(),
        "listener_error": (people - others).abs().mean(axis=1).mean(),
        "held_out_error": others.sub(judge, axis=0).abs().mean(axis=1).mean(),
    }
    assert ours.model_dump(include=set(expected)) == pytest.approx(expected)


def test_the_gaps_interval_is_scipys_whatever_the_order_of_rows(audited):
    table = simulated(150, j=peer)
    wide, ours = (
        table.pivot(index="item_id", columns="rater", values="score"),
        audited(table).dimensions["d0"],
    )
    assert ours.intervals["rho_gap"] == pytest.approx(scipy_gap(*wide.T.to_numpy(), resamples=400), abs=0.012)
    assert audited(table.sample(frac=1, random_state=0)).dimensions["d0"].intervals[
        "rho_gap"
    ] == pytest.approx(ours.intervals["rho_gap"])


@pytest.mark.parametrize(
    ("table", "verdict", "reason"),
    [
        (simulated(600, j=peer), "substitute", "as well as"),
        (simulated(25, j=peer), "not enough evidence", "may or may not"),
        (simulated(12, j=peer), "not enough evidence", "needs 20"),
        (simulated(6000, noise=0.2, j=lambda q, e: peer(q, e, 0.35)), "extra rater", "more reliable"),
        (simulated(600, j=lambda q, e: peer(3, e, 1)), "not fit", "rank recordings"),
        (simulated(600, j=lambda q, e: 0 * q + 3), "not fit", "one score to everything"),
        (simulated(600, j=lambda q, e: 4.5 + q / 20), "not fit", "correct its level"),
        (simulated(600, noise=9, j=lambda q, e: peer(q, e, 9)), "not enough evidence", "not shown to agree"),
        (simulated(600, j=lambda q, e: np.where(e > 0, q, np.nan)), "not enough evidence", "scored only"),
    ],
    ids=["peer", "few", "too few", "noisier", "random", "constant", "biased", "discord", "silent"],
)
def test_verdicts(audited, table, verdict, reason):
    ours = audited(table).dimensions["d0"]
    assert (ours.verdict, reason in ours.reason) == (verdict, True), ours


def test_a_crowd_that_shares_few_recordings_gets_no_verdict(audited):
    table = simulated(240, j=peer)
    crowd = table.rater.where(table.rater == "j", table.rater + (table.index % 240 // 8).astype(str))
    ours = audited(table.assign(rater=crowd)).dimensions["d0"]
    assert (ours.verdict, "share about 8" in ours.reason) == ("not enough evidence", True)


def test_a_constant_passes_the_studys_threshold_at_a_ceiling_but_is_no_substitute(audited):
    table = simulated(300, j=lambda q, e: 0 * q + 5)
    result = audited(table.assign(score=(table.score + 2.0).clip(upper=5)))
    ours = result.dimensions["d0"]
    assert (ours.checks["within_one"], ours.verdict) == ("pass", "not fit")
    assert ours.gain_on_constant <= 0
    assert {(row.by_figure, row.substitutes) for row in result.sensitivity if row.threshold == 0.6} == {
        (1, 0)
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda table: table[table.rater.isin(["r1", "j"])], "two people"),
        (lambda table: table.assign(score=5), "people give one score"),
        (lambda table: table[table.item_id == "c0"].assign(score=[1, 2, 3, 4]), "share 5 recordings"),
    ],
)
def test_what_cannot_be_computed_is_undefined_with_its_reason(audited, tmp_path, change, reason):
    ours = audited(change(simulated(50, j=peer)), out=tmp_path / "a.html").dimensions["d0"]
    assert (ours.human_human_rho, ours.verdict) == (None, "not enough evidence")
    assert reason in ours.undefined["human_human_rho"] and reason in (tmp_path / "a.html").read_text()
    assert {name for name, value in ours if value is None} == set(ours.undefined)


def test_a_judge_on_another_scale_is_mapped_and_not_counted_and_a_stray_score_is_refused(audited):
    table = simulated(300, 2, j=peer)
    plain, own = audited(table), (table.rater == "j") & (table.dimension == "d1")
    ours = audited(table.assign(score=table.score.mask(own, (table.score - 1) / 2)))
    assert (ours.dimensions, ours.judge_scales, ours.headline) == (plain.dimensions, {"d1": (0, 2)}, ["d0"])
    halved = table[own].assign(rater="j", score=(table.score - 1) / 2)
    swapped = audited(pd.concat([table[~own], table[own].assign(rater="old"), halved]), against="old")
    assert (swapped.swap["d1"].correction.slope, swapped.swap["d1"].correction.intercept) == pytest.approx(
        (2, 1)
    )
    table.loc[own.idxmax(), "score"] = 44
    with pytest.raises(UserError, match=f"row {own.idxmax() + 2}: 'j' scores 44 on d1, outside 1 to 5"):
        audited(table)


def test_the_wide_layout_gives_the_same_figures_and_its_configs_are_strata(saved, audited):
    table = simulated(60, 2, j=peer)
    wide = table.pivot(index=["item_id", "dimension"], columns="rater", values="score").reset_index()
    wide = wide.rename(columns={"item_id": "session_id", "j": "lalm", "r1": "R1"})
    wide = wide.assign(config=np.where(wide.index < 40, "quiet", "noisy"), comment="ignored")
    ours = sc_ray.audit(saved(wide, "wide.csv"), "LALM", by="config")
    assert ours.dimensions == audited(table).dimensions
    assert {name: part["d1"].recordings for name, part in ours.strata.items()} == {
        "config: quiet": 20,
        "config: noisy": 40,
    }
    renumbered = wide.assign(session_id=wide.groupby(["config", "dimension"]).cumcount())
    assert sc_ray.audit(saved(renumbered), "lalm").dimensions["d0"].bias == pytest.approx(
        ours.dimensions["d0"].bias
    )


def test_other_judges_are_not_people_errors_are_misses_and_repeats_give_test_retest(saved):
    table = simulated(100, j=peer, again=peer, other=peer)
    first, again, other = (table[table.rater == name].assign(error="") for name in ("j", "again", "other"))
    files = [saved(table[table.rater.str.startswith("r")], "people.csv"), saved(other, "other.csv")]
    ours = sc_ray.audit([*files, saved(first, "1.csv"), saved(again.assign(rater="j"), "2.csv")], "j")
    assert (ours.people, ours.retest["d0"].runs) == (["r1", "r2", "r3"], 2)
    assert ours.retest["d0"].rho.value == pytest.approx(spearmanr(first.score, again.score).statistic)
    assert ours.retest["d0"].same_score.value == pytest.approx(
        (first.score.values == again.score.values).mean()
    )
    failed = sc_ray.audit(
        [*files, saved(first.assign(error=["Timed out."] * 50 + [""] * 50))], "j"
    ).dimensions["d0"]
    assert failed.within_one <= failed.answered == 0.5


def test_recall_is_against_the_clean_source_and_few_clips_are_never_parity(saved, audited):
    clean = simulated(150, j=peer).assign(score=lambda table: table.score.clip(lower=3))
    drops = {"clipping": (30, 0, 2), "noise": (150, 1, 1), "dead air": (6, 2, 2), "resampling": (150, 0, 0)}
    copies = [
        part.assign(
            defect=defect,
            source_id=part.item_id,
            item_id=part.item_id + defect,
            score=part.score - np.where(part.rater == "j", judge, people),
        )
        for defect, (clips, judge, people) in drops.items()
        for part in [clean[clean.index % 150 < clips]]
    ]
    table = pd.concat([clean, *copies])
    items = saved(table.drop_duplicates("item_id")[["item_id", "defect", "source_id"]], "items.csv")
    ours = audited(table, items=items)
    assert {cell.defect: (cell.clips, cell.judge, cell.people, cell.finding) for cell in ours.recall} == {
        "clipping": (30, 0, 1, "people notice more"),
        "noise": (150, 1, 1, "parity"),
        "dead_air": (6, 1, 1, "underpowered"),
        "resampling": (150, 0, 0, "neither notices"),
    }
    assert (ours.dimensions, ours.degraded["d0"].recordings) == (audited(clean).dimensions, 336)


@pytest.mark.parametrize(
    ("new", "outcomes"),
    [
        (peer, ("pass", "pass", "pass")),
        (lambda q, e: q + 0.6 * e - 0.7, ("pass", "fail", "fail")),
        (lambda q, e: peer(3, e, 1.15), ("fail", "pass", "fail")),
    ],
    ids=["same", "drifted", "reranked"],
)
def test_a_swap_separates_ranking_from_level(audited, new, outcomes):
    ours = audited(simulated(800, j=new, old=peer), against="old")
    assert (ours.swap["d0"].ranking, ours.swap["d0"].level, ours.swap_outcome) == outcomes
    assert "old" not in ours.people


def test_the_command_gates_on_a_swap_and_fits_a_correction(saved, tmp_path):
    table = simulated(400, j=peer)
    is_judge = table.rater == "j"
    old, page = saved(table[is_judge].assign(dimension="<b>d0"), "old.csv"), tmp_path / "audit.html"
    drifted = table.assign(score=table.score.mask(is_judge, table.score / 2 + 0.5), dimension="<b>d0")
    cost = "audit.cost={recordings: 200, minutes_per_rating: 6, hourly_rate: 40, judge_per_recording: 0.12}"
    done = command(
        "audit", saved(drifted), "--rater", "j", "--against", old, "--out", page, "--json", "--set", cost
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["cost"]) == (3, {"people": 2400, "judge": 24, "ratio": 100})
    fit = result["swap"]["<b>d0"]["correction"]
    assert (fit["slope"], fit["intercept"], fit["error_after"]) == pytest.approx((2, -1, 0))
    assert "&lt;b&gt;d0" in page.read_text() and "<b>" not in page.read_text()
    done = command(
        "audit", saved(table.assign(dimension="<b>d0")), "--rater", "j", "--against", old, "--out", page
    )
    assert (done.returncode, "keeps the ranking and the level" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[table.rater != "j"], "is named 'j'. They are: r1, r2, r3"),
        (lambda table: table[table.rater == "j"], "No person's scores"),
        (lambda table: pd.concat([table, table[:1]]), "row 42: rater 'r1' has already scored"),
        (lambda table: table.assign(score=["good", *table.score[1:]]), "row 2: score is 'good'"),
        (lambda table: table.assign(item_id=table.item_id + table.rater), "name items and dimensions alike"),
        (lambda table: table.drop(columns="score"), "no column 'score'"),
    ],
)
def test_a_mistake_is_named(audited, change, message):
    with pytest.raises(UserError, match=message):
        audited(change(simulated(10, j=peer)))


def test_another_page_is_not_replaced(audited, tmp_path):
    (page := tmp_path / "report.html").write_text("Notes on sc-ray audit")
    with pytest.raises(UserError, match="not an earlier audit"):
        audited(simulated(10, j=peer), out=page)
    assert page.read_text() == "Notes on sc-ray audit"


@pytest.mark.skipif(not SHARED.exists(), reason="It needs the public listening tests.")
def test_an_expert_can_replace_another_although_experts_miss_the_within_one_threshold():
    ours = sc_ray.audit(SHARED / "accents" / "scores.csv", "r1").dimensions["timing"]
    assert (ours.verdict, ours.checks["within_one"], ours.recordings) == ("substitute", "waived", 300)


def test_check_lists_the_problems_of_scores_and_items(saved):
    scores = saved(simulated(2).assign(score="good"))
    items = pd.DataFrame(
        {"item_id": [*"abcc"], "defect": ["", "noise", "None", "noise"], "source_id": [*"aaab"]}
    )
    problems = sc_ray.check([scores, saved(items, "items.csv")]).problems
    assert len(problems) == 6 + 3
    for problem, words in zip(
        problems[6:], ["row 5: item 'c'", "row 4: source_id 'a'", "row 5: source_id 'b'"], strict=True
    ):
        assert words in problem
