"""Judging in both orders, and by a vote of sampled replies."""

import pandas as pd
import pytest

import sc_ray
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judgment, Verdict
from sc_ray.judges.voting import vote
from sc_ray.runtime.errors import UserError


def test_swapping_exchanges_clips_texts_and_numbers_together():
    a, b, reference = (Clip(name, name) for name in "abr")
    pair = Pair(
        "p", {"candidate_a": a, "candidate_b": b, "reference": reference}, {"text_a": "1"}, {"m": (1, 2)}
    )
    assert pair.swapped() == Pair(
        "p", {"candidate_a": b, "candidate_b": a, "reference": reference}, {"text_b": "1"}, {"m": (2, 1)}
    )


def test_swapped_verdicts_are_mapped_back(study, calibrated):
    table = sc_ray.judge(study / "pairs.csv", calibrated, split="test", both_orders=True)
    (_, first), (name, second) = table.groupby("rater")
    assert name == "calibrated-swapped"
    assert first.verdict.nunique() > 1
    columns = ["pair_id", "dimension", "verdict", "p_a", "p_tie", "p_b"]
    pd.testing.assert_frame_equal(first[columns], second[columns].set_axis(first.index))


def test_a_judge_that_cannot_sample_says_so(study, calibrated):
    with pytest.raises(UserError, match="same answer every time"):
        sc_ray.judge(study / "pairs.csv", calibrated, samples=5)
    with pytest.raises(UserError, match="--samples from 2"):
        sc_ray.judge(study / "pairs.csv", calibrated, temperature=0.5)


@pytest.mark.parametrize(
    ("dimension", "replies", "expected"),
    [
        ("timing", ["B", "Tie", "B", "A", None], ("B", 0.25, 0.5, "because B", False)),
        ("timing", ["A", "B"], ("Tie", 0.5, 0.5, "The sampled replies are evenly split.", True)),
        ("overall", ["B", "A"], ("A", 0.5, 0.5, "The sampled replies are evenly split.", True)),
    ],
)
def test_replies_vote(dimension, replies, expected):
    def reply(choice):
        if choice is None:
            return Judgment(error="cut off")
        verdict = Verdict(verdict=choice, p_a=1, p_tie=0, p_b=0, rationale=f"because {choice}")
        return Judgment(verdicts={dimension: verdict})

    result = vote([reply(choice) for choice in replies]).verdicts[dimension]
    assert (result.verdict, result.p_a, result.p_b, result.rationale, result.undecided) == expected
    assert vote([reply("A"), reply(None)]).error == "cut off"
