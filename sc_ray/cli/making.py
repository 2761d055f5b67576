"""The commands that make a judge."""

import sys
from typing import Annotated

from cyclopts import Parameter

import sc_ray
from sc_ray.cli.options import (
    AgentChannel,
    ConfigFile,
    MaxCost,
    OutTable,
    Overrides,
    Pairs,
    RunFolder,
    Votes,
    with_limit,
)
from sc_ray.runtime.errors import UserError

_PAIRS_OR_ITEMS = "The pairs table, the items table, or a folder of audio."


def demo(*, out: RunFolder, overrides: Overrides = None) -> None:
    """Run the whole pipeline on bundled audio and simulated votes.

    Example: sc-ray demo --out runs/demo
    """
    from sc_ray.cli.printing import print_report

    print_report(sc_ray.demo(out, overrides or ()), out)


def run(
    config: Annotated[
        str, Parameter(help="A config file, or a shipped one: calibrated, small, 7b and more.")
    ],
    /,
    *,
    pairs: Pairs,
    votes: Votes,
    out: RunFolder,
    labels: Annotated[
        list[str] | None, Parameter(help="Train on these labels instead of making them.")
    ] = None,
    only: Annotated[str | None, Parameter(help="Run just this stage.")] = None,
    dry_run: Annotated[
        bool, Parameter(help="Print the stages, placements and GPU memory, and do nothing.")
    ] = False,
    max_cost: MaxCost = None,
    overrides: Overrides = None,
) -> None:
    """Run the stages of a config. A rerun does only what has changed.

    Example: sc-ray run calibrated --pairs pairs.csv --votes votes.csv --out runs/first
    """
    from sc_ray.cli.printing import print_preview, print_report

    if dry_run:
        print_preview(sc_ray.preview(config, pairs, votes, labels, overrides or ()))
    else:
        print_report(
            sc_ray.run(config, pairs, votes, out, labels, only, with_limit(overrides, max_cost)), out
        )


def fetch(config: ConfigFile = None, /, *, overrides: Overrides = None) -> None:
    """Download every model that a config's run loads, for machines with no internet.

    Example: sc-ray fetch 7b
    """
    print(f"In the caches: {', '.join(sc_ray.fetch(config, overrides or ()))}.")


def check(tables: Annotated[list[str], Parameter(help="Pairs, votes, items and scores tables.")], /) -> None:
    """List every problem in tables and their audio.

    Example: sc-ray check pairs.csv votes.csv
    """
    findings = sc_ray.check(tables)
    print(*findings.notes, *findings.problems, f"Problems: {len(findings.problems)}.", sep="\n")
    sys.exit(1 if findings.problems else 0)


def measure(
    table: Annotated[str, Parameter(help=_PAIRS_OR_ITEMS)],
    /,
    *,
    out: OutTable,
    agent_channel: AgentChannel = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Take acoustic measures of both recordings of each pair, or of single recordings and calls.

    Example: sc-ray measure pairs.csv --out measures.csv
    """
    from sc_ray.cli.printing import print_batch

    measured = sc_ray.measure(table, out, config, overrides or (), agent_channel=agent_channel)
    print_batch("Measured", measured, out)


def calibrate(
    table: Annotated[str, Parameter(help=_PAIRS_OR_ITEMS)],
    /,
    *,
    out: Annotated[str, Parameter(help="The folder for the judge.")],
    votes: Annotated[str | None, Parameter(help="The listeners' votes on pairs.")] = None,
    scores: Annotated[str | None, Parameter(help="The listeners' scores of items.")] = None,
    agent_channel: AgentChannel = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Fit a judge to the votes or the scores of the dev split.

    Example: sc-ray calibrate pairs.csv --votes votes.csv --out my-judge
    """
    from sc_ray.cli.printing import print_grid
    from sc_ray.reports.stages import calibration_grids, scale_grid

    if scores and not votes:
        fitted = sc_ray.calibrate_scores(
            table, scores, out, agent_channel=agent_channel, config=config, overrides=overrides or ()
        )
        grids, notes = [scale_grid(fitted)], fitted.notes
    elif votes and not (scores or agent_channel):
        calibration = sc_ray.calibrate(table, votes, out, config, overrides or ())
        grids, notes = calibration_grids(calibration), calibration.notes
    else:
        raise UserError("Give pairs with --votes, or items with --scores and any --agent-channel.")
    for grid in grids:
        print_grid(grid)
    print("", *notes, f"Judge: {out}", sep="\n")


def export(
    judge: Annotated[str, Parameter(help="A trained judge's folder.")],
    /,
    *,
    out: Annotated[str, Parameter(help="A new folder.")],
    adapter: Annotated[bool, Parameter(help="Write a PEFT adapter instead of merged weights.")] = False,
) -> None:
    """Write a trained judge's weights for stock transformers and vLLM.

    Example: sc-ray export runs/first/sft/judge --out merged
    """
    sc_ray.export(judge, out, adapter)
    print(f"{'Adapter' if adapter else 'Merged weights'}: {out}")
