"""RL without Ray: the losses against plain ones, resampling, and whole trainings."""

from dataclasses import replace
from statistics import fmean

import pytest
import torch

from benchmarks.stock import policy_loss, reply_logits
from sc_ray.judges.saved import read_trained
from sc_ray.model.base import Weights
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.generation import Generation
from sc_ray.runtime.errors import UserError
from sc_ray.training import rollouts
from sc_ray.training.rl import Reinforcement
from sc_ray.training.sampler import Group, Sample
from tests.jobs import Killed, adapter_in, metrics_in, rl_job, sampler_of, train
from tests.stock import EVERYTHING, Stock, assert_same_gradients, pair_of, trainable, tuned

pytestmark = pytest.mark.usefixtures("one_worker")
TEXTS = ["[[A]]", "B is much better than A, by 2.", "A is", "It is cut off and goes on"]


@pytest.mark.parametrize(
    "changes", [{"temperature": 0.7}, {"algorithm": "grpo"}, {"kl_weight": 0, "overlong_filter": False}]
)
def test_the_second_updates_loss_and_gradients_are_the_stock_models(tiny, tmp_path, changes, monkeypatch):
    class Swapping:
        """In the optimizer's place: its step loads the later weights, and it keeps the gradients."""

        steps = 0

        def backward(self, losses):
            learner.adapter.zero_grad()
            return sum(loss.backward() or loss.item() for loss in losses)

        def step(self, rate):
            learner.adapter.load_state_dict(trainable(models[2].model), strict=False)
            return 1

    job = rl_job(tmp_path, Weights(tiny), updates=2, max_engine_gap=9, **EVERYTHING, **changes)
    monkeypatch.setattr("sc_ray.training.learner.Zero2", lambda *_: Swapping())
    settings, lessons = job.settings, job.lessons[:2]
    learner = (sampler := sampler_of(job)).learner
    models = [Stock(tiny, tuned(tiny, 0, **EVERYTHING)[1]) for _ in range(3)]  # Reference, before, now.
    for name, weight in trainable(models[0].model).items():
        weight.data *= "lora_B" not in name
    for weight in trainable(models[2].model).values():
        weight.data *= 1.3

    def logprobs(stock, lesson, reply):
        logits = reply_logits(stock.model, stock.inputs(lesson.pair), reply) / settings.temperature
        return logits.log_softmax(-1)[range(len(reply)), reply]

    groups, losses, replies = [], [], [sampler.prompter.reply(text) for text in TEXTS]
    is_dapo = settings.algorithm == "dapo"
    for lesson, rewards in zip(lessons, torch.tensor([[1, -1, 1.3, -1], [1, 1, 1, 1.0]]), strict=True):
        samples = []
        for reply, reward in zip(replies, rewards, strict=True):
            reference, before, now = (logprobs(stock, lesson, reply) for stock in models)
            sampled, has_ended = before.detach() + torch.randn(len(reply)), reply != replies[-1]
            samples.append(Sample(reply, sampled.tolist(), reward.item(), has_ended, True))
            if (has_ended or not settings.overlong_filter) and not (is_dapo and rewards.std() == 0):
                advantage = (reward - rewards.mean()) / (rewards.std() + 1e-4)
                losses.append(policy_loss(now, before, sampled, reference, advantage, settings))
        groups.append(Group(lesson, samples, settings.overlong_filter))
    expected = torch.cat(losses).mean() if is_dapo else sum(each.mean() for each in losses) / len(losses)
    expected.backward()

    learner.adapter.load_state_dict(trainable(models[1].model), strict=False)
    row = Reinforcement(sampler).learn(1, groups, 0)
    assert row["loss"] == pytest.approx(expected.item(), rel=1e-3)
    assert 0 < row["clipped_tokens"] < 1
    both = (learner.adapter, models[2].model)
    assert_same_gradients(*({k: w.grad for k, w in trainable(model).items()} for model in both))


class Scripted:
    """An engine whose replies to each prompt in turn end with these letters."""

    def __init__(self, sampler, script):
        self.prompter, self.script, self.calls = sampler.prompter, iter("".join(script)), []

    def generate(self, prompts, decoding, draws):
        self.calls.append(len(set(prompts)))
        replies = [self.prompter.reply(f"[Overall]\nFinal answer: [[{next(self.script)}]]") for _ in prompts]
        return [Generation(reply, [{token: 0} for token in reply]) for reply in replies]


