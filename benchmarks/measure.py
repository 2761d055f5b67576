"""The `compact` measures, against the same models called the usual way through their own libraries."""

import os
import tempfile
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import torch
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC, WhisperFeatureExtractor, WhisperModel

from benchmarks.timing import print_result, timed
from sc_ray.calibration.fit import fit_calibration
from sc_ray.data.audio import RATE, Clip
from sc_ray.data.pairs import CANDIDATES, clip_paths, pairs_of, read_pairs
from sc_ray.data.study import Study, read_study
from sc_ray.measures import encoder, quality, recognition, transcript
from sc_ray.measures.catalogue import MEASURES, SETS
from sc_ray.measures.measure import Analyser, Arrays, Heard
from sc_ray.measures.measurer import analyser
from sc_ray.measures.signals import at_level
from sc_ray.measures.stage import measure_table
from sc_ray.recipe.config import Config
from sc_ray.recipe.demo import DATA
from sc_ray.runtime.weights import default_device

# Whisper without its 30 s of padding gives somewhat different distances, so the bar is not near 1.
LEAST_CORRELATION = 0.8
# speechmos moves its own scores by about 0.06 when a clip loses a few milliseconds. Clean clips differ by
# little more than that, so for DNSMOS the size of the gap is checked and not the correlation.
LARGEST_MEAN_MOS_GAP = 0.15


def whisper() -> Analyser:
    model = WhisperModel.from_pretrained(transcript.BASE.folder()).encoder.to(default_device())
    extractor = WhisperFeatureExtractor()

    def analyse(samples: np.ndarray) -> Arrays:
        features = extractor(at_level(samples), sampling_rate=RATE, return_tensors="pt").input_features
        states = model(features.to(model.device), output_hidden_states=True).hidden_states
        content = {
            name: states[depth][0] - model.embed_positions.weight for depth, name in encoder.LAYERS.items()
        }
        return {name: frames[: len(samples) // 320].cpu().numpy() for name, frames in content.items()}

    return analyse


def wav2vec2() -> Analyser:
    model = Wav2Vec2ForCTC.from_pretrained(recognition.MODEL.folder()).to(default_device())
    extractor = Wav2Vec2FeatureExtractor()

    def analyse(samples: np.ndarray) -> Arrays:
        inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt").to(model.device)
        return {"logprobs": model(**inputs).logits[0].log_softmax(dim=-1).cpu().numpy()}

    return analyse


def dnsmos() -> Analyser:
    from speechmos import dnsmos as library

    def analyse(samples: np.ndarray) -> Arrays:
        scores = library.run(samples.clip(-1, 1), RATE)
        return {"signal": scores["sig_mos"], "background": scores["bak_mos"], "overall": scores["ovrl_mos"]}

    return analyse


# The other analyses are cheap, and both sides run ours.
USUAL: dict[str, Callable[[], Analyser]] = {
    encoder.STATES.name: whisper,
    recognition.LETTERS.name: wav2vec2,
    quality.DNSMOS.name: dnsmos,
}


@torch.inference_mode()
def baseline(table: pd.DataFrame) -> pd.DataFrame:
    """One clip at a time. Like ours, it decodes and analyses each clip only once."""
    model = cache(lambda name: USUAL[name]() if name in USUAL else analyser(name))
    samples = cache(Clip.samples)
    analysed = cache(lambda clip, name: model(name)(samples(clip)))

    @cache
    def value(name: str, clip: Clip, reference: Clip | None, text: str, language: str) -> float | None:
        analysis = MEASURES[name].analysis.name
        theirs = analysed(reference, analysis) if reference else {}
        return MEASURES[name].compute(Heard(analysed(clip, analysis), theirs, text, language))

    rows = [
        {
            f"{name}_{side}": value(
                name,
                pair.clips[column],
                pair.clips.get(MEASURES[name].reference or ""),
                pair.texts.get(f"text_{side}", ""),
                pair.language("target_language"),
            )
            for name in SETS["compact"]
            for side, column in zip("ab", CANDIDATES, strict=True)
            if MEASURES[name].applies(pair)
        }
        for pair in pairs_of(table)
    ]
    return pd.DataFrame(rows, index=table.index, dtype=float)


def require_agreement(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    mos = theirs.filter(like="dnsmos")
    gap = (ours[mos.columns] - mos).abs().mean().max()
    varying = theirs.loc[:, theirs.std() > 0].drop(columns=mos.columns)
    correlations = ours[varying.columns].corrwith(varying)
    print(f"Lowest correlation with the baseline: {correlations.min():.3f} ({correlations.idxmin()}).")
    print(f"Largest mean gap in DNSMOS: {gap:.3f}.")
    if not ((correlations >= LEAST_CORRELATION).all() and gap <= LARGEST_MEAN_MOS_GAP):
        raise SystemExit("The two sides disagree.")


def print_listeners(side: str, measured: pd.DataFrame, dev: Study) -> None:
    config = Config()
    fit = fit_calibration(
        measured, SETS["compact"], dev.votes, config.rubric_for(dev.votes), config.calibrate
    )
    print(f"{side}, out of fold: Overall {fit.dev.overall_accuracy:.3f}, F1 {fit.dev.dimension_macro_f1:.3f}")


def measure(pairs: str = str(DATA / "pairs.csv"), votes: str | None = None) -> None:
    """Measure a pairs table with a cold cache. Times include loading the models.

    With votes, it measures the dev pairs, and also fits a judge to each side's values.
    """
    dev = read_study(pairs, votes).dev() if votes else None
    table = dev.pairs if dev else read_pairs(pairs)
    paths = clip_paths(table)
    audio_seconds = sum(len(Clip(path, path).samples()) for path in paths) / RATE
    recognition.MODEL.folder(), transcript.BASE.folder()  # Downloads are not timed.
    with tempfile.TemporaryDirectory() as store:
        os.environ["SC_RAY_CACHE"] = store
        ours, ours_s = timed(lambda: measure_table(table, SETS["compact"]))
    analyser.cache_clear()  # Each side loads its own models.
    theirs, baseline_s = timed(lambda: baseline(table))

    print(f"{len(paths)} clips, {audio_seconds:.0f} s: {audio_seconds / ours_s:.1f} times real time.")
    require_agreement(ours, theirs)
    if dev:
        print_listeners("Ours", ours, dev)
        print_listeners("Baseline", ours.assign(**theirs), dev)
    print_result(ours_s, baseline_s, "transformers and speechmos, one clip at a time")
