"""The functions behind `judge` and `label`, which put a table of pairs before any kind of judge."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from sc_ray.data.pairs import Pair, pairs_of, read_pairs
from sc_ray.data.study import read_study
from sc_ray.data.tables import encode_records, write_table
from sc_ray.judges.hints import hints_from, with_hints
from sc_ray.judges.hosted.endpoint import is_hosted
from sc_ray.judges.hosted.judge import HostedJudge
from sc_ray.judges.hosted.settings import Usage
from sc_ray.judges.judge import Judge, Sampling, in_orders, judge_table
from sc_ray.judges.labels import Labels, label_table
from sc_ray.recipe.config import Config, load_config
from sc_ray.recipe.outputs import check_out
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location


@dataclass(frozen=True)
class _Work:
    judge: Judge
    table: pd.DataFrame
    pairs: list[Pair]


def judge(
    pairs: Location,
    judge: Location,
    out: Location | None = None,
    split: str | None = None,
    votes: Location | None = None,
    *,
    hints: Location | None = None,
    both_orders: bool = False,
    samples: int | None = None,
    temperature: float | None = None,
    verdicts_only: bool = False,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> pd.DataFrame:
    """The judge's votes on all pairs, or on one split. `votes` places the pairs that have no split.

    With `samples`, that many replies are sampled at `temperature`, and they vote.
    """
    settings = load_config(config, overrides)
    check_out(out, pairs, own_columns=["undecided"])
    work = _prepare(pairs, judge, split, votes, hints, Sampling.of(samples, temperature), settings)
    table = judge_table(work.judge.verdicts_only() if verdicts_only else work.judge, work.pairs, both_orders)
    if out:
        write_table(table, out)
    return table


def label(
    pairs: Location,
    judge: Location,
    out: Location,
    votes: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
    *,
    hints: Location | None = None,
) -> Labels:
    """Label the train split. Rejected rows go to `NAME.rejected.jsonl`, beside `out`.

    Give `votes` when the table has no split column, so that dev and test pairs stay out.
    """
    settings = load_config(config, overrides)
    if storage.suffix(out) != ".jsonl":
        raise UserError(f"{out}: labels are JSON Lines, so the name must end in .jsonl.")
    rejected = storage.absolute(out)[: -len(".jsonl")] + ".rejected.jsonl"
    check_out(out, pairs, own_columns=["dimension_names"])
    check_out(rejected, pairs, own_columns=["reason"])
    work = _prepare(pairs, judge, "train", votes, hints, settings.label.sampling, settings)
    labels = label_table(work.judge, work.table, work.pairs, settings.label, storage.parent(out))
    storage.write(rejected, encode_records(labels.rejected))
    storage.write(out, encode_records(labels.kept))
    return labels


def estimate(
    pairs: Location,
    judge: str,
    split: str | None = None,
    votes: Location | None = None,
    *,
    hints: Location | None = None,
    both_orders: bool = False,
    samples: int | None = None,
    temperature: float | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Usage:
    """The tokens and cost of `judge` with these arguments, less what is stored. Nothing is sent."""
    settings = load_config(config, overrides)
    work = _prepare(pairs, judge, split, votes, hints, Sampling.of(samples, temperature), settings)
    return HostedJudge.require(work.judge).estimate(in_orders(work.pairs, both_orders))


def _prepare(
    pairs: Location,
    judge: Location,
    split: str | None,
    votes: Location | None,
    hints: Location | None,
    sampling: Sampling | None,
    config: Config,
) -> _Work:
    if hints and (is_hosted(hints) or not is_hosted(judge)):
        raise UserError("--hints gives the probabilities of a judge's folder to a gemini: or openai: judge.")
    study = read_study(pairs, votes, config.tables) if split or votes else None
    table = study.pairs if study else read_pairs(pairs, config.tables.pairs)
    if study and split and (table := study.only(split.lower()).pairs).empty:
        has = ", ".join(study.pairs.split.unique())
        hint = "" if votes else " If the table has no split column, give --votes to divide it."
        raise UserError(f"{pairs} has no {split} pairs, only {has}.{hint}")
    rubric = config.rubric_for(study.votes if study and votes else None)
    rater, asked = briefed(judge, pairs_of(table), hints, sampling, config, rubric)
    return _Work(rater, table, asked)


def briefed(
    judge: Location,
    pairs: list[Pair],
    hints: Location | None,
    sampling: Sampling | None,
    config: Config,
    rubric: Rubric,
    bill: Usage | None = None,
) -> tuple[Judge, list[Pair]]:
    """The judge, and the pairs with the hints that it is to see."""
    rater = config.judge(judge, rubric, bill)
    rater = rater.sampled(sampling) if sampling else rater
    if not hints:
        return rater, pairs
    advisor = config.judge(hints)
    if rubric.dimensions and not set(advisor.rubric.names[:-1]) & set(rubric.names):
        raise UserError(f"{hints} judges none of {', '.join(rubric.names[:-1])}. Give --votes or a rubric.")
    return rater, with_hints(pairs, hints_from(advisor, pairs))
