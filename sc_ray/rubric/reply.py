"""The reply format: writing it, its grammar, and the one parser, which never guesses a verdict."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sc_ray.rubric.rubric import CHOICES, OVERALL, Choice, Rubric
from sc_ray.runtime.errors import RowError

WORDS: dict[Choice, str] = {"A": "A", "Tie": "tie", "B": "B"}
"""How a reply spells each verdict."""

_SUMMARY = "Reference Anchor"
_HEADING = re.compile(rf"^[ \t#*]*\[({_SUMMARY}|D\d+|Overall)\](.*)$", re.IGNORECASE | re.MULTILINE)
MARK = re.compile(r"\[\[(.*?)\]\]")


class ReplyError(RowError):
    """A reply from which not every verdict can be read with certainty."""


@dataclass(frozen=True)
class Reply:
    summary: str
    evidence: dict[str, str]
    verdicts: dict[str, Choice]


def layout(
    rubric: Rubric,
    fixed: Callable[[str], str],
    summary: str,
    evidence: Callable[[str], str],
    verdict: Callable[[str], str],
) -> str:
    """The shape of a reply. The written reply, the grammar and the prompt's example all fill it in."""
    sections = [(item.name, f"[{code}] {plain(item.title)}") for code, item in rubric.codes.items()]
    text = fixed(f"[{_SUMMARY}]\n") + summary
    for name, heading in [*sections, (OVERALL, "[Overall]")]:
        text += fixed(f"\n\n{heading}\n") + evidence(name)
        text += fixed(f"\n{_lead(name)}: [[") + verdict(name) + fixed("]]")
    return text


def write_reply(rubric: Rubric, reply: Reply) -> str:
    return layout(
        rubric,
        fixed=str,
        summary=plain(reply.summary),
        evidence=lambda name: plain(reply.evidence[name]),
        verdict=lambda name: WORDS[reply.verdicts[name]],
    )


def reply_grammar(rubric: Rubric, summary_characters: int, evidence_characters: int, least: int = 0) -> str:
    """A regular expression whose every match parses. Prose that is allowed has `least` characters or more."""

    def prose(most: int) -> str:
        return rf"[^\[\]\n]{{{least},{most}}}" if most else ""

    return layout(
        rubric,
        fixed=lambda text: re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text).replace("\n", r"\n"),
        summary=prose(summary_characters),
        evidence=lambda name: prose(evidence_characters),
        verdict=lambda name: f"(?:{'|'.join(WORDS[choice] for choice in _allowed(name))})",
    )


def verdict_offsets(text: bytes) -> list[int]:
    """Where each verdict starts in a reply that follows the grammar."""
    return [match.end() for match in re.finditer(rb"\[\[", text)]


def final_offset(text: bytes) -> int | None:
    """Where the Overall verdict starts in a reply of any form, if it has one."""
    match = re.search(rf"{_stated(OVERALL)}(?=.)".encode(), text, re.IGNORECASE)
    return match and match.end()


def parse_reply(rubric: Rubric, text: str) -> Reply:
    sections, names, evidence, verdicts = sections_of(text), _names(rubric), {}, {}
    for heading in sections:
        if heading not in names and heading != _SUMMARY:
            raise ReplyError(f"The reply has a section [{heading}], which the rubric does not.")
    for heading, name in names.items():
        evidence[name], verdicts[name] = _read_section(name, only_section(sections, heading))
    return Reply(only_section(sections, _SUMMARY).strip() if _SUMMARY in sections else "", evidence, verdicts)


def readable_verdicts(rubric: Rubric, text: str) -> dict[str, Choice]:
    """Those that are certain, whatever is wrong with the other sections."""
    sections, verdicts = sections_of(text), {}
    for heading, name in _names(rubric).items():
        with suppress(ReplyError):
            verdicts[name] = _read_section(name, only_section(sections, heading))[1]
    return verdicts


def _names(rubric: Rubric) -> dict[str, str]:
    """By the heading of each one's section."""
    return {code: item.name for code, item in rubric.codes.items()} | {OVERALL.title(): OVERALL}


def sections_of(text: str) -> dict[str, list[str]]:
    _, *parts = _HEADING.split(text)
    sections: dict[str, list[str]] = {}
    for heading, rest, body in zip(map(str.title, parts[::3]), parts[1::3], parts[2::3], strict=True):
        # What follows a dimension's code is its title, unless the whole section is on that line.
        is_title = heading.startswith("D") and "[[" not in rest
        sections.setdefault(heading, []).append(body if is_title else rest.lstrip("* ") + body)
    return sections


def only_section(sections: dict[str, list[str]], heading: str) -> str:
    if heading not in sections:
        raise ReplyError(f"The reply has no [{heading}] section.")
    if len(sections[heading]) > 1:
        raise ReplyError(f"The reply has two [{heading}] sections.")
    return sections[heading][0]


def _read_section(name: str, body: str) -> tuple[str, Choice]:
    stated = re.search(_stated(name), body, re.IGNORECASE)
    marks = {mark.strip().capitalize() for mark in MARK.findall(body)}
    if not stated or not MARK.match(body, stated.end() - 2):
        raise ReplyError(f"The reply has no '{_lead(name)}: [[...]]' for {name}.")
    for choice in _allowed(name):
        if marks == {choice}:
            return body[: stated.start()].strip(), choice
    raise ReplyError(
        f"The reply answers {' and '.join(sorted(map(repr, marks)))} for {name}; "
        f"it must give one of {', '.join(_allowed(name))}."
    )


def _allowed(name: str) -> tuple[Choice, ...]:
    return ("A", "B") if name == OVERALL else CHOICES


def _stated(name: str) -> str:
    """A pattern for what comes before a verdict."""
    return rf"\**{_lead(name)}\**:[ \t\r\n*]*\[\["


def _lead(name: str) -> str:
    return "Final answer" if name == OVERALL else "Dimension winner"


def plain(text: str) -> str:
    """One line without square brackets, so that prose can never pass for a heading or a verdict."""
    return " ".join(text.replace("[", "(").replace("]", ")").split())
