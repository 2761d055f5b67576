"""The models that a config names, for a training to start from or to learn from."""

from dataclasses import dataclass

from sc_ray.judges.instructions import Instructions
from sc_ray.judges.saved import read_trained
from sc_ray.model.base import STUDENTS, TEACHERS, Weights, pinned, require_family
from sc_ray.recipe.config import Config
from sc_ray.recipe.stages import Stages
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.store import digest
from sc_ray.training.settings import BASE, TRAINING_STAGES


@dataclass(frozen=True)
class Checkpoint:
    name: str
    instructions = None

    @property
    def identity(self) -> object:
        return self.name

    def weights(self) -> Weights:
        """This asks the hub, which a stage that is up to date does without."""
        return Weights(pinned(self.name))


@dataclass(frozen=True)
class Trained:
    held: Weights
    instructions: Instructions

    @classmethod
    def read(cls, folder: str) -> "Trained":
        card, weights = read_trained(folder)
        return cls(weights, Instructions(**dict(card)))

    @property
    def identity(self) -> object:
        return [self.held.base, list(map(digest, self.held.files().values()))]

    def weights(self) -> Weights:
        return self.held


@dataclass(frozen=True)
class Sources:
    config: Config
    stages: Stages
    seed: int

    def named(self, name: str) -> Checkpoint | Trained:
        if name in TRAINING_STAGES:
            return Trained.read(self.stages.folder(self.config.training(name).name(self.seed)) / "judge")
        return _outside(self.config, name)


def base_of(config: Config, name: str) -> str:
    """The checkpoint under a model that the config names, also before any stage has run."""
    return _outside(config, BASE if name in TRAINING_STAGES else name).weights().base


def _outside(config: Config, name: str) -> Checkpoint | Trained:
    if name == BASE:
        return Trained.read(config.model.start) if config.model.start else Checkpoint(config.model.base)
    return Trained.read(name) if Folder(name, "judge").manifest() else Checkpoint(name)


def check(config: Config, run: Folder, rubric: Rubric) -> None:
    """What would stop a training stops the run before any work. No weights are fetched."""
    config.generation.uses_vllm(when_auto=False)
    teachers = config.teachers
    outside = [name for name in teachers if name not in (BASE, *TRAINING_STAGES)]
    for name in filter(None, [config.model.start, *outside]):
        path = storage.absolute(name)
        if path.startswith(f"{run.path}/") and (name == config.model.start or storage.exists(path)):
            raise UserError(
                f"{name} is inside {run.path}, which would replace it. "
                "Choose another --out, or name its stage."
            )
    start, others = _outside(config, BASE), {name: _outside(config, name) for name in outside}
    # SFT takes only the weights of its start. The other stages keep its prompt too.
    prompted = [*teachers, *(config.start_of(stage) for stage in config.trainings if stage != "sft")]
    for name, source in (({"model.start": start} if BASE in prompted else {}) | others).items():
        if source.instructions and (theirs := source.instructions.rubric.names) != rubric.names:
            raise UserError(
                f"{name} judges {', '.join(theirs)}, and this run {', '.join(rubric.names)}. "
                "Set rubric to that judge's, or choose another."
            )
    if not teachers:
        return
    from sc_ray.model.vocabulary import aligned

    require_family(student := start.weights().base, STUDENTS)
    for source in others.values():
        require_family(base := source.weights().base, TEACHERS)
        aligned(student, base)
