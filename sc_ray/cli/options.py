"""The options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Pairs = Annotated[str, Parameter(help="The pairs table.")]
Items = Annotated[str, Parameter(help="The items table, or a folder of audio.")]
Votes = Annotated[str, Parameter(help="The listeners' votes.")]
SplitVotes = Annotated[str | None, Parameter(help="The listeners' votes, if the pairs have no split column.")]
Judge = Annotated[
    str, Parameter(help="A judge's folder, a server's URL, gemini:MODEL or openai:MODEL[@URL].")
]
Hints = Annotated[
    str | None, Parameter(help="A judge's folder, whose probabilities a hosted judge is shown.")
]
DryRun = Annotated[bool, Parameter(help="Estimate a hosted judge's tokens and cost, and send nothing.")]
MaxCost = Annotated[float | None, Parameter(help="Stop before a hosted judge costs more than this.")]
Split = Annotated[str | None, Parameter(help="Only train, dev or test.")]
AgentChannel = Annotated[
    str | None, Parameter(help="left or right: the agent's channel in stereo calls. Or mixed, for neither.")
]
ConfigFile = Annotated[str | None, Parameter(help="A config, as for run.")]
Overrides = Annotated[list[str] | None, Parameter(name="--set", help="KEY=VALUE, to change one setting.")]
RunFolder = Annotated[str, Parameter(help="A new folder, or an earlier run to resume.")]
OutTable = Annotated[str, Parameter(help="The table to write: .csv, .tsv, .xlsx, .jsonl or .parquet.")]
VerdictsOnly = Annotated[bool, Parameter(help="A trained judge writes no prose, which is much faster.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]


def with_limit(overrides: list[str] | None, max_cost: float | None) -> list[str]:
    return [*(overrides or ()), *[f"hosted.max_cost={max_cost}"] * (max_cost is not None)]
