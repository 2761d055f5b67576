"""Scoring with a hosted judge, through the real SDKs against a local server, and with a calibrated one."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sc_ray
from benchmarks.calls import exchange, line, track, write_call
from sc_ray import UserError
from sc_ray.data.audio import RATE
from sc_ray.data.calls import sides_of
from sc_ray.rubric.reply import ReplyError
from sc_ray.rubric.scales import call_rubric, parse_ratings
from tests.helpers import SCALED, command, speech

FAST = ["hosted.backoff_seconds=0.01", "hosted.attempts=2"]
SCALES = list(call_rubric().scales)


@pytest.fixture
def calls(tmp_path):
    """The same call three times, with a loud caller and a quiet agent."""
    caller, agent = exchange()
    write_call(tmp_path / "secret-1.wav", caller, 0.2 * agent)
    write_call(tmp_path / "secret-2.wav", 0.2 * agent, caller, rate=8000, codec="pcm_mulaw")
    write_call(tmp_path / "agent.wav", 0.2 * agent)
    write_call(tmp_path / "caller.wav", caller)
    rows = "a,secret-1.wav,,,secret\nb,secret-2.wav,,L,secret\nc,agent.wav,caller.wav,,secret\n"
    (tmp_path / "items.csv").write_text(f"item_id,audio,caller_audio,agent_channel,system\n{rows}")
    return tmp_path / "items.csv"


@pytest.mark.parametrize("name", ["openai", "gemini"], indirect=True)
def test_the_judge_hears_the_call_and_the_agent_alone_and_only_once(provider, name, calls):
    table = sc_ray.score(calls, name, calls.with_name("scores.csv"), agent_channel="right")
    assert table.dimension.tolist() == SCALES * 3 and (table.error == "").all() and table.score.notna().all()
    for heard in provider.heard:
        assert heard.levels[1] == pytest.approx(0.2 * exchange()[1].std(), rel=0.1)
        assert heard.levels[0] > 3 * heard.levels[1]
        assert heard.text.index("both sides") < heard.text.index("agent's side alone")
        assert "secret" not in heard.text
    assert sc_ray.score(calls, name, calls.with_name("scores.csv"), agent_channel="right").equals(table)
    assert len(provider.heard) == 3
    with pytest.raises(UserError, match="not an earlier result"):
        sc_ray.measure(calls, calls.with_name("scores.csv"))


def test_a_call_without_a_channel_is_not_sent_and_the_rest_go_on(provider, name, calls):
    result = command("score", calls, "--judge", name, "--out", calls.with_name("scores.xlsx"))
    assert "Scored 2 of 3 recordings" in result.stdout and "Say which channel" in result.stdout
    assert len(provider.heard) == 2


def test_a_long_call_is_heard_whole_in_parts_and_a_lost_part_is_an_error(provider, name, tmp_path):
    agent = track(60, {5: 1, 25: 2, 45: 3}) * np.repeat(np.float32([1.8, 0.2, 1.8]), 20 * RATE)
    write_call(tmp_path / "in" / "long.wav", track(60, {1: 0, 21: 0, 41: 0}), agent)
    options = {"agent_channel": "right", "overrides": [*FAST, "hosted.part_seconds=21"]}
    provider.fault = lambda heard: "empty" if heard.levels[1] < 0.01 else None
    failed = sc_ray.score(tmp_path / "in", name, **options)
    assert failed.score.isna().all() and re.match(
        "The part from 2. to 4. s: The reply is empty", failed.error[0]
    )
    provider.fault = lambda heard: None
    assert sc_ray.estimate_scoring(tmp_path / "in", name, **options).requests == 1
    row = sc_ray.score(tmp_path / "in", name, **options).iloc[0]
    parts = {heard.levels[1]: heard.seconds[1] for heard in provider.heard}
    assert len(provider.heard) == 5 and sum(parts.values()) == pytest.approx(60, abs=0.001)
    assert row.score == pytest.approx(
        1 + 20 * np.average(list(parts), weights=list(parts.values())), abs=0.05
    )
    assert re.match("The part from 2. to 4. s: 1.1, the lowest", row.rationale)


def test_a_score_off_the_scale_is_an_error_and_the_signal_is_flagged_anyway(provider, name, tmp_path):
    write_call(tmp_path / "in" / "a.wav", track(4, {0.5: 1}).clip(-0.1, 0.1))
    provider.fault = lambda heard: "off scale"
    row = sc_ray.score(tmp_path / "in", name, overrides=FAST).iloc[0]
    assert (
        "it must give 1 to 5" in row.error and np.isnan(row.score) and row["flags"].startswith("clipping 0.")
    )


def test_a_users_rubric_sets_the_ranges_and_runs_reach_the_audit(provider, name, tmp_path):
    (tmp_path / "rubric.yaml").write_text(
        "scale: [0, 100]\ndimensions:\n- {name: Warmth, title: Warmth, question: Warm}\n"
        "- {name: hold, title: Hold, question: Good, scale: [-2, 2], not_applicable: there is none}"
    )
    for n in range(6):
        write_call(tmp_path / "in" / f"{n}.wav", (n + 1) / 4 * line(0))
    sets = [f"rubric={tmp_path / 'rubric.yaml'}"]
    table = sc_ray.score(tmp_path / "in", name, tmp_path / "scores.csv", runs=2, overrides=sets)
    warmth = table[table.dimension == "warmth"]
    assert (
        len(provider.heard) == 12
        and warmth.score.max() > 5
        and "From -2 (very poor) to 2" in provider.heard[0].text
    )
    assert table.score[table.dimension == "hold"].isna().all() and (table.error == "").all()
    warmth[warmth.run == 1].assign(rater="p").iloc[:, :4].to_csv(tmp_path / "people.csv", index=False)
    audit = sc_ray.audit([tmp_path / "people.csv", tmp_path / "scores.csv"], name)
    assert audit.dimensions["warmth"].judge_human_rho == pytest.approx(1) and audit.retest
    (tmp_path / "pairs.csv").write_text("pair_id,candidate_a,candidate_b\np,in/0.wav,in/1.wav")
    with pytest.raises(UserError, match="scores single recordings"):
        sc_ray.judge(tmp_path / "pairs.csv", name, overrides=sets)


def test_arrays_are_scored_and_leave_nothing_behind(provider, name, tmp_path):
    judge, (caller, agent) = sc_ray.load_judge(name), exchange(delay=2)
    card = judge.score((np.stack([caller, agent]), RATE), agent_channel="right")
    assert card == judge.score((agent, RATE), caller_audio=(caller, RATE))
    assert list(card.scores) == SCALES and card.call["response_delay"] == pytest.approx(2, abs=0.25)
    assert not (tmp_path / "store").exists() and not sides_of.cache


def reply(marks):
    return "".join(f"[D{n}] Title\nHeard.\nScore: [[{mark}]]\n" for n, mark in enumerate(marks, 1))


@given(
    st.lists(st.integers(10, 50), min_size=8, max_size=8),
    st.sampled_from(["Score:", "**Score:**", "score:\n"]),
)
def test_the_scores_of_a_reply_are_read(tenths, lead):
    ratings = parse_ratings(call_rubric(), reply([n / 10 for n in tenths]).replace("Score:", lead))
    assert [(each.score, each.rationale) for each in ratings.values()] == [(n / 10, "Heard.") for n in tenths]


@given(
    st.one_of(st.sampled_from(["0", "5.5", "3-4", "nan", "N/A", "4]] or [[5", "", "4/5"]), st.text("ab,.[] "))
)
def test_an_unclear_score_is_never_guessed(mark):
    with pytest.raises(ReplyError):
        parse_ratings(call_rubric(), reply([3, mark, *[3] * 6]))


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    """Simulated listeners: `pace` falls with the delay, `clean` with noise, and `luck` is random."""
    folder, random, items, scores = tmp_path_factory.mktemp("rated"), np.random.default_rng(0), [], []
    for n in range(60):
        delay, noise = random.uniform(0.6, 4), random.uniform(0, 1)
        caller, agent = exchange(delay, n % 5, 5 + n % 7)
        hiss = random.normal(0, 10 ** (-3.5 + 1.8 * noise), len(agent)).astype(np.float32)
        write_call(folder / f"{n}.wav", caller, agent + hiss, rate=8000)
        items.append((n, f"{n}.wav", "right", "dev" if n < 44 else "test"))
        truth = {"pace": 5.5 - delay, "clean": 5 - 4 * noise, "luck": random.uniform(1, 5)}
        for rater in "xyz":
            scores += [
                (n, rater, k, np.clip(round(v + random.normal(0, 0.3)), 1, 5)) for k, v in truth.items()
            ]
    pd.DataFrame(items, columns=["item_id", "audio", "agent_channel", "split"]).to_csv(
        folder / "items.csv", index=False
    )
    pd.DataFrame(scores, columns=["item_id", "rater", "dimension", "score"]).to_csv(
        folder / "people.csv", index=False
    )
    fit = command(
        "calibrate", folder / "items.csv", "--scores", folder / "people.csv", "--out", folder / "judge",
        "--set", "measure.measures=[noise_margin, bandwidth]",
    )  # fmt: skip
    assert "luck is left out" in fit.stdout, fit.stderr
    return folder


def test_a_calibrated_judge_follows_listeners_on_calls_that_it_never_heard(rated, tmp_path):
    table = sc_ray.score(rated / "items.csv", rated / "judge", tmp_path / "scores.csv", "test")
    audit = sc_ray.audit([rated / "people.csv", tmp_path / "scores.csv"], "calibrated")
    assert list(audit.dimensions) == ["pace", "clean"] and table.item_id.nunique() == 16
    assert all(each.judge_human_rho > 0.75 for each in audit.dimensions.values())
    slowest = table[table.dimension == "pace"].nlargest(1, "response_delay").iloc[0]
    assert re.match(r"Lowered by its (delay|longest silence).* The longest is from", slowest.rationale)


def test_test_scores_do_not_reach_the_judge(rated, tmp_path):
    scores = pd.read_csv(rated / "people.csv")
    scores.assign(score=scores.score.mask(scores.item_id >= 44, 77)).to_csv(tmp_path / "s.csv", index=False)
    sets = ["measure.measures=[noise_margin, bandwidth]"]
    sc_ray.calibrate_scores(rated / "items.csv", tmp_path / "s.csv", tmp_path / "judge", overrides=sets)
    assert (tmp_path / "judge/sc-ray.json").read_text() == (rated / "judge/sc-ray.json").read_text()


def test_one_track_gets_only_the_scales_that_need_no_turns(rated):
    scores = sc_ray.load_judge(rated / "judge").score(speech("line01")).scores
    assert (
        scores["clean"].score > 3 and scores["pace"].score is None and "two sides" in scores["pace"].rationale
    )


def test_a_long_recording_without_speech_gets_no_score(rated):
    with pytest.raises(UserError, match="No speech was found"):
        sc_ray.load_judge(rated / "judge").score((np.random.default_rng(0).normal(0, 0.1, 70 * RATE), RATE))


def test_each_kind_of_judge_refuses_the_other_job(rated, calibrated):
    with pytest.raises(UserError, match="cannot compare a pair"):
        sc_ray.load_judge(rated / "judge").compare(speech("line01"), speech("line02"))
    with pytest.raises(UserError, match="cannot score one recording"):
        sc_ray.score(rated / "items.csv", calibrated)


def test_a_scale_that_people_leave_blank_without_an_answer_stays_blank(rated, tmp_path):
    for name in ("items.csv", *(path.name for path in rated.glob("*.wav"))):
        shutil.copy(rated / name, tmp_path)
    with (tmp_path / "items.csv").open("a") as items, (tmp_path / "people.csv").open("w") as people:
        people.write((rated / "people.csv").read_text())
        for n in range(100, 106):
            write_call(tmp_path / f"{n}.wav", *exchange(question=n - 100)[::-1])
            items.write(f"{n},{n}.wav,right,dev\n")
            people.write(f"{n},x,clean,5\n{n},x,pace,N/A\n")
    sets = ["measure.measures=[noise_margin]"]
    sc_ray.calibrate_scores(
        tmp_path / "items.csv", tmp_path / "people.csv", tmp_path / "judge", overrides=sets
    )
    scores = sc_ray.load_judge(tmp_path / "judge").score(tmp_path / "100.wav", agent_channel="right").scores
    assert scores["pace"].score is None and scores["clean"].score > 3


def test_items_without_a_split_are_divided_with_their_groups(rated, tmp_path):
    items = pd.read_csv(rated / "items.csv").drop(columns="split")
    items = items.assign(audio=f"{rated}/" + items.audio, group_id=items.item_id // 5)
    items.to_csv(tmp_path / "items.csv", index=False)
    dev, test = (
        sc_ray.score(tmp_path / "items.csv", rated / "judge", split=split) for split in ("dev", "test")
    )
    assert len(dev) + len(test) == 120
    assert not set(dev.item_id.astype(int) // 5) & set(test.item_id.astype(int) // 5)


def test_a_stored_judge_still_scores():
    caller, agent = exchange(delay=3)
    scores = sc_ray.load_judge(SCALED).score((agent, RATE), caller_audio=(caller, RATE)).scores
    assert {name: each.score for name, each in scores.items()} == pytest.approx(
        {"pace": 2.65, "clean": 4.66}, abs=0.05
    )
