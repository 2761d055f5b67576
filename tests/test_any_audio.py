"""Audio as people have it, before every kind of judge."""

import numpy as np
import pytest
import soxr

import sc_ray
from sc_ray.data.audio import RATE, Clip
from sc_ray.runtime.errors import RowError
from tests.helpers import SCALED, STORED, speech, write_audio
from tests.served import served

SAID = Clip.of(speech("line18-1"), "").samples()


@pytest.fixture(params=["calibrated", "trained", "hosted", "remote", "scaled", "hosted scores"])
def ask(request, name, calibrated):
    """From a path to a number."""
    folders = {"trained": STORED / "run-2/sft/judge", "scaled": SCALED, "hosted": name, "hosted scores": name}
    judge = sc_ray.load_judge(folders.get(request.param, calibrated))

    def ask(path):
        if request.param in ("scaled", "hosted scores"):
            return np.mean(
                [each.score for each in judge.score(path).scores.values() if each.score is not None]
            )
        return judge.compare(path, speech("line18-0"), speech("line18")).verdicts["overall"].p_a

    if request.param != "remote":
        yield ask
        return
    with served(it=judge) as (url, _):
        judge = sc_ray.load_judge(url)
        yield ask


def saved(path, rate=RATE, codec="pcm_s16le", layout="mono"):
    return write_audio(path, soxr.resample(SAID, RATE, rate), rate, codec, layout)


def test_the_way_of_saving_does_not_change_the_answer(ask, tmp_path):
    plain = saved(tmp_path / "plain.wav")
    streamed = bytearray(plain.read_bytes())
    streamed[4:8] = streamed[(size := streamed.index(b"data") + 4) : size + 4] = b"\xff" * 4
    (tmp_path / "streamed.wav").write_bytes(streamed)
    same = [
        tmp_path / "streamed.wav",
        saved(tmp_path / "wide.wav", 96_000, "pcm_f32le", "stereo"),
        saved(tmp_path / "a.flac", 44_100, "flac").rename(tmp_path / "音声.mp3"),
    ]
    assert list(map(ask, same)) == pytest.approx([ask(plain)] * len(same), rel=0.02, abs=0.02)


def test_poor_audio_is_judged_and_unusable_audio_is_refused_by_name(ask, tmp_path):
    assert np.isfinite(ask(saved(tmp_path / "phone.wav", 8000, "pcm_u8")))
    unusable = {"is silent": np.zeros(RATE), "lasts 0.05 s": SAID[RATE // 2 :][: RATE // 20]}
    for cause, samples in unusable.items():
        with pytest.raises(RowError, match=rf"(bad\.wav|candidate_a) {cause}"):
            ask(write_audio(tmp_path / "bad.wav", samples))
