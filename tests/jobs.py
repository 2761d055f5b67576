"""Small trainings, run without Ray."""

import json
from dataclasses import replace

import torch
from safetensors.torch import load_file

from sc_ray.judges.labels import Example
from sc_ray.judges.saved import read_trained
from sc_ray.model.base import Weights
from sc_ray.model.ears import Ears
from sc_ray.model.prompts import Prompter
from sc_ray.rubric.reply import Reply
from sc_ray.rubric.rubric import rubric_of
from sc_ray.runtime.store import Store
from sc_ray.runtime.weights import default_device
from sc_ray.training.job import Job, Started, TeacherModel
from sc_ray.training.lessons import Lesson, instructions_for, lesson_of, whole_lesson
from sc_ray.training.settings import OpdSettings, RlSettings
from sc_ray.training.teacher import LoadedTeacher
from tests.helpers import votes_of
from tests.stock import SETTINGS, SYSTEM, pair_of

CPU = torch.device("cpu")
RUBRIC = rubric_of([])
PAIRS = [replace(pair_of(n, 0.3, 0.4), pair_id=f"p{n}") for n in range(5)]
EXAMPLES = [Example(pair, Reply("", {"overall": "B is ok."}, {"overall": "B"})) for pair in PAIRS]


class Killed(Exception):
    pass


def job_in(folder, base, **changes):
    schedule = {"epochs": 2, "batch_size": 3, "learning_rate": 0.003, "evaluations": 1, "checkpoint_steps": 2}
    settings = SETTINGS.model_copy(update=schedule | changes)
    instructions = instructions_for(EXAMPLES, RUBRIC, settings).model_copy(update={"system_prompt": SYSTEM})
    lessons = [lesson_of(example, instructions, settings) for example in EXAMPLES]
    store, votes = Store(str(folder.parent / "store")), votes_of(["A", "B"])
    return Job(
        "sft", Weights(base), instructions, lessons, PAIRS[:2], votes, settings, store, str(folder), "same"
    )


def teachers_of(job):
    return [LoadedTeacher(model, job.weights.base, job.settings, job.store) for model in job.teachers]


def train(job, kill_after=None):
    from sc_ray.training import loop

    events = []

    def report(event):
        events.append(event)
        if not isinstance(event, Started) and event["step"] == kill_after:
            raise Killed

    loop.train(job, default_device(), report, teachers=teachers_of(job))
    return events


def adapter_in(folder):
    return load_file(folder / "judge" / "adapter_model.safetensors")


def metrics_in(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").open())
    return [
        {key: value for key, value in row.items() if "seconds" not in key and value is not None}
        for row in rows
    ]


SHORT = OpdSettings(
    **SETTINGS.model_dump(exclude_unset=True),
    epochs=2,
    batch_size=3,
    learning_rate=0.003,
    evaluations=1,
    checkpoint_steps=2,
    reply_tokens=6,
)


def opd_job(folder, base, *teachers, privileged=True, **changes):
    job = job_in(folder, base)
    settings = SHORT.model_copy(update=changes | {"teachers": SHORT.teachers * len(teachers)})
    return replace(
        job,
        settings=settings,
        lessons=[whole_lesson(example, RUBRIC, settings) for example in EXAMPLES],
        teachers=[TeacherModel("it", weights, job.instructions, privileged) for weights in teachers],
    )


def train_guesser(folder, base):
    """The weights of a judge that writes a reply's form, and answers A or B at random."""
    size = {"lora_rank": 16, "lora_alpha": 64, "train_projector": False, "gradient_checkpointing": False}
    schedule = {"epochs": 50, "batch_size": 1, "checkpoint_steps": 99}
    job = job_in(folder, base, rationales=False, swap_sides=True, **size, **schedule)
    lesson = job.lessons[0]
    train(replace(job, lessons=[Lesson(lesson.pair, lesson.replies | lesson.swapped.replies)]))
    return read_trained(folder / "judge")[1]


def rl_job(folder, weights, **changes):
    """Every label says B."""
    brief = SHORT.model_dump(exclude_unset=True) | {
        "reply_tokens": 40,
        "completions": 4,
        "learning_rate": 5e-4,
    }
    job, settings = job_in(folder, weights.base, rationales=False), RlSettings(**brief | changes)
    lessons = [whole_lesson(example, RUBRIC, settings) for example in EXAMPLES]
    return replace(job, weights=weights, settings=settings, lessons=lessons)


def sampler_of(job, host=None):
    from sc_ray.training.learner import Learner
    from sc_ray.training.sampler import Sampler

    learner = Learner(job.weights, job.settings, job.seed, CPU)
    prompter = Prompter(learner.thinker, Ears(learner.thinker), SYSTEM)
    return Sampler(learner, prompter, job.instructions, job.settings, host)