@pytest.mark.parametrize(
    ("algorithm", "script", "calls", "updates"),
    [
        ("dapo", ["AB", "BA", "AB"], [3], 1),
        ("dapo", ["AB", "BB", "AB", "AA", "BA"], [3, 2], 1),
        ("dapo", ["AA"] * 11 + ["AB"], [3, 3, 3, 3], 1),
        ("dapo", ["BB", "A?"] * 6, [3, 3, 3, 3], 0),
        ("grpo", ["AB", "BB", "AA"], [3], 1),
        ("grpo", ["AA", "BB", "AA"], [3], 0),
    ],
)
def test_equal_groups_are_resampled_within_the_bound_and_a_batch_of_them_changes_nothing(
    tiny, tmp_path, monkeypatch, algorithm, script, calls, updates
):
    job = rl_job(tmp_path, Weights(tiny), algorithm=algorithm, completions=2, max_engine_gap=99)
    sampler = sampler_of(job)
    engine, before = Scripted(sampler, script), sampler.learner.snapshot().files()
    monkeypatch.setattr(rollouts, "BatchedEngine", lambda _: engine)
    row = Reinforcement(sampler).step(1, job.lessons * 3, 0.01)
    assert (engine.calls, row["updates"]) == (calls, updates)
    assert row["usable_groups"] == sum(set(group) == {"A", "B"} for group in script)
    assert (sampler.learner.snapshot().files() != before) == bool(updates)


def test_a_model_that_never_answers_stops_the_run(tiny, tmp_path):
    with pytest.raises(UserError, match="At step 1 no reply ends with an Overall verdict"):
        train(rl_job(tmp_path, Weights(tiny), reply_tokens=3))


def test_an_engine_with_other_weights_stops_the_run_before_a_checkpoint(guesser, tmp_path, monkeypatch):
    stale = BatchedEngine(sampler_of(rl_job(tmp_path, guesser)).learner.thinker)
    monkeypatch.setattr(rollouts, "BatchedEngine", lambda _: stale)
    with pytest.raises(UserError, match=r"At step 2 the engine's log-probabilities are"):
        train(rl_job(tmp_path, guesser, max_engine_gap=1e-3, checkpoint_steps=1))
    assert [row["engine_gap"] < 1e-5 for row in metrics_in(tmp_path)] == [True]


def test_the_reward_rises_on_pairs_that_were_not_trained_on(guesser, tmp_path):
    train(job := rl_job(tmp_path, guesser, epochs=6, resamples=1, learning_rate=3e-4))
    unseen = [replace(job.lessons[0], pair=pair_of(n, 0.6, 0.5)) for n in range(10, 18)]
    before, after = (
        fmean(
            sample.reward
            for group in sampler_of(rl_job(tmp_path, weights, batch_size=8, resamples=0)).groups(1, unseen)
            for sample in group.samples
        )
        for weights in (guesser, read_trained(tmp_path / "judge")[1])
    )
    assert after > before + 0.5
    assert metrics_in(tmp_path)[0]["kl"] == 0 < metrics_in(tmp_path)[1]["kl"]


def test_a_killed_run_resumes_exactly_across_steps_without_an_update(guesser, tmp_path):
    noisy = {"lora_dropout": 0.3, "precision": "bfloat16", "updates": 2, "checkpoint_steps": 1}
    noisy |= {"batch_size": 1, "completions": 2, "resamples": 0, "epochs": 1.4, "learning_rate": 1e-4}
    train(rl_job(whole := tmp_path / "whole", guesser, **noisy))
    updates = [row["updates"] for row in metrics_in(whole)]
    assert set(updates[:5]) == {0, 2} and any(updates[5:])
    for step in (1, 5):
        with pytest.raises(Killed):
            train(rl_job(broken := tmp_path / "broken", guesser, **noisy), kill_after=step)
    assert train(rl_job(broken, guesser, **noisy))[0].done == 5
    torch.testing.assert_close(adapter_in(broken), adapter_in(whole), atol=0, rtol=0)
    assert metrics_in(broken) == metrics_in(whole)
