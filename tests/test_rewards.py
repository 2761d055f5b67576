from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.rubric.rubric import CHOICES
from sc_ray.training.rewards import advantages, length_penalty, verdict_reward
from sc_ray.training.settings import RlSettings

KINDS = ("overall", "dimensional", "additive", "gated", "tie_aware")


def verdicts(letters):
    """The last letter is Overall's. T is a tie, and a dash cannot be read."""
    names = [*"wxyz"[: len(letters) - 1], "overall"]
    return {name: {"T": "Tie"}.get(c, c) for name, c in zip(names, letters, strict=True) if c != "-"}


@pytest.mark.parametrize(
    ("given", "label", "rewards"),
    [
        ("ABTA", "ABTA", [1, 1, 1.3, 1.3, 1.3]),
        ("ABAA", "ABTA", [1, 1, 1.3, 1.3, 1.1]),
        ("ATTA", "ABTA", [1, 0, 1, 1, 1.1]),
        ("ABTB", "ABTA", [-1, 1, -0.7, -1, -1]),
        ("A-T-", "ABTA", [-1, 0, -1, -1, -1]),
        ("----", "ABTA", [-1, -1, -1.3, -1, -1]),
        ("AAB", "TTB", [1, 0, 1, 1, 0.7]),
        ("B", "B", [1, 0, 1, 1, 1]),
    ],
)
def test_each_reward(given, label, rewards):
    found = [verdict_reward(verdicts(given), verdicts(label), RlSettings(reward=kind)) for kind in KINDS]
    assert found == pytest.approx(rewards)


@given(*[st.tuples(*[st.sampled_from(CHOICES)] * 3, st.sampled_from("AB")).map(verdicts)] * 2)
def test_by_default_only_the_label_itself_has_the_top_reward(given, label):
    assert (verdict_reward(given, label, RlSettings()) == 1.3) == (given == label)


@given(st.lists(st.sampled_from([-1, 0.1, 0.7, 1.1, 1.3]), min_size=2, max_size=16))
def test_advantages_are_centred_keep_the_order_and_vanish_with_equal_rewards(rewards):
    values = advantages(rewards)
    assert fmean(values) == pytest.approx(0, abs=1e-9)
    assert any(values) == (len(set(rewards)) > 1)
    assert sorted(values) == [value for _, value in sorted(zip(rewards, values, strict=True))]


def test_the_length_penalty_is_off_by_default_and_linear_in_its_span():
    assert length_penalty(2048, RlSettings()) == 0
    settings = RlSettings(reply_tokens=10, overlong_tokens=4)
    assert [length_penalty(n, settings) for n in (1, 6, 7, 10)] == [0, 0, 0.25, 1]
