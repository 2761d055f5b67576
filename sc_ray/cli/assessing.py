"""The commands that assess judges and speech systems."""

import sys
from typing import Annotated

from cyclopts import Parameter

import sc_ray
from sc_ray.cli.options import (
    AgentChannel,
    AsJson,
    ConfigFile,
    Items,
    Overrides,
    Votes,
)


def evaluate(
    predictions: Annotated[list[str], Parameter(help="A judge's votes. Several files are seeds.")],
    /,
    *,
    votes: Votes,
    pairs: Annotated[str | None, Parameter(help="The pairs table, for its splits and groups.")] = None,
    against: Annotated[list[str] | None, Parameter(help="Another judge's votes, to compare with.")] = None,
    swapped: Annotated[list[str] | None, Parameter(help="The judge's votes with B presented first.")] = None,
    by: Annotated[list[str] | None, Parameter(help="A column of the pairs, to slice by.")] = None,
    probe_audio: Annotated[
        bool, Parameter(help="Open the clips, to test for shortcuts and cited times.")
    ] = False,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Score a judge's votes against the listeners'.

    Example: sc-ray evaluate predictions.csv --votes votes.csv --pairs pairs.csv
    """
    result = sc_ray.evaluate(
        predictions,
        votes,
        pairs,
        against,
        swapped=swapped or (),
        by=by or (),
        probe_audio=probe_audio,
        config=config,
        overrides=overrides or (),
    )
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        from sc_ray.cli.printing import print_evaluation

        print_evaluation(result)


def rank(
    votes: Annotated[str, Parameter(help="People's votes, or a judge's.")],
    /,
    *,
    pairs: Annotated[str, Parameter(help="The pairs table, with system_a and system_b.")],
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Rank speech systems on each dimension, with intervals.

    Example: sc-ray rank votes.csv --pairs pairs.csv
    """
    ranking = sc_ray.rank(votes, pairs, config, overrides or ())
    if as_json:
        print(ranking.model_dump_json(indent=2))
    else:
        from sc_ray.cli.printing import print_ranking

        print_ranking(ranking)


def audit(
    scores: Annotated[list[str], Parameter(help="The people's scores and the judge's.")],
    /,
    *,
    rater: Annotated[str, Parameter(help="The judge's name in the scores.")],
    items: Annotated[str | None, Parameter(help="The items table, for its defects and strata.")] = None,
    against: Annotated[
        str | None, Parameter(help="The judge before a swap: its name, or a file of its scores.")
    ] = None,
    by: Annotated[list[str] | None, Parameter(help="A column of the items, to audit each stratum.")] = None,
    out: Annotated[str | None, Parameter(help="An .html file for the report.")] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Decide on each dimension whether a judge can replace a rater.

    With --against, the exit status is 3 if the swap fails and 4 if it is undecided.

    Example: sc-ray audit people.csv judge.csv --rater my-judge --out audit.html
    """
    result = sc_ray.audit(
        scores, rater, items, against=against, by=by or (), out=out, config=config, overrides=overrides or ()
    )
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        from sc_ray.cli.printing import print_audit

        print_audit(result, out)
    sys.exit({"fail": 3, "undecided": 4}.get(result.swap_outcome or "", 0))


def degrade(
    items: Items,
    /,
    *,
    out: Annotated[str, Parameter(help="The folder for the copies.")],
    agent_channel: AgentChannel = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Copy recordings with known defects, to see whether a judge notices them.

    Example: sc-ray degrade calls.csv --agent-channel right --out degraded
    """
    result = sc_ray.degrade(items, out, agent_channel, config, overrides or ())
    print(f"Made {len(result.copies)} copies: {out}/items.csv")
    if len(result.skipped):
        print(f"{len(result.skipped)} more are in skipped.csv. The first: {result.skipped.error.iloc[0]}")
    sys.exit(0 if len(result.copies) else 1)
