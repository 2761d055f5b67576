"""A reply as it would be written had A and B been presented the other way round."""

import re

from sc_ray.rubric.reply import Reply
from sc_ray.rubric.rubric import CHOICES

QUOTE = r"\"[^\"]*\"|\u201c[^\u201d]*\u201d|\u300c[^\u300d]*\u300d|(?<!\w)['\u2018].+?['\u2019](?!\w)"
"""Words in quotation marks of any usual kind. An apostrophe is not one."""

_LETTER = re.compile(r"(?<![A-Za-z0-9])[AB](?![A-Za-z0-9])")
_SIDE = re.compile(rf"({QUOTE})|({_LETTER.pattern})")
_CLIP = "one|candidate|clip|recording|sample|option|take|voice|speaker|audio|version|rendition|output|system"
_OTHER_WAY = re.compile(
    rf"\b(former|latter|respectively)\b|\b({_CLIP})[ _#]+((?-i:[ab])|[12]|one|two)\b"
    rf"|\b(last|earlier|later) ({_CLIP})"
    r"|\b(first|second|1st|2nd)\b(?<![\d-]second)(?<!\d second)(?<!per second)"
    r"(?! (word|syllable|vowel|consonant|phrase|clause|sentence|half|mora|pause))"
    r"|\b(letters?|plan|vitamin|grade|note|vowel|consonant|sound|word) (?-i:[AB])\b",
    re.IGNORECASE,
)
_NOT_A_SIDE = re.compile(r"-(?!(?:side|based)\b)|[ -]?(flat|sharp|vowel|consonant)\b| sound\b|[#/]")
_MID_SENTENCE = re.compile(r"([^\W\d],? |[^\x00-\x7f\u2000-\u206f]|\d, )\Z")
# What follows A the recording, and never the article.
_AFTER_A_SIDE = re.compile(
    r"\W*$|[,.:;)]|['\u2019]s\b|[^\x00-\x7f\u2000-\u206f]| (?:(?:\w+ly|also|still|often|better|best) )?"
    r"(?:and|or|is|was|had|did|can|\w+n't|(?!series|lens|species|\w+ics)\w+(?<![sui])s)\b"
)
_EVEN_FIGURES = re.compile(r"^(They are close in .*: )(-?[\d.]*\d) against (-?[\d.]*\d)")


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
            if _LETTER.search(match[1]):  # It may be a side, or the marks may be apostrophes.
                raise _Ambiguous
            return match[1]
        before, after = text[: match.start()], text[match.end() :]
        may_be_article = (
            match[2] == "A" and not _MID_SENTENCE.search(before) and not _AFTER_A_SIDE.match(after)
        )
        if may_be_article or _NOT_A_SIDE.match(after):
            raise _Ambiguous
        return "B" if match[2] == "A" else "A"

    if _OTHER_WAY.search(re.sub(QUOTE, "", text)):
        raise _Ambiguous
    # The calibrated judge names no side in a tie, and gives A's figure first.
    return _EVEN_FIGURES.sub(r"\1\3 against \2", _SIDE.sub(other_side, text))
