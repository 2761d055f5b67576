"""Labeling is judging, then a filter, then the training format of the paper's authors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import pandas as pd
from pydantic import BaseModel, Field

from sc_ray.data import speechcritic
from sc_ray.data.pairs import AUDIO_COLUMNS, Pair, hash_clips, pairs_of, read_pairs, relative_to
from sc_ray.data.study import Study
from sc_ray.data.tables import Record, TableError, read_records
from sc_ray.judges.hints import cites_hints
from sc_ray.judges.hosted.judge import HostedJudge
from sc_ray.judges.hosted.settings import Usage
from sc_ray.judges.judge import Judge, Judgment, Sampling, judge_orders
from sc_ray.rubric.reply import Reply, ReplyError, parse_reply, write_reply
from sc_ray.rubric.rubric import OVERALL, Dimension, Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.settings import Settings

_TRANSCRIPTS = {"source_text": "source", "target_text": "target", "text_a": "text_a", "text_b": "text_b"}


class LabelSettings(Settings):
    min_confidence: float = Field(0.6, ge=0, le=1)
    """A label is kept if the judge gives its Overall verdict at least this probability."""
    both_orders: bool = False
    """Also ask with B first, and keep a label only if Overall is the same."""
    samples: int | None = Field(None, ge=2, le=100)
    """Let this many sampled replies vote."""
    judge: str | None = None
    """In a run: a hosted labeler in place of the calibrated judge."""
    hints: bool = True
    """In a run: whether that labeler gets the calibrated judge's hints."""

    @property
    def sampling(self) -> Sampling | None:
        return Sampling.of(self.samples, None)


class LabelSummary(BaseModel):
    kept: int
    rejected: dict[str, int]
    """By reason."""
    balance: dict[str, dict[str, int]]
    """How often each verdict was kept, by dimension."""
    usage: Usage | None = None
    """Of a hosted judge."""


@dataclass(frozen=True)
class Labels:
    kept: list[Record]
    rejected: list[Record]
    summary: LabelSummary


@dataclass(frozen=True)
class Example:
    pair: Pair
    reply: Reply


def label_table(
    judge: Judge, table: pd.DataFrame, pairs: Sequence[Pair], settings: LabelSettings, folder: str
) -> Labels:
    """Label the table, whose `pairs` may have hints. Audio paths are written for a file in `folder`."""
    kept, rejected = [], []
    balance: dict[str, Counter[str]] = {name: Counter() for name in judge.rubric.names}
    rows = relative_to(table, folder).fillna("").to_dict("records")
    orders = judge_orders(judge, pairs, settings.both_orders)
    for row, pair, judgment, *swapped in zip(rows, pairs, *orders, strict=True):
        if reason := _objection(pair, [judgment, *swapped], settings):
            shown = next((item for item in swapped if item.error), judgment)
            rejected.append({"pair_id": row["pair_id"], "reason": reason, **shown.model_dump()})
            continue
        kept.append(_record(row, judge.rubric, judgment))
        for name, verdict in judgment.verdicts.items():
            balance[name][verdict.verdict] += 1
    reasons = Counter(record["reason"] for record in rejected)
    summary = LabelSummary(kept=len(kept), rejected=reasons, balance={k: dict(v) for k, v in balance.items()})
    summary.usage = judge.bill.model_copy() if isinstance(judge, HostedJudge) else None
    return Labels(kept, rejected, summary)


def read_labels(path: storage.Location, rubric: Rubric) -> list[Example]:
    """Training examples for this rubric. The file may have more dimensions than the rubric, not fewer."""
    if storage.suffix(path) != ".jsonl":
        raise UserError(f"{path}: labels are JSON Lines, as `sc-ray label` writes them.")
    examples, problems = [], []
    table, records = read_pairs(path), dict(read_records(path))
    for number, pair in zip(table.index, pairs_of(table), strict=True):
        try:
            examples.append(Example(pair, _reply(records[number], rubric)))
        except ReplyError as error:
            problems.append(f"{path}, row {number}: {error} Correct or remove the row.")
        except (AttributeError, TypeError, ValueError):
            problems.append(
                f"{path}, row {number}: labels or dimension_names is not as `sc-ray label` writes it."
            )
    if problems:
        raise TableError(problems)
    return examples


def without_held_out(examples: list[Example], study: Study) -> list[Example]:
    """Leave out what would teach a judge its own exam: dev and test pairs, and any test candidate."""
    dev, test = pairs_of(study.only("dev").pairs), pairs_of(study.only("test").pairs)
    hash_clips([*dev, *test, *(example.pair for example in examples)])
    dev_pairs = {pair.candidates() for pair in dev}
    test_clips = {clip for pair in test for clip in pair.candidates()}
    return [
        example
        for example in examples
        if example.pair.candidates() not in dev_pairs and not example.pair.candidates() & test_clips
    ]


def _objection(pair: Pair, orders: list[Judgment], settings: LabelSettings) -> str:
    if any(judgment.error for judgment in orders):
        return "error"
    overall = [judgment.verdicts[OVERALL] for judgment in orders]
    is_split = settings.samples and any(item.undecided for item in orders[0].verdicts.values())
    if is_split or any(item.undecided for item in overall):
        return "undecided"
    if len({item.verdict for item in overall}) > 1:
        return "orders disagree"
    if fmean(item.p_a if item.verdict == "A" else item.p_b for item in overall) < settings.min_confidence:
        return "low confidence"
    return "cites hints" if pair.hints is not None and cites_hints(orders[0]) else ""


def _record(row: Record, rubric: Rubric, judgment: Judgment) -> Record:
    verdicts = {name: item.verdict for name, item in judgment.verdicts.items()}
    reply = Reply(
        judgment.summary, {name: item.rationale for name, item in judgment.verdicts.items()}, verdicts
    )
    return {
        **{column: cell for column, cell in row.items() if column not in (*AUDIO_COLUMNS, *_TRANSCRIPTS)},
        "audios": {column: row[column] for column in AUDIO_COLUMNS if row.get(column)},
        "transcripts": {key: row[column] for column, key in _TRANSCRIPTS.items() if row.get(column)},
        "dimension_names": {code: item.name for code, item in rubric.codes.items()},
        "labels": {
            OVERALL: verdicts[OVERALL].lower(),
            "dims": {code: verdicts[item.name].lower() for code, item in rubric.codes.items()},
        },
        "rationale": write_reply(rubric, reply),
    }


def _reply(record: Record, rubric: Rubric) -> Reply:
    names = list(speechcritic.dimension_names(record).values())
    written_for = Rubric(dimensions=tuple(Dimension(name=name, title=name, question=name) for name in names))
    if missing := [name for name in rubric.names if name not in written_for.names]:
        raise ReplyError(f"It labels {', '.join(written_for.names)}, but the rubric also has {missing[0]}.")
    reply = parse_reply(written_for, str(record.get("rationale") or ""))
    for vote in speechcritic.vote_rows({"labels": {}, **record}):
        stated = reply.verdicts.get(vote["dimension"], "nothing")
        if stated.lower() != str(vote["verdict"]).lower():
            raise ReplyError(
                f"Its label for {vote['dimension']} is {vote['verdict']}; its reply says {stated}."
            )
    return reply
