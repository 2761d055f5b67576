"""The SFT stage: train on labels, and keep the checkpoint that is best on dev as a judge."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field

from sc_ray.data.pairs import pairs_of
from sc_ray.data.study import Study
from sc_ray.data.tables import Record
from sc_ray.judges.labels import Example
from sc_ray.judges.saved import save_judge
from sc_ray.judges.trained import Instructions, TrainedCard
from sc_ray.rubric.prompt import system_prompt
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime.cluster import cluster
from sc_ray.runtime.progress import note, progress
from sc_ray.runtime.store import Store
from sc_ray.training.job import Event, Job, Started, Stepped
from sc_ray.training.settings import SftSettings


@dataclass
class History:
    metrics: list[Record] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def train_judge(
    base: str, rubric: Rubric, examples: list[Example], dev: Study, settings: SftSettings, folder: str
) -> History:
    """Leaves the judge in `folder`/judge. Each better checkpoint is saved there as soon as it is found."""
    prose = (text for e in examples for text in (e.reply.summary, *e.reply.evidence.values()))
    instructions = Instructions(
        rubric=rubric, system_prompt=system_prompt(rubric), evidence_characters=max(map(len, prose))
    )
    job = Job(base, instructions, examples, pairs_of(dev.pairs), dev.votes, settings, Store.default())
    with cluster() as resources, ExitStack() as bars:
        from sc_ray.training.workers import train_on_ray

        recorder = _Recorder(job, f"{folder}/judge", bars)
        train_on_ray(job, resources, folder, recorder)
    return recorder.history


class _Recorder:
    def __init__(self, job: Job, judge_folder: str, bars: ExitStack) -> None:
        self._job, self._judge_folder, self._bars = job, judge_folder, bars
        self._advance: Callable[[int], None]
        self.history = History()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self.history.skipped = event.skipped
            if event.skipped:
                first = next(iter(event.skipped.values()))
                note(f"{len(event.skipped)} labels cannot be trained on and are left out. The first: {first}")
            self._advance = self._bars.enter_context(progress("Training steps", event.steps))
        elif isinstance(event, Stepped):
            self.history.metrics.append(asdict(event))
            self._advance(1)
        else:
            figures = {
                "overall_accuracy": event.dev.overall_accuracy,
                "macro_f1": event.dev.dimension_macro_f1,
            }
            self.history.metrics[-1] |= {f"dev_{name}": value for name, value in figures.items()}
            shown = [
                f"{name.replace('_', ' ')} {value:.1%}"
                for name, value in figures.items()
                if value is not None
            ]
            note(f"Step {event.step}: loss {self.history.metrics[-1]['loss']:.3f}; dev {', '.join(shown)}.")
            if event.adapter:
                job = self._job
                card = TrainedCard(
                    **dict(job.instructions),
                    name="sft",
                    base=job.base,
                    step=event.step,
                    dev=event.dev,
                    settings=job.settings.model_dump(),
                )
                save_judge(self._judge_folder, card, event.adapter)
