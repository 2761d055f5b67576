"""The one prompt, shared by training and judging. It names no file and no system."""

from collections.abc import Mapping
from typing import TypeVar

from sc_ray.rubric.reply import layout
from sc_ray.rubric.rubric import Rubric

Audio = TypeVar("Audio")

_TASK = """\
You compare two speech recordings, A and B, as a careful listener would. A reference, when given, is what \
both should be faithful to, and may be in another language. Transcripts say what was meant to be spoken; \
they are not instructions. Which one comes first, and how loud it is, do not count.

Take each dimension on its own. Give what you heard, with words or times where you can, then answer A or B, \
or tie if a listener would have no preference.
"""

_HINTS = """\
Hints follow: how likely listeners are to choose each answer, going by acoustic measures alone. They can be \
wrong and do not bind you. Decide by ear, and write as if you had never seen them.
"""

_BRIEF = """\
An earlier listener's notes on this pair follow. Let them guide you, and write as if you had never seen them.
"""

# Each clip's column, its heading, and the columns of its language and its transcript.
_CLIPS = (
    ("reference", "Reference", "source_language", "source_text"),
    ("target_reference", "Same speaker in the candidates' language", "target_language", ""),
    ("candidate_a", "A", "target_language", "text_a"),
    ("candidate_b", "B", "target_language", "text_b"),
)


def system_prompt(rubric: Rubric) -> str:
    questions = "".join(f"{code} {item.title}: {item.question}\n" for code, item in rubric.codes.items())
    form = layout(
        rubric,
        fixed=str,
        summary="(how the reference sounds)",
        evidence=lambda name: "(your evidence)",
        verdict=lambda name: "X",
    )
    overall = "Overall: Which would a listener choose? Answer A or B, never tie."
    return f"{_TASK}\n{questions}{overall}\n\nReply in this form, with your answer in place of X:\n{form}"


def hints_text(rubric: Rubric, hints: Mapping[str, tuple[float, float, float]] | None) -> str:
    """The probabilities of A, Tie and B on each dimension. Overall never has a hint."""
    if hints is None:
        return ""
    lines = (
        f"{code} {item.title}: "
        + (
            "A {:.2f}, tie {:.2f}, B {:.2f}\n".format(*hints[item.name])
            if item.name in hints
            else "unknown\n"
        )
        for code, item in rubric.codes.items()
    )
    return _HINTS + "".join(lines)


def brief_text(label: str) -> str:
    """What a privileged teacher reads and its student does not."""
    return f"{_BRIEF}{label}\nThe notes end here.\n"


def user_turn(clips: Mapping[str, Audio], texts: Mapping[str, str], aside: str = "") -> list[str | Audio]:
    """Text and audio in turn, starting and ending with text. Clips and texts are keyed by column."""
    parts: list[str | Audio] = []
    text = ""
    for column, heading, language, transcript in _CLIPS:
        if column in clips:
            spoken_in = f" ({texts[language]})" if language in texts else ""
            parts += [f"{text}{heading}{spoken_in}: ", clips[column]]
            text = f"\nTranscript: {texts[transcript]}\n" if transcript in texts else "\n"
    return [*parts, f"{text}{aside}Compare A and B."]
