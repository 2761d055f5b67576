"""The commands that lead from recordings and past tests to pairs and votes."""

import sys
import time
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import sc_ray
from sc_ray.cli.options import AgentChannel, AsJson, ConfigFile, OutTable, Overrides
from sc_ray.runtime.errors import UserError

_EXPORT_SECONDS = 2

Reference = Annotated[str | None, Parameter(help="A folder of references, named as the lines.")]
Lines = Annotated[str | None, Parameter(help="A table of each line's text, speaker and language.")]


def pairs(
    folders: Annotated[
        list[str], Parameter(help="Each system's FOLDER or NAME=FOLDER, or what synthesize made.")
    ],
    /,
    *,
    out: OutTable,
    reference: Reference = None,
    lines: Lines = None,
    natural: Annotated[
        str | None, Parameter(help="A folder of people saying the lines, for controls.")
    ] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Make a pairs table from files that have the same name in several folders.

    Example: sc-ray pairs old/ new/ --reference originals/ --lines lines.csv --out pairs.csv
    """
    from sc_ray.cli.printing import print_grid
    from sc_ray.reports.balance import balance_grids

    made = sc_ray.pairs(
        folders,
        out,
        reference=reference,
        lines=lines,
        natural=natural,
        config=config,
        overrides=overrides or (),
    )
    _list("files are in no pair", made.unmatched)
    for grid in balance_grids(made.pairs):
        print_grid(grid)
    print("", *made.notes, f"Made {len(made.pairs)} pairs: {out}", sep="\n")


def synthesize(
    lines: Annotated[str, Parameter(help="The table of lines.")],
    /,
    *,
    system: Annotated[list[str], Parameter(help="A speech system, as [NAME=]module:function.")],
    out: Annotated[str, Parameter(help="A new folder, or an earlier one to resume.")],
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Draw several takes of each line from each speech system.

    Example: sc-ray synthesize lines.csv --system old=voices:old --system new=voices:new --out takes
    """
    made = sc_ray.synthesize(lines, system, out, config, overrides or ())
    print(f"{len(made.takes)} takes, {made.new} of them new: {out}/takes.csv")
    if len(made.failed):
        print(f"{len(made.failed)} failed, and are in failed.csv. The first: {made.failed.error.iloc[0]}")
    sys.exit(0 if len(made.takes) else 1)


def import_results(
    results: Annotated[
        list[str], Parameter(help="An export of webMUSHRA, P.808 or Label Studio, or a table.")
    ],
    /,
    *,
    audio: Annotated[list[str], Parameter(help="A folder that holds the clips, at any depth.")],
    out: Annotated[str, Parameter(help="The folder for pairs.csv and votes.csv.")],
    setup: Annotated[list[str] | None, Parameter(help="webMUSHRA's YAML, or P.808's table of clips.")] = None,
    reference: Reference = None,
    lines: Lines = None,
    cmos_favours: Annotated[Literal["a", "b"] | None, Parameter(help="The side of a positive CMOS.")] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Turn a past listening test into pairs and votes.

    Example: sc-ray import mushra.csv --setup test.yaml --audio clips/ --out past
    """
    sets = [*(overrides or ()), *[f"imports.cmos_favours={cmos_favours}"] * bool(cmos_favours)]
    made = sc_ray.import_results(
        results,
        audio,
        out,
        setup=setup or (),
        reference=reference,
        lines=lines,
        config=config,
        overrides=sets,
    )
    print(*made.notes, sep="\n")
    for row in made.screened.itertuples():
        print(f"Screened out: {row.rater}, who missed the hidden reference in {row.misses} of {row.trials}.")
    _list("clips have no file", made.unmatched)
    counts = (
        f"{len(made.pairs)} pairs and {len(made.votes)} votes on {', '.join(made.votes.dimension.unique())}"
    )
    print(f"{counts}: {out}/pairs.csv, {out}/votes.csv")


def annotate(
    table: Annotated[
        str | None, Parameter(help="Pairs to compare, or items to score. Not needed to resume.")
    ] = None,
    /,
    *,
    out: Annotated[str, Parameter(help="The test's folder.")],
    raters: Annotated[str | None, Parameter(help="How many, or their names with commas between.")] = None,
    rationales: Annotated[
        tuple[str, str] | None, Parameter(help="Two judges' predictions, to compare their prose.")
    ] = None,
    votes: Annotated[str | None, Parameter(help="The listeners' votes, for --rationales.")] = None,
    agent_channel: AgentChannel = None,
    port: int = 8000,
    host: Annotated[str, Parameter(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    url: Annotated[str | None, Parameter(help="Where raters reach this server, for their links.")] = None,
    report: Annotated[bool, Parameter(help="Print coverage and results, and do not serve.")] = False,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run a blind listening test in the browser, until Ctrl-C. The same command resumes it.

    Example: sc-ray annotate pairs.csv --raters 6 --out test
    """
    from sc_ray.cli.printing import print_grid
    from sc_ray.collection.listening.overview import overview_grids, overview_lines

    options: dict[str, Any] = {"rationales": rationales or (), "votes": votes, "agent_channel": agent_channel}
    with sc_ray.annotate(table, out, raters, config=config, overrides=overrides or (), **options) as test:
        if as_json:
            print(test.outcome().model_dump_json(indent=2))
        elif report:
            for grid in overview_grids(outcome := test.outcome()):
                print_grid(grid)
            print("", *overview_lines(outcome), *test.export(), sep="\n")
        else:
            with test.serve(port, host, url) as (organiser, links):
                print(
                    *(f"{name}: {link}" for name, link in links.items()), f"Organiser: {organiser}", sep="\n"
                )
                print(f"Give each rater their own link. The answers go to {test.export()[0]}", flush=True)
                _keep_exporting(test)


def _keep_exporting(test: Any) -> None:
    """Raters are not stopped by a table that cannot be written."""
    complaint = ""
    while True:
        time.sleep(_EXPORT_SECONDS)
        try:
            test.export()
        except UserError as error:
            if complaint != (complaint := str(error)):
                print(f"sc-ray: {error} The answers are still being saved.", file=sys.stderr)


def _list(what: str, table: Any) -> None:
    if len(table):
        print(
            f"{len(table)} {what}:",
            *(f"  {name}: {reason}" for name, reason in table.to_numpy()),
            sep="\n",
        )
