"""The questions of a listening test, in each of the raters' languages."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from sc_ray.rubric.rubric import OVERALL, Rubric, dimension_name
from sc_ray.rubric.scales import RATERS, ScaledRubric
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.settings import Settings, read_values, validated
from sc_ray.runtime.storage import Location

Kind = Literal["pairs", "scores", "rationales"]
SIDES = ("A", "B")
"""The answers that name the first and the second of what a rater is shown."""
_MOST_STEPS = 11


class Option(BaseModel):
    value: str
    label: str
    key: str


class Question(BaseModel):
    name: str
    title: str
    question: str
    options: list[Option]


class Form(BaseModel):
    instructions: str
    words: dict[str, str]
    questions: list[Question]

    @property
    def allowed(self) -> dict[str, set[str]]:
        return {question.name: {option.value for option in question.options} for question in self.questions}


class _Wording(Settings):
    title: str = ""
    question: str = ""
    lowest: str = ""
    highest: str = ""
    not_applicable: str = ""


class _Asking(Settings):
    instructions: str = ""
    dimensions: dict[str, _Wording] = {}


class _Translation(_Asking):
    words: dict[str, str] = {}
    rationales: _Asking = _Asking()
    """For a study of rationales, whose Overall is another question."""


class _Translations(Settings):
    raters: dict[str, _Translation] = {}


@cache
def _ours() -> dict[str, Any]:
    return read_values(Path(__file__).with_name("wording.yaml"))


def forms_for(kind: Kind, rubric: Rubric | ScaledRubric, path: Location | None) -> dict[str, Form]:
    """By language: those of the rubric file at `path`, in its order, or else English."""
    # YAML reads Norwegian's code as false.
    given = read_values(path).get(RATERS, {}) if path else {}
    given = (
        {"no" if code is False else code: each for code, each in given.items()}
        if isinstance(given, dict)
        else given
    )
    translations = validated(_Translations, {RATERS: given}, str(path)).raters or {"en": _Translation()}
    own = [item.model_dump() for item in rubric.dimensions]
    asked = {
        "pairs": [{"name": OVERALL, **_ours()[OVERALL]}, *own],
        "scores": own,
        "rationales": _ours()["criteria"],
    }
    names = {item["name"] for item in asked[kind]}
    forms = {}
    for language, translation in translations.items():
        asking = translation.rationales if kind == "rationales" else translation
        wordings = {dimension_name(name): each for name, each in asking.dimensions.items()}
        for known, keys in ((_ours()["words"], translation.words), (names, wordings)):
            if unknown := set(keys) - set(known):
                raise UserError(
                    f"{path}: raters.{language} has {min(unknown)!r}. Use {', '.join(sorted(known))}."
                )
        words, questions = _ours()["words"] | translation.words, []
        for item in asked[kind]:
            item = item | wordings.get(item["name"], _Wording()).model_dump(exclude_defaults=True)
            options = (
                _steps(item, rubric, words) if isinstance(rubric, ScaledRubric) else _sides(kind, item, words)
            )
            questions.append(Question(**item, options=options))
        instructions = asking.instructions or _ours()["instructions"][kind]
        forms[language] = Form(instructions=instructions, words=words, questions=questions)
    return forms


def _sides(kind: Kind, item: dict[str, Any], words: dict[str, str]) -> list[Option]:
    """A is always on 1 and B on 3, whether or not there is a Tie between them."""
    if kind == "pairs":
        rows = [("A", "A", "1"), *[("Tie", words["tie"], "2")] * (item["name"] != OVERALL), ("B", "B", "3")]
    else:
        rows = [(side, f"{words['explanation']} {key}", key) for side, key in zip(SIDES, "12", strict=True)]
        rows += [(name, words[name], key) for name, key in (("both_good", "3"), ("both_poor", "4"))]
    return [Option(value=value, label=label, key=key) for value, label, key in rows]


def _steps(item: dict[str, Any], rubric: ScaledRubric, words: dict[str, str]) -> list[Option]:
    low, high = rubric.scales[item["name"]]
    if low % 1 or high % 1 or high - low >= _MOST_STEPS:
        raise UserError(
            f"Raters pick from at most {_MOST_STEPS} whole numbers, and {item['name']} runs from {low:g} "
            f"to {high:g}."
        )
    ends = {low: item["lowest"], high: item["highest"]}
    options = [
        Option(
            value=str(step),
            label=f"{step}: {ends[step]}" if step in ends else str(step),
            key=str(step) * (0 <= step <= 9),
        )
        for step in range(int(low), int(high) + 1)
    ]
    skip = Option(value="", label=f"{words['not_applicable']}: {item['not_applicable']}", key="n")
    return [*options, *[skip] * bool(item["not_applicable"])]
