"""The commands that score calls and watch an agent's versions."""

import sys
from typing import Annotated, Any

from cyclopts import Parameter

import sc_ray
from sc_ray.cli.options import (
    AgentChannel,
    AsJson,
    ConfigFile,
    DryRun,
    Items,
    Judge,
    MaxCost,
    OutTable,
    Overrides,
    Split,
    with_limit,
)


def score(
    items: Items,
    /,
    *,
    judge: Judge,
    out: OutTable,
    agent_channel: AgentChannel = None,
    split: Split = None,
    runs: Annotated[int, Parameter(help="Ask this many times, for test-retest agreement.")] = 1,
    config: ConfigFile = None,
    overrides: Overrides = None,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
) -> None:
    """Write a judge's scores for calls or clips, and flag clipping, dead air and truncation.

    Example: sc-ray score calls/ --agent-channel right --judge gemini:MODEL --out scores.csv
    """
    from sc_ray.cli.printing import print_batch

    options: dict[str, Any] = {"agent_channel": agent_channel, "runs": runs, "config": config}
    options["overrides"] = with_limit(overrides, max_cost)
    if dry_run:
        print(f"Estimate: {sc_ray.estimate_scoring(items, judge, split, **options)}.")
    else:
        print_batch("Scored", sc_ray.score(items, judge, out, split, **options), out)


def monitor(
    scores: Annotated[list[str], Parameter(help="A judge's scores.")],
    /,
    *,
    items: Items,
    out: Annotated[str, Parameter(help="The folder for the report and the spot checks.")],
    baseline: Annotated[str | None, Parameter(help="The version to compare with.")] = None,
    candidate: Annotated[str | None, Parameter(help="The version to test. By default, all others.")] = None,
    by: Annotated[str, Parameter(help="The column of the items that names the version.")] = "system",
    rater: Annotated[str | None, Parameter(help="The judge, if the scores have several.")] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Compare an agent's versions by their scores, and pick calls for people to hear.

    The exit status is 3 for a regression, and 4 if there are too few calls to tell.

    Example: sc-ray monitor scores.csv --items calls/ --baseline v1 --out week-12
    """
    result = sc_ray.monitor(
        scores,
        items,
        out,
        baseline=baseline,
        candidate=candidate,
        by=by,
        rater=rater,
        config=config,
        overrides=overrides or (),
    )
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        from sc_ray.cli.printing import print_monitoring

        print_monitoring(result, out)
    sys.exit({"regression": 3, "undecided": 4}.get(result.outcome, 0))
