"""A model's tokenizer, and which of a teacher's tokens each of a student's is. No weights are loaded."""

from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from sc_ray.model.base import base_config, base_folder
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.weights import quiet_transformers

END = "<|im_end|>"
MISSING = -1


def load_tokenizer(base: str) -> Tokenizer:
    quiet_transformers()
    stock: Any = AutoTokenizer.from_pretrained(base_folder(base, weights=False))
    tokenizer = stock.backend_tokenizer
    tokenizer.encode_special_tokens = True  # A transcript that spells a control token stays text.
    return tokenizer


def aligned(student: str, teacher: str) -> list[int]:
    """For each of the student's tokens, the teacher's of the same spelling, or `MISSING`.

    Only control tokens may be missing on either side. Qwen2.5-Omni and Qwen3-Omni differ in those.
    """
    (our_text, ours), (their_text, theirs) = map(_spellings, (student, teacher))
    if unshared := our_text ^ their_text:
        raise UserError(
            f"The teacher {teacher} cannot teach {student}: {len(unshared)} tokens, such as "
            f"{min(unshared)!r}, are in only one of their vocabularies. Choose a teacher with the student's."
        )
    numbers = {spelling: number for number, spelling in enumerate(theirs)}
    return [numbers.get(spelling, MISSING) for spelling in ours]


def _spellings(base: str) -> tuple[set[str], list[str | int]]:
    """The tokens that a reply is made of, and each row of the head: its token, or a spare row's number."""
    tokenizer, config = load_tokenizer(base), base_config(base)
    control = {token.content for token in tokenizer.get_added_tokens_decoder().values()} - {END}
    rows = config.get("thinker_config", config)["text_config"]["vocab_size"]
    return set(tokenizer.get_vocab()) - control, [tokenizer.id_to_token(row) or row for row in range(rows)]
