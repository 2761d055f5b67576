"""The training stages of a run: each is done once for each seed, and SFT also for the untrained baseline."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from sc_ray.data.pairs import pairs_of
from sc_ray.data.study import Study
from sc_ray.data.tables import Record
from sc_ray.judges.labels import Example
from sc_ray.recipe.config import Config
from sc_ray.recipe.sources import Sources
from sc_ray.recipe.stages import Stages, content_of, votes_of
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.progress import note
from sc_ray.runtime.store import Store, fingerprint
from sc_ray.training.checkpoints import Checkpoints
from sc_ray.training.job import METRICS, Job, TeacherModel
from sc_ray.training.lessons import chosen, instructions_for, lesson_of, whole_lesson
from sc_ray.training.settings import OpdSettings, RlSettings, SftSettings, TrainingStage
from sc_ray.training.stage import train_judge

UNTRAINED = "untrained"


def train(
    stage: TrainingStage,
    stages: Stages,
    config: Config,
    rubric: Rubric,
    examples: Sequence[Example],
    dev: Study,
) -> dict[str, list[Record]]:
    """Each training's metrics, by the name of its folder and judge. The first seed's is the stage's."""
    section = config.training(stage)
    examples = chosen(
        examples, section.fraction, section.prompts if isinstance(section, RlSettings) else None
    )
    seeds = {section.name(seed): seed for seed in section.seeds}
    if isinstance(section, SftSettings) and section.baseline:
        seeds[UNTRAINED] = section.seeds[0]
    trained = partial(_trained, stage, stages, config, rubric, examples, dev)
    return {name: trained(name, seed) for name, seed in seeds.items()}


def _trained(
    stage: TrainingStage,
    stages: Stages,
    config: Config,
    rubric: Rubric,
    examples: Sequence[Example],
    dev: Study,
    name: str,
    seed: int,
) -> list[Record]:
    settings, sources = (
        config.training(stage).model_copy(update={"seed": seed}),
        Sources(config, stages, seed),
    )
    start, dev_pairs = sources.named(config.start_of(stage)), pairs_of(dev.pairs)
    instructions = instructions_for(examples, rubric, config.sft)
    labels = [content_of([item.pair for item in examples]), [asdict(item.reply) for item in examples]]
    inputs = [settings.deciding(), start.identity, instructions.system_prompt, labels, content_of(dev_pairs)]
    wanted = settings.teachers if isinstance(settings, OpdSettings) else ()
    teachers = [(item, sources.named(item.model)) for item in wanted]
    if isinstance(settings, SftSettings):
        lessons = [lesson_of(example, instructions, settings) for example in examples]
    else:
        instructions = start.instructions or instructions.model_copy(update={"knows_bare_replies": False})
        lessons = [whole_lesson(example, rubric, settings) for example in examples]
        inputs += [instructions.model_dump(mode="json"), [[t.privileged, s.identity] for t, s in teachers]]
    inputs = [inputs, votes_of(dev)]

    def make(folder: Folder) -> dict[str, bytes]:
        weights = start.weights()
        models = [
            TeacherModel(item.model, source.weights(), source.instructions or instructions, item.privileged)
            for item, source in teachers
        ]
        job = Job(
            name=name,
            weights=weights,
            instructions=instructions,
            lessons=[] if name == UNTRAINED else lessons,
            dev_pairs=dev_pairs,
            dev_votes=dev.votes,
            settings=settings,
            store=Store.default(),
            folder=folder.path,
            identity=fingerprint(inputs, weights.base, *(model.weights.base for model in models)),
            teachers=models,
        )
        folder.claim([METRICS])  # The workers write it as they go.
        skipped = train_judge(job, config.generation, config.placement)
        return {
            METRICS: storage.read(folder / METRICS),
            "skipped.json": json.dumps(skipped, indent=2).encode(),
        }

    files = stages.ensure(name, inputs, make, part_of=stage)
    Checkpoints(stages.folder(name).path, "").discard()
    metrics = [json.loads(line) for line in files[METRICS].splitlines()]
    if idle := sum(row.get("updates") == 0 for row in metrics):
        note(f"{name}: {idle} of {len(metrics)} steps made no update: no reply beat its group.")
    return metrics
