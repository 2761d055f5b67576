"""Synthesise the demo's audio and simulate its votes. The result is committed, so this is run once.

    pip install -e ".[demo-data]" && ORT_DISABLE_TELEMETRY=1 python scripts/make_demo_data.py

Each line gets a reference and five takes. A take has known flaws of voice, pitch, pace, words and noise,
and simulated listeners hear each flaw's size with some error. The voices are Piper's ljspeech, john and
cori, all trained on public-domain recordings.
"""

import itertools
from pathlib import Path

import av
import numpy as np
import pandas as pd
import parselmouth
import soxr
from huggingface_hub import hf_hub_download
from parselmouth.praat import call
from piper_tts import PiperVoice, SynthesisConfig

from sc_ray.data.audio import RATE
from sc_ray.recipe.demo import DATA

VOICES = (
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "en/en_US/john/medium/en_US-john-medium",
    "en/en_GB/cori/high/en_GB-cori-high",
)
LINES = {
    "train": [
        "The ferry leaves before sunrise.",
        "Put the kettle on for me.",
        "Nobody saw the garden gate open.",
        "We should have taken the bridge.",
        "Her letter arrived on Monday.",
        "Keep your voice down in here.",
        "That soup needs more pepper.",
        "The last train was nearly empty.",
        "Bring a warm coat tomorrow.",
        "I left the keys by the window.",
        "They painted the kitchen yellow.",
        "Your brother called this morning.",
    ],
    "dev": [
        "The market closes early today.",
        "Please carry these boxes upstairs.",
        "It rained all through the night.",
        "She never missed a single lesson.",
        "Turn left after the old mill.",
        "We found a better place to camp.",
    ],
    "test": [
        "The doctor will see you shortly.",
        "He forgot to water the plants.",
        "Dinner is waiting on the table.",
    ],
}
WRONG_WORDS = ("marble", "seven", "pillow", "thunder", "lemon", "corner")
# How much each dimension counts in a simulated listener's Overall.
WEIGHTS = {"speaker": 1.0, "emotion": 0.6, "timing": 0.7, "pronunciation": 1.2, "artifacts": 0.9}
TAKES, LISTENERS, HEARING_ERROR, TIE_MARGIN = 5, 5, 0.15, 0.25

random = np.random.default_rng(0)


def load_voice(name: str) -> PiperVoice:
    model, config = (hf_hub_download("rhasspy/piper-voices", name + end) for end in (".onnx", ".onnx.json"))
    return PiperVoice.load(model, config)


def speak(voice: PiperVoice, text: str, slowness: float = 1) -> np.ndarray:
    chunks = voice.synthesize(text, SynthesisConfig(length_scale=slowness, noise_w_scale=0.2))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return 0.5 * soxr.resample(samples, voice.config.sample_rate, RATE)


def bend_pitch(samples: np.ndarray, semitones: float) -> np.ndarray:
    manipulation = call(parselmouth.Sound(samples.astype(float), RATE), "To Manipulation", 0.01, 60, 500)
    pitch = call(manipulation, "Extract pitch tier")
    call(pitch, "Formula", f"self * 2 ^ ({semitones} * sin(2 * pi * x / 1.1) / 12)")
    call([pitch, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0]


def take(voices: list[PiperVoice], text: str) -> tuple[np.ndarray, dict[str, float]]:
    """A take of the line that `voices[0]` should speak, and the size of each flaw from 0 to 1."""
    flaws = {name: float(random.choice([0, 0.5, 1], p=[0.55, 0.2, 0.25])) for name in WEIGHTS}
    flaws["speaker"] = float(flaws["speaker"] == 1)
    words = text.split()
    for at in random.choice(len(words), int(2 * flaws["pronunciation"]), replace=False):
        words[at] = random.choice(WRONG_WORDS)
    voice = voices[random.integers(1, len(voices)) if flaws["speaker"] else 0]
    samples = speak(voice, " ".join(words), 1 + 0.7 * flaws["timing"])
    if flaws["emotion"]:
        samples = bend_pitch(samples, 7 * flaws["emotion"])
    if flaws["artifacts"]:
        samples = samples + random.normal(0, samples.std() * 10 ** (flaws["artifacts"] - 1.7), len(samples))
    return samples, flaws


def save(samples: np.ndarray, name: str) -> str:
    path = f"audio/{name}.ogg"
    with av.open(DATA / path, "w") as file:
        stream = file.add_stream("libopus", rate=RATE, layout="mono")
        stream.codec_context.bit_rate = 16_000
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="flt", layout="mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def simulated_votes(a: dict[str, float], b: dict[str, float]) -> dict[str, str]:
    lean = {name: b[name] - a[name] + random.normal(0, HEARING_ERROR) for name in WEIGHTS}
    votes = {name: "Tie" if abs(x) < TIE_MARGIN else "A" if x > 0 else "B" for name, x in lean.items()}
    return votes | {"overall": "A" if sum(WEIGHTS[name] * x for name, x in lean.items()) > 0 else "B"}


def main() -> None:
    Path(DATA, "audio").mkdir(exist_ok=True)
    voices = [load_voice(name) for name in VOICES]
    pairs, votes = [], []
    lines = [(split, text) for split, texts in LINES.items() for text in texts]
    for number, (split, text) in enumerate(lines):
        voices = [*voices[1:], voices[0]]
        line = f"line{number:02}"
        row = {"group_id": line, "split": split, "target_text": text, "target_language": "en"}
        row["reference"] = save(speak(voices[0], text), line)
        takes = [take(voices, text) for _ in range(TAKES)]
        paths = [save(samples, f"{line}-{n}") for n, (samples, _) in enumerate(takes)]
        for a, b in map(random.permutation, itertools.combinations(range(TAKES), 2)):
            pair_id = f"{line}-{a}{b}"
            pairs.append({"pair_id": pair_id, **row, "candidate_a": paths[a], "candidate_b": paths[b]})
            for listener in range(LISTENERS if split != "train" else 0):
                heard = simulated_votes(takes[a][1], takes[b][1])
                votes += [(pair_id, f"simulated{listener + 1}", *vote) for vote in heard.items()]
    pd.DataFrame(pairs).to_csv(DATA / "pairs.csv", index=False)
    pd.DataFrame(votes, columns=["pair_id", "rater", "dimension", "verdict"]).to_csv(
        DATA / "votes.csv", index=False
    )


if __name__ == "__main__":
    main()
