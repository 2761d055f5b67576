import numpy as np
import pytest

from sc_ray.data.audio import RATE, Clip
from sc_ray.runtime.errors import RowError
from tests.helpers import tone, write_audio


def decoded(source):
    return Clip.of(source, "clip").samples()


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 8_000, "mono"),
        ("a.wav", "pcm_mulaw", 8_000, "stereo"),
        ("a.wav", "pcm_s24le", 96_000, "5.1"),
        ("a.wav", "pcm_f32le", 22_050, "7.1"),
        ("a.flac", "flac", 44_100, "stereo"),
        ("a.mp3", "libmp3lame", 24_000, "mono"),
        ("a.ogg", "libopus", 48_000, "stereo"),
        ("a.m4a", "aac", 44_100, "stereo"),
        ("a.webm", "libopus", 48_000, "mono"),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, name, codec, rate, layout):
    samples = decoded(write_audio(tmp_path / name, tone(2, rate), rate, codec, layout))
    assert len(samples) / RATE == pytest.approx(2, abs=0.06)
    assert np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples) == pytest.approx(220, abs=1)
    assert samples.std() == pytest.approx(tone().std(), rel=0.1)


def test_the_extension_does_not_matter(tmp_path):
    path = write_audio(tmp_path / "a.flac", tone(), codec="flac").rename(tmp_path / "音声 [1].wav")
    assert len(decoded(path)) == RATE


def test_a_streamed_wav_without_a_length_is_read_whole(tmp_path):
    data = bytearray(write_audio(tmp_path / "a.wav", tone()).read_bytes())
    size = data.index(b"data") + 4
    data[4:8] = data[size : size + 4] = b"\xff" * 4
    assert len(Clip("upload", bytes(data)).samples()) == RATE


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.flac", "flac"),
        ("a.mp3", "libmp3lame"),
        ("a.ogg", "libopus"),
        ("a.m4a", "aac"),
        ("a.webm", "libopus"),
    ],
)
def test_a_cut_file_is_an_error_not_a_shorter_clip(tmp_path, name, codec):
    path = write_audio(tmp_path / name, tone(6), codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(RowError, match="damaged"):
        decoded(path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"not audio" * 100, "damaged"),
        ("/no/such/clip.wav", "no such file"),
        ((np.zeros(RATE), RATE), "silent"),
        ((tone(0.05), RATE), "lasts 0.05 s"),
        ((np.full(RATE, np.nan), RATE), "not finite"),
        ((tone(302, 1000), 1000), "longer than 5 minutes"),
        ((tone(), 0), "positive rate"),
    ],
)
def test_unusable_audio_names_its_cause(source, cause):
    with pytest.raises(RowError, match=cause):
        Clip("clip", source).samples()


def test_a_header_past_the_limit_is_refused_before_any_audio_is_decoded(tmp_path):
    clip = Clip.of(write_audio(tmp_path / "a.flac", tone(62, 8000), 8000, "flac"), "")
    with pytest.raises(RowError, match="longer than 1 minutes"):
        next(clip.pieces(60))


def test_a_playlist_cannot_pull_in_another_file(tmp_path, monkeypatch):
    write_audio(tmp_path / "private.wav", tone())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RowError, match="is not WAV"):
        Clip("upload", b"ffconcat version 1.0\nfile private.wav\n").samples()


def test_arrays_may_be_integers_and_have_channels_on_either_axis():
    stereo = (np.stack([tone(), tone()]) * 2**15).astype(np.int16)
    for samples in (stereo, stereo.T):
        np.testing.assert_allclose(decoded((samples, RATE)), tone(), atol=1e-4)
