"""A test's answers as tables, its coverage, each rater's agreement, and the result of a rationale study."""

import pandas as pd
from pydantic import BaseModel

from sc_ray.collection.listening.form import SIDES, Kind
from sc_ray.collection.listening.ledger import Design, Ledger, Turn
from sc_ray.collection.listening.tasks import STRATA
from sc_ray.evaluation.audit.statistics import mcnemar
from sc_ray.rubric.rubric import OVERALL

ALL = "all"
NO_DIFFERENCE = "no difference"
TABLE_NAMES = {"scores": "scores.csv", "pairs": "votes.csv", "rationales": "preferences.csv"}
_COLUMNS = ["task", "rater", "question", "answer", "is_swapped", "seconds", "comment", "answered"]


class RaterFigures(BaseModel):
    done: int
    given: int
    seconds: float | None
    """The median for a task."""
    agreement: float | None
    """With the majority of the others, or within one of their mean score."""
    overall_agreement: float | None
    anchor_agreement: float | None
    picks_first: float | None
    """Of the answers that name a side, the share for the side that was shown first."""


class SignTest(BaseModel):
    first: int
    second: int
    no_difference: int
    p: float


class Outcome(BaseModel):
    kind: Kind
    tasks: int
    complete: int
    """Tasks that have all the answers that they should."""
    unanswered: int
    raters: dict[str, RaterFigures]
    judges: list[str] = []
    preferences: dict[str, dict[str, SignTest]] = {}
    """By stratum, then by criterion."""
    repeat_agreement: dict[str, float] = {}
    repeats: int = 0


def sign_test(first: int, second: int, no_difference: int) -> SignTest:
    return SignTest(first=first, second=second, no_difference=no_difference, p=mcnemar(first, second))


def _answers(turns: list[Turn]) -> pd.DataFrame:
    """A row for each answer to a question, the earliest first."""
    rows = [
        (turn.task, turn.rater, *answer, turn.is_swapped, round(turn.seconds, 1), turn.comment, turn.answered)
        for turn in turns
        for answer in (turn.answers or {}).items()
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys([*_COLUMNS[:4], "comment"], str))
    return table.astype({"is_swapped": bool}).sort_values("answered", kind="stable")


def answers_table(ledger: Ledger) -> pd.DataFrame:
    design, rows = ledger.design, _answers(ledger.turns()).sort_values(["task", "rater"], kind="stable")
    rows["comment"] = rows.comment.mask(rows.duplicated(["task", "rater"]), "")
    if design.kind == "scores":
        names = ["item_id", "rater", "dimension", "score"]
    elif design.kind == "pairs":
        names = ["pair_id", "rater", "dimension", "verdict"]
        rows["heard_first"] = rows.is_swapped.map(dict(enumerate(SIDES)).get)
    else:
        names = ["pair_id", "rater", "criterion", "better"]
        rows["answer"] = rows.answer.map(dict(zip(SIDES, design.judges, strict=True))).fillna(rows.answer)
        rows["stratum"] = rows.task.map(lambda task: ledger.tasks[task].stratum)
    return rows.drop(columns=["is_swapped", "answered"]).rename(
        columns=dict(zip(_COLUMNS, names, strict=False))
    )


def outcome_of(ledger: Ledger) -> Outcome:
    design, turns, listed = ledger.design, ledger.turns(), ledger.tokens()
    rows = _answers(turns)
    if design.kind == "rationales":
        rows["answer"] = rows.answer.where(rows.answer.isin(SIDES), NO_DIFFERENCE)
    rows["agrees"] = _is_near_others(rows) if design.kind == "scores" else _is_with_others(rows)
    open_tasks = {turn.task for turn in turns if turn.answers is None}
    counts = rows.groupby("task").rater.nunique().to_dict()
    anchors, given = (
        {task.id for task in design.tasks if task.raters is None},
        pd.Series([t.rater for t in turns]).value_counts(),
    )

    def figures(rater: str) -> RaterFigures:
        own = rows[rows.rater == rater]
        sided = own[own.answer.isin(SIDES)]
        return RaterFigures(
            done=own.task.nunique(),
            given=given.get(rater, 0),
            seconds=own.seconds.median() if len(own) else None,
            agreement=_mean(own.agrees),
            overall_agreement=_mean(own.agrees[own.question == OVERALL]),
            anchor_agreement=_mean(own.agrees[own.task.isin(anchors)]),
            picks_first=_mean((sided.answer == SIDES[0]) != sided.is_swapped),
        )

    outcome = Outcome(
        kind=design.kind,
        tasks=len(design.tasks),
        complete=sum(
            task.id not in open_tasks and counts.get(task.id, 0) >= (task.raters or 1)
            for task in design.tasks
        ),
        unanswered=len(design.tasks) - len(counts),
        raters={rater: figures(rater) for rater in dict.fromkeys([*listed, *rows.rater])},
    )
    return _with_preferences(outcome, design, rows) if design.kind == "rationales" else outcome


def _mean(values: pd.Series) -> float | None:
    return float(values.mean()) if values.notna().any() else None


def _is_with_others(rows: pd.DataFrame) -> pd.Series:
    """1 or 0 where the other raters have a strict majority."""
    own = pd.get_dummies(rows.answer, dtype=int)
    others = own.groupby([rows.task, rows.question]).transform("sum") - own if len(rows) else own
    is_majority = others.mul(2).gt(others.sum(axis="columns"), axis="index")
    return (is_majority * own).sum(axis="columns").where(is_majority.any(axis="columns"))


def _is_near_others(rows: pd.DataFrame) -> pd.Series:
    score = pd.to_numeric(rows.answer.mask(rows.answer == ""))
    cells = score.groupby([rows.task, rows.question])
    gap = (score - (cells.transform("sum") - score) / (cells.transform("count") - 1)).abs()
    return (gap <= 1).astype(float).where(gap.notna())


def _with_preferences(outcome: Outcome, design: Design, rows: pd.DataFrame) -> Outcome:
    """A repeat is not an independent trial, so only a comparison's first answer counts."""
    is_repeat = rows.duplicated(["task", "question"])
    firsts, repeats = rows[~is_repeat], rows[is_repeat]
    strata = firsts.task.map({task.id: task.stratum for task in design.tasks})
    criteria = [question.name for question in next(iter(design.forms.values())).questions]

    def tested(part: pd.DataFrame, criterion: str) -> SignTest:
        counts = part.answer[part.question == criterion].value_counts()
        return sign_test(*(int(counts.get(answer, 0)) for answer in (*SIDES, NO_DIFFERENCE)))

    parts = {ALL: firsts} | {name: firsts[strata == name] for name in STRATA}
    study = {
        "judges": design.judges,
        "preferences": {
            name: {each: tested(part, each) for each in criteria} for name, part in parts.items()
        },
        "repeat_agreement": repeats.groupby("question").agrees.mean().to_dict(),
        "repeats": repeats.task.nunique(),
    }
    return outcome.model_copy(update=study)
