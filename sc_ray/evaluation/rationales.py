"""Rationales that the pair itself shows to be wrong. Only plain English statements are recognised."""

import re
from collections.abc import Callable

import pandas as pd
from pydantic import BaseModel

from sc_ray.rubric.cited import ANOTHER_CLIP, SIDE, cited_times
from sc_ray.rubric.mirror import QUOTE

_TEXTS = ["source_text", "target_text", "text_a", "text_b"]
_SLACK_SECONDS = 0.1
_GOOD = r"(?:\w+ly |much |far )?(?:better|best|superior|preferable|preferred|the (?:winner|better))\b"
_WINS = re.compile(
    rf"\b([AB]) (?:wins|(?:is|sounds|does) {_GOOD})|\b(?:prefers?|favou?rs?) (?:\w+ )?([AB])\b"
)
_LOSES = re.compile(r"\b([AB]) (?:loses|(?:is|sounds|does) (?:\w+ly |much |far )?(?:worse|inferior))\b")
_EVEN = re.compile(r"\bneither is better|\bno (?:audible |meaningful )?difference|\bindistinguishable", re.I)
_HEDGED = re.compile(r"\b(?:but|although|though|however|while|yet|not|if|except)\b|n't\b|;", re.I)
_DENIED = re.compile(r"\b(?:neither|nor|no|nothing|cannot)\b", re.I)
# After these words, quotation marks hold an impression or a mispronunciation, and not the script.
_NO_QUOTE = re.compile(rf"\b(?:as|like|more|less|too|an?|sounds?|is|slightly) (?:{QUOTE})")


class Fault(BaseModel):
    checked: int
    """Rationales with a claim of this kind that can be checked."""
    wrong: int
    pairs: list[str]
    """The first few with a wrong one."""


class RationaleFaults(BaseModel):
    rationales: int
    quotes: Fault
    """Words that no transcript of the pair holds."""
    times: Fault
    """A time past the end of the clip."""
    contradictions: Fault


def rationale_faults(
    predictions: pd.DataFrame, pairs: pd.DataFrame, seconds: pd.DataFrame | None
) -> RationaleFaults | None:
    """`seconds` has each clip's length, by pair_id and audio column. Without it, no time is checked."""
    rows = predictions.reindex(columns=["pair_id", "verdict", "rationale", "swapped"], fill_value="")
    rows = rows[(rows.rationale != "") & ~rows.swapped.astype(bool) & rows.pair_id.isin(pairs.pair_id)]
    if rows.empty:
        return None
    texts = dict(
        zip(pairs.pair_id, pairs.reindex(columns=_TEXTS, fill_value="").to_numpy().tolist(), strict=True)
    )
    lengths = {} if seconds is None else seconds.to_dict("index")

    def fault(is_wrong: Callable[[str, str, str], bool | None]) -> Fault:
        results = pd.Series(list(map(is_wrong, rows.pair_id, rows.verdict, rows.rationale)), dtype="boolean")
        wrong = rows.pair_id[results.fillna(False).to_numpy(bool)]
        return Fault(checked=results.count(), wrong=len(wrong), pairs=list(wrong.unique()[:5]))

    return RationaleFaults(
        rationales=len(rows),
        quotes=fault(lambda pair_id, _, text: misquotes(text, texts[pair_id])),
        times=fault(lambda pair_id, _, text: overshoots(text, lengths.get(pair_id, {}))),
        contradictions=fault(lambda _, verdict, text: contradicts(text, verdict)),
    )


def misquotes(text: str, transcripts: list[str]) -> bool | None:
    """The first transcript is the reference's. None where there is nothing to check, here and below."""
    if not any(transcripts[1:]) or not (quotes := re.findall(QUOTE, _NO_QUOTE.sub("", text))):
        return None
    spoken = [_letters(transcript) for transcript in transcripts]
    parts = [_letters(part) for quote in quotes for part in re.split(r"\.\.\.|\u2026", quote)]
    return not all(any(part in transcript for transcript in spoken) for part in parts)


def _letters(text: str) -> str:
    """Without spaces, which some languages lack."""
    return re.sub(r"[\W_]", "", text.casefold())


def overshoots(text: str, seconds: dict[str, float]) -> bool | None:
    """A time belongs to the one clip that its sentence names, or else to the longest."""
    known = {column: length for column, length in seconds.items() if length > 0}
    results = []
    for time in cited_times(text) if known else ():
        length = known.get(time.clips[0] if len(time.clips) == 1 else "", max(known.values()))
        results.append(time.end > length + _SLACK_SECONDS)
    return any(results) if results else None


def contradicts(text: str, verdict: str) -> bool | None:
    """Whether the text names a winner, or says there is none, and the verdict is another."""
    stated = {a or b for a, b in _WINS.findall(text)} | {"AB"[side == "A"] for side in _LOSES.findall(text)}
    if _DENIED.search(text):
        stated = set()
    if _EVEN.search(text) and not (SIDE.search(text) or ANOTHER_CLIP.search(text)):
        stated = {"Tie"}
    return None if len(stated) != 1 or _HEDGED.search(text) else stated != {verdict}
