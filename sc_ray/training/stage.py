"""A training stage: train on Ray, and show how it goes."""

from collections.abc import Callable
from contextlib import ExitStack

from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.cluster import Cluster, cluster
from sc_ray.runtime.progress import note, progress
from sc_ray.training.job import Event, Job, Started
from sc_ray.training.placement import Plan, plan, plan_after_loss, vllm_use
from sc_ray.training.settings import PlacementSettings

_MOST_LOSSES = 3


def train_judge(job: Job, generation: GenerationSettings, placement: PlacementSettings) -> dict[str, str]:
    """Returns why each label that cannot be trained on was left out, by pair_id."""
    if job.settings.swap_sides and (fixed := sum(not lesson.swapped for lesson in job.lessons)):
        note(
            f"{fixed} of {len(job.lessons)} labels keep their order: their prose cannot be mirrored for sure."
        )
    vllm, losses = vllm_use(generation), 0
    with cluster() as resources:
        from sc_ray.runtime.actors import call_the_roll
        from sc_ray.training.workers import WorkerLost

        planned = plan(resources, job.settings, placement, vllm)
        while True:
            try:
                return _attempt(job, planned, resources, generation, placement)
            except WorkerLost:
                # On one machine the cause is mostly memory, which another attempt would lack too.
                if resources.embedded or (losses := losses + 1) > _MOST_LOSSES:
                    raise
            note("A training worker was lost. Going on from the last checkpoint.")
            call_the_roll()
            with cluster() as resources:
                planned = plan_after_loss(resources, job.settings, placement, vllm)


def _attempt(
    job: Job, planned: Plan, resources: Cluster, generation: GenerationSettings, placement: PlacementSettings
) -> dict[str, str]:
    from sc_ray.training.reserving import helpers, reserved
    from sc_ray.training.workers import train_on_ray

    with (
        ExitStack() as bars,
        reserved(planned, resources, job.settings, placement) as (site, hand_over),
        helpers(job, planned, site, generation) as started,
    ):
        hand_over()
        train_on_ray(job, planned, resources.embedded, started, display := _Display(bars, planned))
    return display.skipped


class _Display:
    def __init__(self, bars: ExitStack, planned: Plan) -> None:
        self._bars, self._planned = bars, planned
        self._advance: Callable[[int], None]
        self.skipped: dict[str, str] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self.skipped = event.skipped
            note(f"Running {self._planned}.")
            if self._planned.gpus and event.device == "cpu":
                note("Ray counts GPUs that torch cannot use, so the work is done on CPUs.")
            if event.skipped:
                first = next(iter(event.skipped.values()))
                note(f"{len(event.skipped)} labels cannot be trained on and are left out. The first: {first}")
            if event.done:
                note(f"Resuming after step {event.done}.")
            self._advance = self._bars.enter_context(progress("Training steps", event.steps))
            self._advance(event.done)
            return
        self._advance(1)
        figures = {
            name: value for name, value in event.items() if name.startswith("dev_") and value is not None
        }
        if shown := [f"{name[4:].replace('_', ' ')} {value:.1%}" for name, value in figures.items()]:
            key = "reward" if "reward" in event else "loss"
            note(f"Step {event['step']}: {key} {event[key]:.3f}; dev {', '.join(shown)}.")
