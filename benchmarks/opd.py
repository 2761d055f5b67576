"""A step of on-policy distillation from a privileged teacher, ours against the paper's way."""

import tempfile
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.shapes import REPLY_TOKENS, Shape, Work, model_folder, paper_shaped
from benchmarks.steps import Stopwatch, apart, lone_learner, timed_steps
from benchmarks.timing import print_result
from sc_ray.runtime.shards import shards_of
from sc_ray.training.settings import OpdSettings


def opd(shapes: tuple[Shape, ...] = ("small", "wide"), steps: int = 1, batch: int = 8) -> None:
    """A step of one pair first warms up, and shows that both sides agree. The last shape is the headline.

    `batch` is one GPU's share of the paper's 64. The teacher is a second copy of the model.
    """
    for shape in shapes:
        settings = OpdSettings(
            batch_size=batch, gradient_checkpointing=shape == "7b", reply_tokens=REPLY_TOKENS
        )
        with tempfile.TemporaryDirectory() as name:
            model, folder = model_folder(shape), Path(name)
            work = paper_shaped(model, 1 + steps * batch, folder)
            ours = apart(folder, _ours, model, work, settings, folder)
            print(f"{shape}, sc-ray: {ours}", flush=True)
            theirs = apart(folder, _papers, model, work, settings, ours.rows[0]["replies"])
        print(f"{shape}, the paper's way: {theirs}")
        print(f"{shape}: {theirs.step_seconds / ours.step_seconds:.2f} times as fast", flush=True)
        ours.require_agreement(theirs, loss=0.02)
        if any(row["reply_tokens"] != REPLY_TOKENS for row in ours.rows + theirs.rows):
            raise SystemExit(f"A reply has fewer than {REPLY_TOKENS} tokens.")
    print_result(ours.step_seconds, theirs.step_seconds, "batch 1, generate and full logits")


def _batches(work: Work, settings: OpdSettings) -> list:
    return [work.lessons[:1], *shards_of(work.lessons[1:], settings.batch_size)]


def _ours(model: Path, work: Work, settings: OpdSettings, folder: Path) -> list[dict]:
    """The loop's own step, with the teacher in this process. Every clip is new."""
    from sc_ray.judges.instructions import Instructions
    from sc_ray.model.base import Weights
    from sc_ray.model.ears import Ears
    from sc_ray.model.prompts import Prompter
    from sc_ray.rubric.rubric import paper_rubric
    from sc_ray.runtime.store import Store
    from sc_ray.training.job import TeacherModel
    from sc_ray.training.opd import Distillation
    from sc_ray.training.teacher import LoadedTeacher

    class Watched(LoadedTeacher):
        def states(self, attempts):
            self.replies = [attempt.reply for attempt in attempts]
            return super().states(attempts)

    learner, store = lone_learner(model, settings, folder), Store(f"{folder}/store")
    instructions = Instructions(rubric=paper_rubric(), system_prompt=work.system, evidence_characters=0)
    teacher = Watched(
        TeacherModel("base", Weights(str(model)), instructions, True), str(model), settings, store
    )
    prompter = Prompter(learner.thinker, Ears(learner.thinker, store), work.system)
    objective = Distillation(learner, prompter, instructions, settings, [teacher], None)
    return timed_steps(
        lambda step, batch: (
            objective.step(step, batch, settings.learning_rate) | {"replies": teacher.replies}
        ),
        _batches(work, settings),
    )


def _papers(model: Path, work: Work, settings: OpdSettings, first_replies: list[list[int]]) -> list[dict]:
    """One pair at a time on stock transformers and PEFT. Its first step scores our replies, not its own."""
    from benchmarks.stock import Processor, jensen_shannon, load_stock, on_device, reply_logits, with_lora
    from sc_ray.rubric.prompt import brief_text

    (student, optimize), teacher = with_lora(load_stock(model), settings), load_stock(model)
    processor = Processor(model, work.system)
    end = processor.tokenizer.convert_tokens_to_ids("<|im_end|>")

    def update(step, batch):
        watch, total, lengths = Stopwatch(), 0, []
        for number, lesson in enumerate(batch):
            with watch("seconds_generation"):
                inputs = processor(lesson.pair)
                written = student.eval().generate(
                    **on_device(inputs, student),
                    do_sample=False,
                    max_new_tokens=2 if step == 1 else settings.reply_tokens,
                    eos_token_id=end,
                )
            reply = (
                first_replies[number] if step == 1 else written[0, inputs["input_ids"].shape[1] :].tolist()
            )
            with watch("seconds_teachers"), torch.no_grad():
                theirs = reply_logits(teacher, processor(lesson.pair, brief=brief_text(lesson.label)), reply)
            ours = reply_logits(student.train(), inputs, reply)
            loss = jensen_shannon(ours.float().softmax(-1), theirs.float().softmax(-1)).mean() / len(batch)
            loss.backward()
            total, lengths = total + loss.item(), [*lengths, len(reply)]
        return {"loss": total, "gradient_norm": optimize(), "reply_tokens": fmean(lengths), **watch.seconds}

    return timed_steps(update, _batches(work, settings))
