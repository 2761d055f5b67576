"""Does a trained judge listen? It is scored with no cue of length or text, against the same input muted."""

import json
from dataclasses import replace

import numpy as np

import sc_ray
from sc_ray.data.audio import RATE, Clip
from sc_ray.data.pairs import CANDIDATES, Pair, pairs_of
from sc_ray.data.study import read_study
from sc_ray.evaluation.evaluate import score_predictions
from sc_ray.judges.judge import judge_table


class _Muted(Clip):
    """An ordinary clip refuses to be silent."""

    def samples(self) -> np.ndarray:
        return self.source[0]


def _equal_and_wordless(pair: Pair, muted: bool) -> Pair:
    """The longer clip is cut. Padding the shorter would leave its length to be heard."""
    samples = {column: pair.clips[column].samples() for column in CANDIDATES}
    length = min(map(len, samples.values()))
    clips = {
        column: _Muted(column, (np.zeros(length, np.float32), RATE))
        if muted
        else Clip(column, (sound[:length], RATE))
        for column, sound in samples.items()
    }
    return replace(
        pair, clips=clips, texts={k: text for k, text in pair.texts.items() if k.endswith("_language")}
    )


def listening(
    judge: str, *, pairs: str, votes: str, split: str = "test", verdicts_only: bool = False
) -> None:
    """For pairs without a reference."""
    study, rater = read_study(pairs, votes).only(split).voted(), sc_ray.load_judge(judge)
    rater = rater.verdicts_only() if verdicts_only else rater
    heard, muted = (
        judge_table(rater, [_equal_and_wordless(pair, muted) for pair in pairs_of(study.pairs)])
        for muted in (False, True)
    )
    if (heard.error + muted.error).any():
        raise SystemExit("A pair could not be judged.")
    result = score_predictions(heard, study, muted)
    gain = result.against["overall_accuracy"]
    figures = {"heard": result.overall_accuracy, "muted": result.overall_accuracy - gain.difference}
    print(
        json.dumps(
            figures | {"difference": gain.difference, "interval": gain.interval, "clusters": result.clusters}
        )
    )
