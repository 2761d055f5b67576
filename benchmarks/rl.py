"""A step of GRPO against ms-swift's, and its update against a trainer that runs each sequence whole."""

import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks import swift
from benchmarks.shapes import REPLY_TOKENS, Shape, Work, model_folder, paper_shaped
from benchmarks.steps import Steps, apart, lone_learner, timed_steps
from benchmarks.timing import print_result
from sc_ray.runtime.shards import shards_of
from sc_ray.training.settings import RlSettings


def rl(
    shapes: tuple[Shape, ...] = ("small", "wide"),
    steps: int = 2,
    batch: int = 1,
    swift_batch: int = 1,
    swift_options: str = "",
    alone: bool = False,
) -> None:
    """Of several steps, the first only warms up. The last shape is the headline.

    `batch` prompts get eight replies each, of which every other one is rewarded: an untrained model writes
    no verdict. `alone` leaves ms-swift out, for a machine that cannot install it.
    """
    for shape in shapes:
        settings = RlSettings(
            algorithm="grpo",
            batch_size=batch,
            reply_tokens=REPLY_TOKENS,
            gradient_checkpointing=shape == "7b",
        )
        with tempfile.TemporaryDirectory() as name:
            model, folder = model_folder(shape), Path(name)
            work = paper_shaped(model, steps * batch, folder)
            ours = apart(folder, _ours, model, work, settings, folder)
            print(f"{shape}, sc-ray: {ours}", flush=True)
            _compare_updates(shape, ours, apart(folder, _whole, model, work, settings, ours.rows))
            if alone:
                continue
            theirs = swift.grpo(model, work, settings, swift_batch, folder, swift_options.split())
        print(f"{shape}, {swift.NAME}: {theirs}")
        print(f"{shape}: a step is {theirs.step_seconds / ours.step_seconds:.2f} times as fast", flush=True)
        ours.require_agreement(theirs, reply_tokens=0.05)
    if not alone:
        print_result(ours.step_seconds, theirs.step_seconds, swift.NAME)


def _compare_updates(shape: Shape, ours: Steps, whole: Steps) -> None:
    seconds = ours.mean("seconds_reference") + ours.mean("seconds_update")
    print(f"{shape}, each sequence whole: {whole}")
    print(f"{shape}: the update alone is {whole.step_seconds / seconds:.2f} times as fast", flush=True)
    ours.require_agreement(whole)


def _ours(model: Path, work: Work, settings: RlSettings, folder: Path) -> list[dict]:
    """The loop's own step. Every clip is new."""
    from sc_ray.judges.instructions import Instructions
    from sc_ray.model.ears import Ears
    from sc_ray.model.prompts import Prompter
    from sc_ray.rubric.rubric import paper_rubric
    from sc_ray.training.rl import Reinforcement
    from sc_ray.training.sampler import Sampler

    class Alternating(Sampler):
        def sample(self, lesson, generation):
            samples.append(replace(super().sample(lesson, generation), reward=len(samples) % 2))
            return samples[-1]

    def update(step, batch):
        samples.clear()
        row = objective.step(step, batch, settings.learning_rate)
        return row | {"samples": [(sample.tokens, sample.logprobs) for sample in samples]}

    learner, samples = lone_learner(model, settings, folder), []
    instructions = Instructions(rubric=paper_rubric(), system_prompt=work.system, evidence_characters=0)
    prompter = Prompter(learner.thinker, Ears(learner.thinker), work.system)
    objective = Reinforcement(Alternating(learner, prompter, instructions, settings, None))
    return timed_steps(update, shards_of(work.lessons, settings.batch_size))


def _whole(model: Path, work: Work, settings: RlSettings, ours: list[dict]) -> list[dict]:
    """The same updates from our replies, on stock transformers and PEFT. A pair's clips are encoded once."""
    from benchmarks.stock import Processor, embedded, load_stock, policy_loss, with_lora

    (student, optimize), processor = with_lora(load_stock(model), settings), Processor(model, work.system)
    thinker, rewards = student.train().get_base_model(), torch.arange(float(settings.completions)) % 2
    advantages = (rewards - rewards.mean()) / rewards.std()

    def logprobs(prompt, reply):
        row = torch.cat([prompt, thinker.get_input_embeddings()(reply[None, :-1])], dim=1)
        states = thinker.model(inputs_embeds=row, use_cache=False).last_hidden_state[0, -len(reply) :]
        return thinker.lm_head(states).float().log_softmax(-1).gather(1, reply[:, None])[:, 0]

    def update(step, batch):
        samples, total = ours[step - 1]["samples"], 0
        for lesson, group in zip(batch, shards_of(samples, settings.completions), strict=True):
            prompt = embedded(thinker, processor(lesson.pair))
            for sample, advantage in zip(group, advantages.tolist(), strict=True):
                reply, sampled = (torch.tensor(part, device=thinker.device) for part in sample)
                with torch.no_grad(), student.disable_adapter():
                    reference = logprobs(prompt, reply)
                now = logprobs(prompt, reply)
                loss = policy_loss(now, now, sampled, reference, advantage, settings).mean() / len(samples)
                loss.backward()
                total += loss.item()
        return {"loss": total, "gradient_norm": optimize()}

    return timed_steps(update, shards_of(work.lessons, settings.batch_size))
