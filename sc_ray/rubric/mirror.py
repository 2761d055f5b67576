"""A reply as it would be written had A and B been presented the other way round."""

import re

from sc_ray.rubric.reply import Reply
from sc_ray.rubric.rubric import CHOICES

QUOTE = r"\"[^\"]*\"|\u201c[^\u201d]*\u201d|\u300c[^\u300d]*\u300d|(?<!\w)['\u2018].+?['\u2019](?!\w)"
"""Words in quotation marks of any usual kind. An apostrophe is not one."""

_SIDE = re.compile(rf"({QUOTE})|(?<![A-Za-z0-9])([AB])(?![A-Za-z0-9])")
_OTHER_WAY = re.compile(
    r"\b(former|latter|respectively)\b|\b(?:candidate|clip|recording|sample|option)[ _](?:(?-i:[ab])|[12])\b"
    r"|\b(first|second|last|earlier|later) "
    r"(one|candidate|clip|recording|sample|option|take|voice|speaker|audio)"
    r"|\bthe (first|second)(?=[,.;]|'s| (is|has|was|does|sounds)\b)",
    re.IGNORECASE,
)
_NOT_A_SIDE = re.compile(r"-(?!(?:side|based)\b)|[ -]?(flat|sharp|vowel|consonant)\b| sound\b|[#/]")
_SENTENCE_START = re.compile(r"(^|[.!?:;(\u2014]|[.!?][\"'\u201d])[\s*]*$")
# What follows A the recording, and never the article.
_AFTER_A_SIDE = re.compile(
    r"\W*$|[,.:;)]|['\u2019]s\b| (?:(?:\w+ly|also|still|often|better|best) )?"
    r"(?:and|or|is|was|had|did|can|\w+n't|(?!series|lens|species)\w+(?<![sui])s)\b"
)
_FIGURES = re.compile(r"(-?\d+\.\d+) against (-?\d+\.\d+)")


class _Ambiguous(Exception):
    pass


def mirrored(reply: Reply) -> Reply | None:
    """None if the prose cannot be mirrored for certain, as when it says "the former"."""
    try:
        evidence = {name: _mirror(text) for name, text in reply.evidence.items()}
        summary = _mirror(reply.summary)
    except _Ambiguous:
        return None
    return Reply(
        summary, evidence, {name: CHOICES[::-1][CHOICES.index(v)] for name, v in reply.verdicts.items()}
    )


def _mirror(text: str) -> str:
    def other_side(match: re.Match[str]) -> str:
        if match[1]:
            if match[1][1:-1] in ("A", "B"):
                raise _Ambiguous
            return match[1]
        before, after = text[: match.start()], text[match.end() :]
        may_be_article = match[2] == "A" and _SENTENCE_START.search(before) and not _AFTER_A_SIDE.match(after)
        if may_be_article or _NOT_A_SIDE.match(after):
            raise _Ambiguous
        return "B" if match[2] == "A" else "A"

    if _OTHER_WAY.search(re.sub(QUOTE, "", text)):
        raise _Ambiguous
    if (swapped := _SIDE.sub(other_side, text)) != text:
        return swapped
    return _FIGURES.sub(r"\2 against \1", text)  # With no side named, A's figure comes first.
