"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, Group, Parameter

from sc_ray.cli import assessing, collecting, judging, making, scoring

app = App(
    name="sc-ray",
    help="Turn listeners' votes into a speech judge, see how far to trust it, and serve it.",
    version=lambda: version("sc-ray"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)

_STEPS: dict[str, tuple[Callable[..., None], ...]] = {
    "Run the whole recipe": (making.demo, making.run, making.fetch),
    "Collect votes": (
        collecting.synthesize,
        collecting.pairs,
        collecting.annotate,
        collecting.import_results,
    ),
    "Make a judge, step by step": (
        making.check,
        making.measure,
        making.calibrate,
        judging.label,
        making.export,
    ),
    "Use a judge": (judging.compare, judging.judge, scoring.score, scoring.monitor, judging.serve),
    "See how far to trust it": (assessing.evaluate, assessing.rank, assessing.audit, assessing.degrade),
}
for title, commands in _STEPS.items():
    group = Group.create_ordered(title)
    for place, command in enumerate(commands):
        app.command(command, name=command.__name__.removesuffix("_results"), group=group, sort_key=place)
