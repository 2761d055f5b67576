"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import sys
import threading
from importlib.metadata import version
from typing import Annotated, Any

from cyclopts import App, Parameter

import sc_ray
from sc_ray.runtime.errors import UserError

app = App(
    name="sc-ray",
    help="Turn listeners' votes into a speech judge, see how far to trust it, and serve it.",
    version=lambda: version("sc-ray"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)

Pairs = Annotated[str, Parameter(help="The pairs table.")]
Votes = Annotated[str, Parameter(help="The listeners' votes.")]
SplitVotes = Annotated[str | None, Parameter(help="The listeners' votes, if the pairs have no split column.")]
Judge = Annotated[str, Parameter(help="A judge's folder, gemini:MODEL or openai:MODEL[@URL].")]
Hints = Annotated[
    str | None, Parameter(help="A judge's folder, whose probabilities a hosted judge is shown.")
]
DryRun = Annotated[bool, Parameter(help="Estimate a hosted judge's tokens and cost, and send nothing.")]
MaxCost = Annotated[float | None, Parameter(help="Stop before a hosted judge costs more than this.")]
ConfigFile = Annotated[str | None, Parameter(help="A config file, as for run.")]
Overrides = Annotated[list[str] | None, Parameter(name="--set", help="KEY=VALUE, to change one setting.")]
RunFolder = Annotated[str, Parameter(help="A new folder, or an earlier run to resume.")]
OutTable = Annotated[str, Parameter(help="The table to write: .csv, .tsv, .xlsx, .jsonl or .parquet.")]
VerdictsOnly = Annotated[bool, Parameter(help="A trained judge writes no prose, which is much faster.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]


@app.command
def demo(*, out: RunFolder, overrides: Overrides = None) -> None:
    """Run the whole pipeline on bundled audio and simulated votes.

    Example: sc-ray demo --out runs/demo
    """
    from sc_ray.cli.printing import print_report

    print_report(sc_ray.demo(out, overrides or ()), out)


@app.command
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

    print_report(sc_ray.run(config, pairs, votes, out, labels, only, _with_limit(overrides, max_cost)), out)


@app.command
def check(tables: Annotated[list[str], Parameter(help="Pairs, votes, items and scores tables.")], /) -> None:
    """List every problem in tables and their audio.

    Example: sc-ray check pairs.csv votes.csv
    """
    findings = sc_ray.check(tables)
    print(*findings.notes, *findings.problems, f"Problems: {len(findings.problems)}.", sep="\n")
    sys.exit(1 if findings.problems else 0)


@app.command
def measure(
    pairs: Pairs, /, *, out: OutTable, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Take acoustic measures of both recordings of each pair.

    Example: sc-ray measure pairs.csv --out measures.csv
    """
    from sc_ray.cli.printing import print_batch

    print_batch("Measured", sc_ray.measure(pairs, out, config, overrides or ()), out)


@app.command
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


@app.command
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

    sets = _with_limit(overrides, max_cost)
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


@app.command
def judge(
    pairs: Pairs,
    /,
    *,
    judge: Judge,
    out: OutTable,
    split: Annotated[str | None, Parameter(help="Only train, dev or test.")] = None,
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
    options |= {"temperature": temperature, "config": config, "overrides": _with_limit(overrides, max_cost)}
    if dry_run:
        print(f"Estimate: {sc_ray.estimate(pairs, judge, split, votes, **options)}.")
    else:
        print_batch(
            "Judged",
            sc_ray.judge(pairs, judge, out, split, votes, verdicts_only=verdicts_only, **options),
            out,
        )


def _opened(judge: str, verdicts_only: bool, config: str | None, overrides: list[str] | None) -> Any:
    from sc_ray.recipe.config import load_config

    opened = load_config(config, overrides or ()).judge(judge)
    return opened.verdicts_only() if verdicts_only else opened


def _with_limit(overrides: list[str] | None, max_cost: float | None) -> list[str]:
    return [*(overrides or ()), *[f"hosted.max_cost={max_cost}"] * (max_cost is not None)]


@app.command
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

    judgment = _opened(judge, verdicts_only, config, overrides).compare(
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


@app.command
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


@app.command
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


@app.command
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


@app.command
def degrade(
    items: Annotated[str, Parameter(help="The items table.")],
    /,
    *,
    out: Annotated[str, Parameter(help="The folder for the copies.")],
    agent_channel: Annotated[
        str | None, Parameter(help="left or right, to damage only that channel.")
    ] = None,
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


@app.command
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


@app.command
def serve(
    judges: Annotated[list[str], Parameter(help="Judges, each as JUDGE or NAME=JUDGE.")],
    /,
    *,
    port: int = 8000,
    verdicts_only: VerdictsOnly = False,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve judges over HTTP on this machine, until Ctrl-C. The first is the default.

    Example: sc-ray serve runs/demo/judge --port 8000
    """
    named = {}
    for argument in judges:
        name, _, folder = argument.partition("=")
        if not folder or "/" in name:
            name, folder = "", argument
        opened = _opened(folder, verdicts_only, config, overrides)
        if (name := name or opened.name) in named:
            raise UserError(f"Two judges are named {name!r}. Give each a name, as in new={folder}.")
        named[name] = opened
    with sc_ray.serve(named, port) as url:
        print(f"Serving {', '.join(named)} at {url}/v1/compare", flush=True)
        threading.Event().wait()
