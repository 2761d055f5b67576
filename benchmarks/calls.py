"""Calls put together from the demo's synthetic speech, so that every turn's time is known."""

from functools import cache

import numpy as np
import soxr

from sc_ray.data.audio import RATE, Clip
from sc_ray.data.decoding import encode
from sc_ray.recipe.demo import DATA


@cache
def line(number):
    """Without the silence around it."""
    samples = Clip.of(DATA / "audio" / f"line{number:02}.ogg", "").samples()
    loud = np.flatnonzero(abs(samples) > 0.01 * abs(samples).max())
    return 0.5 * samples[loud[0] : loud[-1]] / abs(samples).max()


def seconds_of(number):
    return len(line(number)) / RATE


def track(seconds, lines):
    """`lines` gives each one's number by its start."""
    samples = np.random.default_rng(len(lines)).normal(0, 1e-4, round(seconds * RATE)).astype(np.float32)
    for start, number in lines.items():
        samples[round(start * RATE) :][: len(line(number))] += line(number)
    return samples


def exchange(delay=1.0, question=0, answer=1):
    """The caller's and the agent's tracks."""
    asked = 0.5 + seconds_of(question)
    seconds = asked + delay + seconds_of(answer) + 1
    return track(seconds, {0.5: question}), track(seconds, {asked + delay: answer})


def write_call(path, *tracks, rate=RATE, codec="pcm_s16le"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        encode(file, [soxr.resample(np.stack(tracks, axis=1), RATE, rate)], rate, "wav", codec)
    return path
