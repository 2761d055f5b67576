"""From labels to what the model is shown and taught to write. It loads without torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sc_ray.data.pairs import Pair
from sc_ray.judges.instructions import Instructions
from sc_ray.judges.labels import Example
from sc_ray.rubric.mirror import mirrored
from sc_ray.rubric.prompt import system_prompt
from sc_ray.rubric.reply import Reply, write_reply
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime.store import fingerprint
from sc_ray.training.settings import SftSettings, TrainSettings


@dataclass(frozen=True)
class Lesson:
    pair: Pair
    replies: dict[str, float]
    """Each with its weight in the loss."""
    swapped: "Lesson | None" = None
    """With B presented first, if that is wanted and the prose allows it."""

    @property
    def label(self) -> str:
        return next(iter(self.replies))


def chosen(examples: Sequence[Example], fraction: float, most: int | None = None) -> list[Example]:
    """The same for every seed, and a smaller fraction is part of a larger one.

    `most` takes the other end, which an earlier stage's fraction has left unseen.
    """
    order = sorted(range(len(examples)), key=lambda number: fingerprint(examples[number].pair.pair_id))
    return [
        examples[number] for number in sorted(order[: max(1, round(fraction * len(order)))][-(most or 0) :])
    ]


def instructions_for(examples: Sequence[Example], rubric: Rubric, settings: SftSettings) -> Instructions:
    replies = [_trimmed(item.reply, settings.reference_summary, settings.rationales) for item in examples]
    summary = max(len(reply.summary) for reply in replies)
    evidence = max(len(text) for reply in replies for text in reply.evidence.values())
    return Instructions(
        rubric=rubric,
        system_prompt=system_prompt(rubric),
        evidence_characters=max(summary, evidence),
        has_summary=summary > 0,
        has_rationales=evidence > 0,
        knows_bare_replies=settings.bare_weight > 0,
        reads_transcripts=settings.transcripts,
        reads_languages=settings.languages,
    )


def lesson_of(example: Example, instructions: Instructions, settings: SftSettings) -> Lesson:
    def texts(reply: Reply) -> dict[str, float]:
        full, bare = (
            write_reply(instructions.rubric, item) for item in (reply, _trimmed(reply, False, False))
        )
        return {full: 1} | ({bare: settings.bare_weight} if settings.bare_weight else {})

    reply = _trimmed(example.reply, instructions.has_summary, instructions.has_rationales)
    return _lesson(instructions.shown(example.pair), reply, texts, settings)


def whole_lesson(example: Example, rubric: Rubric, settings: TrainSettings) -> Lesson:
    """With nothing left out, since a student and its teachers may each read other parts."""
    return _lesson(example.pair, example.reply, lambda reply: {write_reply(rubric, reply): 1}, settings)


def _lesson(
    pair: Pair, reply: Reply, texts: Callable[[Reply], dict[str, float]], settings: TrainSettings
) -> Lesson:
    other = mirrored(reply) if settings.swap_sides else None
    return Lesson(pair, texts(reply), Lesson(pair.swapped(), texts(other)) if other else None)


def _trimmed(reply: Reply, summary: bool, rationales: bool) -> Reply:
    evidence = reply.evidence if rationales else dict.fromkeys(reply.evidence, "")
    return Reply(reply.summary if summary else "", evidence, reply.verdicts)
