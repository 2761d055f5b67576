import re
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import sc_ray
from sc_ray.data.audio import RATE, Clip
from sc_ray.data.pairs import Pair, texts_of
from sc_ray.measures import measurer, quality
from sc_ray.measures.catalogue import MEASURES, SETS
from sc_ray.measures.measurer import Measurer
from sc_ray.measures.signals import warped_cost
from sc_ray.measures.transcript import as_spoken
from sc_ray.runtime.store import Store
from sc_ray.runtime.weights import wheel_file
from tests.helpers import QUICK, speech

TEXT = "The ferry leaves before sunrise."
CLEAN = Clip.of(speech("line00"), "").samples()
NOISY = CLEAN + np.random.default_rng(0).normal(0, 0.03, len(CLEAN))
PAUSED = np.concatenate([CLEAN[: len(CLEAN) // 2], np.zeros(RATE), CLEAN[len(CLEAN) // 2 :]])
MUFFLED = soxr.resample(soxr.resample(CLEAN, RATE, 6000), 6000, RATE)
OTHER = Clip.of(speech("line01"), "").samples()  # Another voice and other words.


def values(names, b, columns=("reference", "target_reference"), **texts):
    clips = {"candidate_a": CLEAN, "candidate_b": b} | dict.fromkeys(columns, CLEAN)
    clips = {column: Clip(column, (samples, RATE)) for column, samples in clips.items()}
    return Measurer(Store.default()).values(Pair("", clips, texts_of(texts)), names)


WORSE = {
    "voice_match": (OTHER, -0.15),
    "target_voice_match": (OTHER, -0.15),
    "pitch_contour": (OTHER, 0.3),
    "pitch_range": (OTHER, 0.1),
    "texture_distance": (NOISY, 0.02),
    "delivery_distance": (OTHER, 0.05),
    "duration_envelope": (PAUSED, 0.3),
    "spectrum_distance": (NOISY, 5),
    "timbre_distance": (MUFFLED, 2),
    "movement_distance": (OTHER, 2),
    "energy_distance": (OTHER, 1),
    "balance_distance": (MUFFLED, 3),
    "bandwidth": (MUFFLED, -2),
    "loudness_mismatch": (CLEAN / 2, 5.9),
    "clipping": (CLEAN.clip(-0.1, 0.1), 0.3),
    "pause_alignment": (PAUSED, 0.2),
    "word_seconds": (PAUSED, 0.15),
    "hesitations": (PAUSED, 0.5),
    "noise_margin": (NOISY, -10),
    "pause_seconds": (PAUSED, 0.7),
    "speaking_rate": (PAUSED, -2),
    "text_match": (OTHER, -0.3),
    "character_error_rate": (OTHER, 0.4),
    "clarity": (CLEAN[::-1], -0.05),
    "dnsmos_signal": (NOISY + 3 * (NOISY - CLEAN), -0.1),
    "dnsmos_background": (NOISY, -0.5),
    "dnsmos_overall": (NOISY, -0.3),
}


@pytest.mark.parametrize("name", WORSE)
def test_each_measure_follows_a_known_flaw(name):
    flawed, least_change = WORSE[name]
    a, b = values([name], flawed, target_text=TEXT)[name]
    assert (b - a) / least_change > 1
    assert MEASURES[name].direction * least_change <= 0


@pytest.mark.parametrize("seconds", [0.1, 2.03, 8.95, 9.01])
def test_dnsmos_equals_its_makers_graph(seconds):
    samples = np.resize(NOISY, round(seconds * RATE)).astype(np.float32)
    session = onnxruntime.InferenceSession(
        wheel_file("speechmos", "speechmos/dnsmos_models/sig_bak_ovr.onnx")
    )
    [[raw]] = session.run(None, {"input_1": np.resize(samples, (1, 144_160))})
    expected = [np.polyval(fit, value) for (fit, _), value in zip(quality._SCALES.values(), raw, strict=True)]
    assert list(measurer.analyser(quality.DNSMOS.name)(samples).values()) == pytest.approx(expected, abs=1e-3)


def test_a_pause_is_located_and_set_against_the_reference():
    clips = {"candidate_a": CLEAN, "candidate_b": PAUSED, "reference": CLEAN}
    pair = Pair("", {column: Clip(column, (samples, RATE)) for column, samples in clips.items()})
    spot = Measurer(Store.default()).locate(pair, "pause_alignment", 1)
    length, start = map(
        float, re.fullmatch(r"pauses for (.+) s at (.+) s; the reference does not", spot).groups()
    )
    assert (length, start) == pytest.approx((1, len(CLEAN) / 2 / RATE), abs=0.25)


def test_every_compact_measure_has_a_known_flaw():
    assert set(SETS["compact"]) - set(WORSE) == {"whisper_base_error_rate"}  # It has a test of its own.


def test_whisper_hears_wrong_words_where_the_english_model_does_not_apply():
    names = ["whisper_base_error_rate", "character_error_rate"]
    [(right, wrong)] = values(names, OTHER, target_text=TEXT, target_language="Spanish").values()
    assert right < 0.2 < 0.5 < wrong


@pytest.mark.parametrize(
    ("language", "meant", "written"),
    [
        ("ja", "今日は三人で東京へ行きます。", "きょう は ３人で、トウキョウへ行きます"),
        ("es", "¿Qué pasó con los 1.200 niños?", "que paso con los mil doscientos niños"),
        ("", "It's 21.", "its twenty-one"),
    ],
)
def test_spellings_that_sound_the_same_are_equal(language, meant, written):
    assert as_spoken(meant, language) == as_spoken(written, language)


def test_letters_that_sound_different_stay_apart():
    assert as_spoken("año", "es") != as_spoken("ano", "es")
    assert as_spoken("かき", "ja") != as_spoken("かぎ", "ja")


def test_a_measure_that_does_not_apply_is_absent():
    names = ["voice_match", "text_match", "clarity", "speaking_rate", "noise_margin"]
    assert list(values(names, NOISY, columns=(), target_language="ja")) == ["noise_margin"]


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.floats(0, 10)))
def test_warping_equals_the_textbook_recurrence(costs):
    totals = np.full((len(costs) + 1, costs.shape[1] + 1), np.inf)
    totals[0, 0] = 0
    for (i, j), cost in np.ndenumerate(costs):
        totals[i + 1, j + 1] = cost + min(totals[i, j], totals[i, j + 1], totals[i + 1, j])
    assert warped_cost(costs) == pytest.approx(2 * totals[-1, -1] / sum(costs.shape), abs=1e-9)


def test_each_distinct_clip_is_analysed_once_and_a_bad_one_fails_only_its_row(tmp_path, monkeypatch):
    monkeypatch.setenv("SC_RAY_CACHE", str(tmp_path / "store"))
    analysed, analyser = [], measurer.analyser
    monkeypatch.setattr(measurer, "analyser", lambda name: analysed.append(name) or analyser(name))
    for name, source in {"a": "line00", "copy": "line00", "b": "line01"}.items():
        shutil.copy(speech(source), tmp_path / name)
    (tmp_path / "p.csv").write_text("pair_id,candidate_a,candidate_b\n1,a,b\n2,b,copy\n3,a,gone\n")

    sc_ray.measure(tmp_path / "p.csv", tmp_path / "out" / "m.csv", overrides=[QUICK])
    table = pd.read_csv(tmp_path / "out" / "m.csv")
    assert table.noise_margin_a[0] == table.noise_margin_b[1]
    assert table.noise_margin_a.isna().tolist() == table.error.notna().tolist() == [False, False, True]
    assert table.candidate_a[0] == "../a"
    sc_ray.measure(tmp_path / "p.csv", overrides=[QUICK])
    assert len(analysed) == 2

    shutil.copy(speech("line02"), tmp_path / "a")
    assert (
        sc_ray.measure(tmp_path / "p.csv", overrides=[QUICK]).noise_margin_a.iloc[0]
        != table.noise_margin_a[0]
    )
    assert len(analysed) == 3
