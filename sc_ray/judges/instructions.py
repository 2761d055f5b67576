"""What a trained model reads and writes. Training and judging both take it from here."""

from dataclasses import replace

from pydantic import BaseModel

from sc_ray.data.pairs import Pair
from sc_ray.rubric.reply import reply_grammar
from sc_ray.rubric.rubric import Rubric


class Instructions(BaseModel):
    rubric: Rubric
    system_prompt: str
    evidence_characters: int
    """The longest prose in its labels. The grammar allows no more, so every reply ends."""
    has_summary: bool = True
    has_rationales: bool = True
    knows_bare_replies: bool = False
    """It was also trained on replies without prose. So in a full reply, it may not leave the prose out."""
    reads_transcripts: bool = True
    reads_languages: bool = True

    @property
    def has_prose(self) -> bool:
        return self.has_summary or self.has_rationales

    def shown(self, pair: Pair) -> Pair:
        texts = {
            column: text
            for column, text in pair.texts.items()
            if (self.reads_languages if column.endswith("_language") else self.reads_transcripts)
        }
        return replace(pair, texts=texts)

    def grammar(self, prose: bool) -> str:
        most = self.evidence_characters * prose
        least = int(self.knows_bare_replies)
        return reply_grammar(self.rubric, most * self.has_summary, most * self.has_rationales, least)
