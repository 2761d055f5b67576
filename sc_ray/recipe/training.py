"""The training stages of a run: one for each seed, and one for the untrained baseline."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from sc_ray.data.pairs import pairs_of
from sc_ray.data.study import Study
from sc_ray.data.tables import Record
from sc_ray.judges.labels import Example
from sc_ray.judges.saved import trained_weights
from sc_ray.model.base import Weights, pinned
from sc_ray.recipe.config import Config
from sc_ray.recipe.stages import Stages, content_of, votes_of
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.store import Store, digest, fingerprint
from sc_ray.training.checkpoints import Checkpoints
from sc_ray.training.job import METRICS, Job
from sc_ray.training.lessons import chosen, instructions_for, lesson_of
from sc_ray.training.stage import train_judge

UNTRAINED = "untrained"


def check(config: Config, run: Folder) -> None:
    """What would stop the training stops the run before any work."""
    config.generation.uses_vllm(when_auto=False)
    if start := config.model.start:
        if storage.absolute(start).startswith(f"{run.path}/"):
            raise UserError(
                f"model.start is inside {run.path}, which would replace it. Choose another --out."
            )
        trained_weights(start)


def sft(
    stages: Stages, config: Config, rubric: Rubric, examples: Sequence[Example], dev: Study
) -> dict[str, list[Record]]:
    """Each training's metrics, by the name of its stage and judge. The first seed's is `sft`."""
    examples = chosen(examples, config.sft.fraction)
    instructions = instructions_for(examples, rubric, config.sft)
    lessons = [lesson_of(example, instructions, config.sft) for example in examples]
    start = trained_weights(config.model.start) if config.model.start else None
    model = [start.base, list(map(digest, start.files().values()))] if start else config.model.base
    labels = [content_of([item.pair for item in examples]), [asdict(item.reply) for item in examples]]
    dev_pairs = pairs_of(dev.pairs)
    inputs = [model, instructions.system_prompt, labels, content_of(dev_pairs)]

    def trained(name: str, seed: int) -> list[Record]:
        settings = config.sft.model_copy(update={"seed": seed})
        own_inputs = [[settings.deciding(), *inputs], votes_of(dev)]

        def make(folder: Folder) -> dict[str, bytes]:
            weights = start or Weights(pinned(config.model.base))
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
                identity=fingerprint(own_inputs, weights.base),
            )
            folder.claim([METRICS])  # The workers write it as they go.
            skipped = train_judge(job, config.generation)
            return {
                METRICS: storage.read(folder / METRICS),
                "skipped.json": json.dumps(skipped, indent=2).encode(),
            }

        files = stages.ensure(name, own_inputs, make, part_of="sft")
        Checkpoints(stages.folder(name).path, "").discard()
        return [json.loads(line) for line in files[METRICS].splitlines()]

    first, *others = config.sft.seeds
    seeds = {"sft": first} | {f"sft-{seed}": seed for seed in others}
    if config.sft.baseline:
        seeds[UNTRAINED] = first
    return {name: trained(name, seed) for name, seed in seeds.items()}
