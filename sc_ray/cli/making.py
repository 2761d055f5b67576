"""The commands that make a judge."""

import sys
from typing import Annotated

from cyclopts import Parameter

import sc_ray
from sc_ray.cli.options import (
    ConfigFile,
    MaxCost,
    OutTable,
    Overrides,
    Pairs,
    RunFolder,
    Votes,
    with_limit,
)


def demo(*, out: RunFolder, overrides: Overrides = None) -> None:
    """Run the whole pipeline on bundled audio and simulated votes.

    Example: sc-ray demo --out runs/demo
    """
    from sc_ray.cli.printing import print_report

    print_report(sc_ray.demo(out, overrides or ()), out)


def run(
    config: Annotated[str, Parameter(help="The config file.")],
    /,
    *,
    pairs: Pairs,
    votes: Votes,
    out: RunFolder,
    labels: Annotated[
        list[str] | None, Parameter(help="Train on these labels instead of making them.")
    ] = None,
    only: Annotated[str | None, Parameter(help="Run just this stage.")] = None,
    max_cost: MaxCost = None,
    overrides: Overrides = None,
) -> None:
    """Run the stages of a config. A rerun does only what has changed.

    Example: sc-ray run configs/small.yaml --pairs pairs.csv --votes votes.csv --out runs/first
    """
    from sc_ray.cli.printing import print_report

    print_report(sc_ray.run(config, pairs, votes, out, labels, only, with_limit(overrides, max_cost)), out)


def check(tables: Annotated[list[str], Parameter(help="Pairs, votes, items and scores tables.")], /) -> None:
    """List every problem in tables and their audio.

    Example: sc-ray check pairs.csv votes.csv
    """
    findings = sc_ray.check(tables)
    print(*findings.notes, *findings.problems, f"Problems: {len(findings.problems)}.", sep="\n")
    sys.exit(1 if findings.problems else 0)


def measure(
    pairs: Pairs, /, *, out: OutTable, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Take acoustic measures of both recordings of each pair.

    Example: sc-ray measure pairs.csv --out measures.csv
    """
    from sc_ray.cli.printing import print_batch

    print_batch("Measured", sc_ray.measure(pairs, out, config, overrides or ()), out)


def calibrate(
    pairs: Pairs,
    /,
    *,
    votes: Votes,
    out: Annotated[str, Parameter(help="The folder for the judge.")],
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Fit a judge to the votes of the dev split.

    Example: sc-ray calibrate pairs.csv --votes votes.csv --out my-judge
    """
    from sc_ray.cli.printing import print_grid
    from sc_ray.reports.stages import calibration_grids

    calibration = sc_ray.calibrate(pairs, votes, out, config, overrides or ())
    for grid in calibration_grids(calibration):
        print_grid(grid)
    print("", *calibration.notes, f"Judge: {out}", sep="\n")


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
