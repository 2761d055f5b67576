"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from importlib.metadata import version

from cyclopts import App, Parameter

from sc_ray.cli import assessing, collecting, judging, making, scoring

app = App(
    name="sc-ray",
    help="Turn listeners' votes into a speech judge, see how far to trust it, and serve it.",
    version=lambda: version("sc-ray"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)

for command in (
    making.demo,
    making.run,
    making.fetch,
    collecting.synthesize,
    collecting.pairs,
    collecting.annotate,
    making.check,
    making.measure,
    making.calibrate,
    making.export,
    judging.label,
    judging.judge,
    judging.compare,
    scoring.score,
    scoring.monitor,
    judging.serve,
    assessing.evaluate,
    assessing.rank,
    assessing.audit,
    assessing.degrade,
):
    app.command(command)
app.command(collecting.import_results, name="import")
