"""Who is who in a call, its turns, and the signal check."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sc_ray
from benchmarks.calls import exchange, line, seconds_of, track, write_call
from sc_ray import UserError
from sc_ray.data.audio import RATE
from sc_ray.data.items import read_items
from sc_ray.measures.turns import CALL_MEASURES, Talk, merged
from tests.helpers import SHARED, command, speech, tone

NO_MODELS = ["measure.measures=[noise_margin]"]


def measured(source, channel=None):
    return sc_ray.measure(source, overrides=NO_MODELS, agent_channel=channel).set_index("item_id")


def test_every_way_of_saving_a_call_gives_its_delay(tmp_path):
    caller, agent = exchange(delay=2)
    write_call(tmp_path / "wide.wav", caller, agent, rate=48_000)
    write_call(tmp_path / "phone.wav", caller, agent, rate=8000, codec="pcm_mulaw")
    write_call(tmp_path / "echo.wav", caller + 0.02 * agent, agent)
    write_call(tmp_path / "two_Agent.wav", agent, rate=24_000)
    write_call(tmp_path / "two_caller.wav", caller[: 4 * RATE], rate=8000)
    table = measured(tmp_path, "Right")
    assert list(table.index) == ["echo", "phone", "two", "wide"]
    assert table.response_delay.tolist() == pytest.approx([2] * 4, abs=0.25)
    assert (table.overlap == 0).all() and table.time_to_stop.isna().all() and (table["flags"] == "").all()
    assert measured(tmp_path, "left").response_delay.isna().tolist() == [True, True, False, True]


def test_stereo_is_never_guessed_and_one_track_has_no_turn_taking(tmp_path):
    caller, agent = exchange()
    write_call(tmp_path / "stereo.wav", caller, agent)
    write_call(tmp_path / "mono.wav", caller + agent)
    write_call(tmp_path / "doubled.wav", caller + agent, caller + agent)
    write_call(tmp_path / "mute.wav", caller, 0 * agent)
    errors = measured(tmp_path).error
    assert "Say which channel is the agent" in errors["stereo"] and errors["mono"] == errors["doubled"] == ""
    table = measured(tmp_path, "right")
    assert table.loc[["mono", "doubled"], list(CALL_MEASURES)].isna().all(axis=None)
    assert "The agent's channel (right)" in table.error["mute"]
    assert measured(tmp_path, "mixed")[list(CALL_MEASURES)].isna().all(axis=None)
    with pytest.raises(UserError, match="Write left, right or mixed"):
        measured(tmp_path, "1")


def test_an_interruption_is_timed_and_the_sudden_stop_is_no_fault(tmp_path):
    agent = track(12, {0.5: 2, 0.6 + seconds_of(2): 3, 8: 4})
    stop = 2 + int(abs(agent[2 * RATE : 3 * RATE]).argmax()) / RATE
    agent[round(stop * RATE) : 8 * RATE] = 0
    write_call(tmp_path / "cut in.wav", track(12, {stop - 0.8: 5}), agent)
    write_call(tmp_path / "cut off.wav", track(12, {5: 5}), agent)
    table = measured(tmp_path, "right")
    assert table.time_to_stop["cut in"] == pytest.approx(0.8, abs=0.2)
    assert table.overlap["cut in"] > 0.05 and table["flags"]["cut in"] == ""
    fault, time, _ = table["flags"]["cut off"].split()
    assert (fault, float(time)) == ("truncation", pytest.approx(stop, abs=0.1))


def test_a_long_wait_is_dead_air_even_if_no_answer_comes(tmp_path):
    write_call(tmp_path / "slow.wav", *exchange(delay=7))
    write_call(tmp_path / "never.wav", track(15, {4: 0}), track(15, {0.5: 1}))
    write_call(tmp_path / "over.wav", track(15, {0.5: 0}), track(15, {4: 1}))
    table = measured(tmp_path, "right")
    assert table["flags"].str[:8].tolist() == ["dead_air", "", "dead_air"]
    assert table.dead_air["slow"] == pytest.approx(7, abs=0.25)


def test_the_signal_check_finds_each_defect_at_its_time_and_nothing_else(tmp_path):
    write_call(tmp_path / "call.wav", *exchange(answer=2))
    rows = {
        "item_id": ["a", "b", "call"],
        "audio": [speech("line03"), speech("line07"), tmp_path / "call.wav"],
    }
    pd.DataFrame(rows).to_csv(tmp_path / "items.csv", index=False)
    sc_ray.degrade(tmp_path / "items.csv", tmp_path / "out", "right")
    table = measured(tmp_path / "out" / "items.csv")
    is_checked = table.defect.isin(["clipping", "dead_air", "truncation"])
    assert (table["flags"][table.defect.isin(["", "noise", "overdub", "resampling"])] == "").all()
    for row in table[is_checked].to_dict("records"):
        fault, times, _ = row["flags"].split(" ")
        assert fault == row["defect"]
        assert float(times.split("-")[0]) == pytest.approx(float(row["defect_start"]), abs=0.3)
    assert is_checked.sum() == 9


def test_clipping_is_still_found_after_a_phone_line(tmp_path):
    write_call(tmp_path / "a.wav", track(6, {2: 1}).clip(-0.08, 0.08), rate=8000, codec="pcm_mulaw")
    assert measured(tmp_path)["flags"]["a"].startswith("clipping 2.")


@pytest.mark.parametrize("hz", [100, 440, 1000])
def test_a_beep_is_not_clipping(tmp_path, hz):
    write_call(
        tmp_path / "beep.wav", np.r_[3 * tone(0.5, hz=hz), track(4, {0.2: 1})], rate=8000, codec="pcm_mulaw"
    )
    assert "clipping" not in measured(tmp_path)["flags"]["beep"]


@pytest.mark.skipif(not SHARED.exists(), reason="The public recordings are absent.")
def test_real_calls_have_their_published_timing():
    table = measured(SHARED / "calls" / "items.csv", "right")
    assert table.dead_air["user_interruption"] == pytest.approx(17.2 - 13.1, abs=0.3)
    assert table.time_to_stop.notna().tolist() == [False, False, True]
    assert table["flags"].tolist() == ["", "", "truncation 28.2 s"]  # It does end in mid-word.


def test_memory_does_not_grow_with_the_call(tmp_path):
    def peak(minutes):
        folder = tmp_path / str(minutes)
        starts = np.arange(0, 60 * minutes, 60)
        tracks = (track(60 * minutes, dict.fromkeys(starts + at, n)) for at, n in ((1, 0), (5, 1)))
        write_call(folder / "call.wav", *tracks)
        tracemalloc.start()
        assert measured(folder, "right").error["call"] == ""
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # It loads the detector.
    assert peak(12) < 1.5 * peak(2)


turns = st.lists(st.integers(0, 3000), unique=True, max_size=30).map(
    lambda edges: np.sort(edges[: len(edges) // 2 * 2]).reshape(-1, 2) / 10
)


@given(turns, turns, st.floats(10, 400))
def test_turn_taking_agrees_with_counting_tenths_of_a_second(agent, caller, most):
    talk, times = Talk(301, agent, caller), np.arange(3010) / 10 + 0.05
    speaks = [((side[:, :1] < times) & (times < side[:, 1:])).any(axis=0) for side in (agent, caller)]
    assert np.diff(talk.crosstalk()).sum() == pytest.approx((speaks[0] & speaks[1]).sum() / 10)
    assert np.diff(merged(np.r_[agent, caller])).sum() == pytest.approx((speaks[0] | speaks[1]).sum() / 10)
    for start, end in talk.silences():
        assert not (speaks[0] | speaks[1])[(start < times) & (times < end)].any()
    parts = np.array(talk.parts(most))
    assert parts[0, 0] == 0 and parts[-1, 1] == 301 and (parts[1:, 0] == parts[:-1, 1]).all()
    assert 0.3 * min(most, 301) < np.diff(parts).min() <= np.diff(parts).max() <= most + 1e-9


def test_a_folder_names_its_versions_and_refuses_what_is_unclear(tmp_path):
    for name in (
        "v1/a.WAV",
        "v2/deep/a.wav",
        "v2/b/agent.wav",
        "v2/b/user.wav",
        "v2/._a.wav",
        "v2/notes.txt",
    ):
        write_call(tmp_path / name, line(0))
    table = read_items(tmp_path)
    assert dict(zip(table.item_id, table.system, strict=True)) == {
        "v1/a": "v1",
        "v2/b": "v2",
        "v2/deep/a": "v2",
    }
    assert table.caller_audio.str[-10:].tolist() == ["", "b/user.wav", ""]
    write_call(tmp_path / "v2/c-caller.wav", line(0))
    with pytest.raises(UserError, match=r"c-caller\.wav has no agent's file"):
        read_items(tmp_path)
    write_call(tmp_path / "v1/a.flac", line(0))
    with pytest.raises(UserError, match="another format"):
        read_items(tmp_path)


def test_check_opens_the_audio_of_items(tmp_path):
    write_call(tmp_path / "a.wav", line(0))
    (tmp_path / "b.wav").write_text("not audio")
    (tmp_path / "items.csv").write_text("item_id,audio\na,a.wav\nb,b.wav\nc,\n")
    result = command("check", tmp_path / "items.csv")
    assert "row 3: item 'b', audio:" in result.stdout and "Problems: 2." in result.stdout
