"""The commands that ask a judge."""

from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

import sc_ray
from sc_ray.cli.options import (
    AsJson,
    ConfigFile,
    DryRun,
    Hints,
    Judge,
    MaxCost,
    OutTable,
    Overrides,
    Pairs,
    Split,
    SplitVotes,
    VerdictsOnly,
    with_limit,
)
from sc_ray.runtime.errors import UserError


def label(
    pairs: Pairs,
    /,
    *,
    judge: Judge,
    out: Annotated[str, Parameter(help="The .jsonl file to write.")],
    votes: SplitVotes = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    hints: Hints = None,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
) -> None:
    """Write verdicts and rationales for the train split.

    Example: sc-ray label pairs.csv --judge my-judge --out labels.jsonl
    """
    from sc_ray.cli.printing import print_grid
    from sc_ray.recipe.config import load_config
    from sc_ray.reports.stages import labels_grid

    sets = with_limit(overrides, max_cost)
    if dry_run:
        settings = load_config(config, sets).label
        asked = settings.model_dump(include={"both_orders", "samples"})
        usage = sc_ray.estimate(
            pairs, judge, "train", votes, hints=hints, config=config, overrides=sets, **asked
        )
        print(f"Estimate: {usage}.")
        return
    labels = sc_ray.label(pairs, judge, out, votes, config, sets, hints=hints)
    print_grid(labels_grid(labels.summary))
    if labels.summary.usage:
        print(f"\nUsed: {labels.summary.usage}.")
    if not labels.kept:
        raise UserError("No label was kept. The .rejected.jsonl file beside the labels says why.")


def judge(
    pairs: Pairs,
    /,
    *,
    judge: Judge,
    out: OutTable,
    split: Split = None,
    votes: SplitVotes = None,
    both_orders: Annotated[bool, Parameter(help="Also judge each pair with B first.")] = False,
    samples: Annotated[int | None, Parameter(help="Let this many sampled replies vote.")] = None,
    temperature: Annotated[float | None, Parameter(help="For --samples. By default 0.7.")] = None,
    verdicts_only: VerdictsOnly = False,
    config: ConfigFile = None,
    overrides: Overrides = None,
    hints: Hints = None,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
) -> None:
    """Write a judge's votes on a table of pairs.

    Example: sc-ray judge pairs.csv --judge my-judge --split test --out predictions.csv
    """
    from sc_ray.cli.printing import print_batch

    options: dict[str, Any] = {"hints": hints, "both_orders": both_orders, "samples": samples}
    options |= {"temperature": temperature, "config": config, "overrides": with_limit(overrides, max_cost)}
    if dry_run:
        print(f"Estimate: {sc_ray.estimate(pairs, judge, split, votes, **options)}.")
    else:
        print_batch(
            "Judged",
            sc_ray.judge(pairs, judge, out, split, votes, verdicts_only=verdicts_only, **options),
            out,
        )


def compare(
    a: str,
    b: str,
    /,
    *,
    judge: Judge,
    reference: str | None = None,
    target_reference: str | None = None,
    source_text: str | None = None,
    target_text: str | None = None,
    text_a: str | None = None,
    text_b: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    verdicts_only: VerdictsOnly = False,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Judge one pair of recordings. The options are named as the columns of the pairs table.

    Example: sc-ray compare a.wav b.wav --reference original.wav --judge my-judge
    """
    from sc_ray.cli.printing import print_judgment
    from sc_ray.recipe.config import load_config

    opened = load_config(config, overrides or ()).judge(judge)
    judgment = (opened.verdicts_only() if verdicts_only else opened).compare(
        a,
        b,
        reference,
        target_reference=target_reference,
        source_text=source_text,
        target_text=target_text,
        text_a=text_a,
        text_b=text_b,
        source_language=source_language,
        target_language=target_language,
    )
    if as_json:
        print(judgment.model_dump_json(indent=2, exclude={"error"}))
    else:
        print_judgment(judgment)


def serve(
    judges: Annotated[list[str], Parameter(help="Judges, each as JUDGE or NAME=JUDGE.")],
    /,
    *,
    port: int = 8000,
    host: Annotated[str, Parameter(help="Any address but loopback needs SC_RAY_API_KEY.")] = "127.0.0.1",
    watch: Annotated[bool, Parameter(help="Replace a judge when its folder gets a new one.")] = False,
    verdicts_only: VerdictsOnly = False,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve judges over HTTP, with a page to try them on, until Ctrl-C. The first is the default.

    Example: sc-ray serve runs/demo/judge --port 8000
    """
    from sc_ray.recipe.config import load_config
    from sc_ray.recipe.serving import serve_forever
    from sc_ray.runtime.settings import named

    settings = load_config(config, overrides or ())
    serve_forever(named(judges), (host, port), settings, verdicts_only, watch, partial(print, flush=True))
