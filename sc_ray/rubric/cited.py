"""The times that a rationale cites, and the clips that they may be in. Only English is recognised."""

import re

from pydantic import BaseModel

from sc_ray.rubric.mirror import QUOTE

SIDE = re.compile(r"\b(B|(?<=[a-z,] )A|A(?=['\u2019]s| (?:is|has|\w+[^s]s) )|[Rr]eference)\b")
ANOTHER_CLIP = re.compile(r"\b(?:reference|original|source|other|both)\b", re.I)
_CLOCK, _UNIT = r"\d{1,6}(?::[0-5]\d){1,2}(?:\.\d+)?", r" ?(?:s|secs?|seconds?)\b"
_NUMBER = rf"(?:{_CLOCK}|\d{{1,6}}(?:\.\d+)?)"
_TIME = re.compile(
    rf"\b(?P<word>(?i:at|around|near|from|between|after|until)) (?:about |around |roughly |the )?"
    rf"(?P<time>(?:(?P<first>{_NUMBER})(?:{_UNIT})?(?P<link> to | and | ?[-\u2013] ?))?"
    rf"(?P<last>{_NUMBER}(?={_UNIT}(?! (?:per|of|a) ))|{_CLOCK})(?:{_UNIT})?)"
)
_SENTENCE = re.compile(r".+?(?:[.!?](?= )|$)", re.S)
# Our judges open with these words when they go on to count from the start of one part of a long recording.
_ORIGINS = ("Counting ", "The part ")


class Cited(BaseModel):
    characters: tuple[int, int]
    """Where the rationale says it."""
    start: float
    end: float
    """In seconds. For a moment, it equals `start`."""
    clips: list[str]
    """The audio columns that its sentence names, the likeliest first."""


def cited_times(text: str) -> list[Cited]:
    unquoted = re.sub(QUOTE, lambda quote: " " * len(quote[0]), text)
    cited, origin = [], 0.0
    for sentence in _SENTENCE.finditer(unquoted):
        for time in _TIME.finditer(unquoted, *sentence.span()):
            clips = _clips(sentence[0], time.start() - sentence.start())
            for characters, first, last in _stretches(time):
                start, end = origin + _seconds(first), origin + _seconds(last)
                cited.append(Cited(characters=characters, start=start, end=end, clips=clips))
            origin = start if unquoted.endswith(_ORIGINS, 0, time.start()) else origin
    return cited


def _stretches(time: re.Match[str]) -> list[tuple[tuple[int, int], str, str]]:
    """Each one's characters, start and end. "At 1 and 3 s" is two, and "between 1 and 3 s" one."""
    first, last = time["first"] or time["last"], time["last"]
    if time["link"] != " and " or time["word"].lower() == "between":
        return [(time.span("time"), first, last)]
    return [
        ((time.start("time"), time.start("link")), first, first),
        ((time.end("link"), time.end()), last, last),
    ]


def _seconds(time: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(time.split(":"))))


def _clips(sentence: str, place: int) -> list[str]:
    """The last candidate named before the place is the likeliest, as in "B is unlike the reference at"."""
    names = list(SIDE.finditer(sentence))
    before = [name for name in names if name.start() < place and len(name[0]) == 1]
    clips = [
        "reference" if len(name[0]) > 1 else f"candidate_{name[0].lower()}" for name in before[-1:] + names
    ]
    return list(dict.fromkeys(clips + ["reference"] * bool(clips and ANOTHER_CLIP.search(sentence))))
