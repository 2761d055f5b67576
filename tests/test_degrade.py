import json

import numpy as np
import pandas as pd
import pytest

import sc_ray
from sc_ray import UserError
from sc_ray.data import recording
from sc_ray.data.audio import RATE, Clip
from sc_ray.data.decoding import encode
from sc_ray.data.items import read_items
from tests.helpers import command, speech, write_audio


def samples_of(path):
    opened = recording.Recording(Clip.of(path, ""))
    return opened.read(0, opened.frames)


def rms(samples):
    return np.sqrt(np.mean(samples**2))


def degraded(folder, *sets, out="out", agent_channel=None, **columns):
    pd.DataFrame(columns).to_csv(folder / "items.csv", index=False)
    return sc_ray.degrade(folder / "items.csv", folder / out, agent_channel, overrides=sets)


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """The caller speaks on the left, then the agent on the right."""
    folder = tmp_path_factory.mktemp("call")
    caller, agent = (Clip.of(speech(name), "").samples() for name in ("line00-0", "line01-0"))
    samples = np.zeros((len(caller) + len(agent) + RATE, 2), np.float32)
    samples[: len(caller), 0], samples[len(caller) : -RATE, 1] = caller, agent
    with (folder / "call.wav").open("wb") as file:
        encode(file, [samples], RATE, "wav", "pcm_s16le")
    copies = degraded(folder, item_id=["007"], audio="call.wav", Agent_Channel="Right").copies
    return folder, samples_of(folder / "call.wav"), copies.set_index("defect")


def parts(call, defect):
    _, source, copies = call
    row = copies.loc[defect]
    span = slice(round(row.defect_start * RATE), round(row.defect_end * RATE))
    return source[:, 1], samples_of(row.audio)[:, 1], span, json.loads(row.defect_settings)


def test_the_caller_is_untouched_and_the_table_reads_back(call):
    folder, source, copies = call
    assert len(copies) == 6
    for path in copies.audio:
        copy = samples_of(path)
        assert np.array_equal(copy[:, 0], source[:, 0]) and rms(copy[:, 1] - source[:, 1]) > 0.02 * rms(
            source
        )
    table = read_items(folder / "out" / "items.csv")
    assert list(table.audio) == [str(folder / "call.wav"), *copies.audio]
    assert list(table.source_id) == ["", *["007"] * 6]


@pytest.mark.parametrize("defect", ["dead_air", "truncation", "overdub"])
def test_a_local_defect_is_where_its_row_says_and_nowhere_else(call, defect):
    source, copy, span, drawn = parts(call, defect)
    changed = np.flatnonzero(source != copy)
    assert (changed[0], changed[-1]) == pytest.approx((span.start, span.stop), abs=0.01 * RATE)
    inner, shift = (
        np.arange(span.start + 100, span.stop - 100),
        round(drawn.get("copied_from", 0) * RATE) - span.start,
    )
    assert copy[inner] == pytest.approx(source[inner + shift] * (defect == "overdub"), abs=1e-4)


def test_clipping_is_audible_at_the_same_level(call):
    source, copy, _, drawn = parts(call, "clipping")
    assert rms(copy) == pytest.approx(rms(source), rel=0.01)
    assert np.mean(abs(copy) > 0.999 * abs(copy).max()) == pytest.approx(drawn["clipped_share"], rel=0.02)
    assert rms(copy - source) > 0.2 * rms(source)


def test_noise_has_its_recorded_ratio_to_the_speech(call):
    source, copy, _, drawn = parts(call, "noise")
    powers = source[: len(source) // 320 * 320].reshape(-1, 320).var(axis=1)
    ratio = powers[powers > powers.max() / 500].mean() / np.var(copy / drawn["gain"] - source)
    assert -8 <= drawn["snr_db"] <= -2 and 10 * np.log10(ratio) == pytest.approx(drawn["snr_db"], abs=0.5)


def test_resampling_removes_the_high_band_and_keeps_the_low(call):
    source, copy = map(np.fft.rfft, parts(call, "resampling")[:2])
    hz = np.linspace(0, RATE / 2, len(source))
    assert rms(abs(copy[hz > 2100])) < 0.01 * rms(abs(source[hz > 2100]))
    assert rms(abs(copy - source)[hz < 1700]) < 0.01 * rms(abs(source[hz < 1700]))


def test_a_copy_depends_on_the_seed_and_not_on_other_rows_or_the_size_of_blocks(call, monkeypatch):
    folder, _, copies = call
    monkeypatch.setattr(recording, "BLOCK_SECONDS", 1)
    again = degraded(
        folder, out="again", agent_channel="right", item_id=["x", "007"], audio="call.wav"
    ).copies[6:]
    assert list(again.item_id) == list(copies.item_id)
    for ours, expected in zip(again.audio, copies.audio, strict=True):
        np.testing.assert_allclose(samples_of(ours), samples_of(expected), atol=1e-4)
    other = degraded(
        folder, "degrade.seed=1", out="again", agent_channel="right", item_id=["007"], audio="call.wav"
    ).copies
    assert other.defect_start[1] != copies.defect_start.iloc[1] and not set(other.item_id) & set(
        copies.item_id
    )
    assert len(list((folder / "again" / "audio").iterdir())) == 6


def test_a_whole_recording_is_cut_a_side_keeps_its_length_and_bad_rows_are_listed(tmp_path):
    write_audio(tmp_path / "phone.wav", Clip.of(speech("line00-0"), "").samples()[::2], 8000, "pcm_mulaw")
    table = {"item_id": ["../a", "b", "c"], "audio": ["phone.wav", "phone.wav", "lost.wav"]}
    result = degraded(tmp_path, "degrade.defects=[truncation]", **table, caller_audio=["", "phone.wav", ""])
    whole, side = (len(samples_of(path)) for path in result.copies.audio)
    assert (whole / 8000, side) == pytest.approx(
        (result.copies.defect_start[0], len(samples_of(tmp_path / "phone.wav"))), abs=1e-3
    )
    assert "no such file" in result.skipped.error.item()
    done = command(
        "degrade", tmp_path / "items.csv", "--out", tmp_path / "out", "--set", "degrade.low_rate=8000"
    )
    assert (done.returncode, "Made 10 copies" in done.stdout, "8000 Hz already" in done.stdout) == (
        0,
        True,
        True,
    )


def test_it_refuses_a_guess_at_the_channel_and_a_folder_that_it_would_harm(call):
    folder = call[0]
    with pytest.raises(UserError, match="row 2: agent_channel is '1'"):
        degraded(folder, item_id=["a"], audio="call.wav", Agent_Channel=1)
    with pytest.raises(UserError, match="Choose another --out"):
        sc_ray.degrade(folder / "out" / "items.csv", folder / "out")
    assert len(list((folder / "out" / "audio").iterdir())) == 6
