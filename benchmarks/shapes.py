"""Models and examples with the paper's proportions, for the training benchmarks."""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import (
    AutoTokenizer,
    PreTrainedTokenizerFast,
    Qwen2_5OmniConfig,
    Qwen2_5OmniThinkerForConditionalGeneration,
)

from sc_ray.data.audio import RATE, Clip, encode_audio
from sc_ray.data.pairs import Pair
from sc_ray.judges.instructions import Instructions
from sc_ray.model.base import base_folder
from sc_ray.model.export import complete_for_stock
from sc_ray.model.small import SPECIAL_TOKENS, omni_config, save_checkpoint
from sc_ray.recipe.demo import DATA
from sc_ray.rubric.prompt import system_prompt
from sc_ray.rubric.reply import Reply, reply_grammar, write_reply
from sc_ray.rubric.rubric import paper_rubric
from sc_ray.runtime.store import local_cache
from sc_ray.runtime.weights import default_device, quiet_transformers
from sc_ray.training.lessons import Lesson

Shape = Literal["small", "wide", "7b"]
"""`wide` is two layers of the 7B's width. It and `7b` have random weights, and need no download."""
_SYSTEM_TOKENS, REPLY_TOKENS, _TRANSCRIPT_TOKENS = 1000, 320, 14
# Width, language layers, encoder layers and vocabulary.
_SIZES = {"wide": (3584, 2, 2, 11_008), "7b": (3584, 28, 32, 152_064)}
_WORDS = re.findall(r"[a-z]{2,}", system_prompt(paper_rubric()))


def model_folder(shape: Shape) -> Path:
    """A model that stock classes load. A reply's end has a logit of 0, or it would come anywhere."""
    quiet_transformers()
    if not (folder := Path(local_cache(), "benchmarks", f"model-{shape}")).exists():
        if shape == "small":
            _save_endless(folder, *_small())
        else:
            _save_endless(folder, *_without_markers(*random_model(*_SIZES[shape])))
    return folder


def _save_endless(folder: Path, config, tokenizer, weights: dict[str, torch.Tensor]) -> None:
    weights["lm_head.weight"][tokenizer.eos_token_id] = 0
    save_checkpoint(folder, config, tokenizer, weights)
    complete_for_stock(folder)


def _without_markers(config, tokenizer, weights: dict[str, torch.Tensor]) -> tuple:
    """ms-swift crashes on a reply with an audio marker. One constant feature, as a bias, rules them out."""
    weights["model.embed_tokens.weight"][:, 0] = 1
    for name, weight in weights.items():
        if re.fullmatch(r"model\..*\.(o|down)_proj\.weight", name):
            weight[0] = 0
    weights["lm_head.weight"][list(set(tokenizer.all_special_ids) - {tokenizer.eos_token_id}), 0] = -1000
    return config, tokenizer, weights


def _small() -> tuple:
    base = base_folder("small")
    weights = {
        key.removeprefix("thinker."): value for key, value in load_file(base / "model.safetensors").items()
    }
    return Qwen2_5OmniConfig.from_pretrained(base), AutoTokenizer.from_pretrained(base), weights


def random_model(width: int, layers: int, encoder_layers: int, vocabulary: int) -> tuple:
    """Its config, tokenizer and weights, in the 7B's proportions."""
    pieces = ByteLevelBPETokenizer()
    chat = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    pieces.train_from_iterator([system_prompt(paper_rubric())], min_frequency=1, special_tokens=chat)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(pieces.to_str()),
        pad_token=chat[0],
        eos_token=chat[2],
        extra_special_tokens=SPECIAL_TOKENS,
    )
    widths = {
        "hidden_size": width,
        "intermediate_size": width * 37 // 7,
        "num_attention_heads": width // 128,
        "num_key_value_heads": width // 896,
    }
    ears = {"d_model": 1280, "encoder_ffn_dim": 5120, "encoder_attention_heads": 20, "num_mel_bins": 128}
    text = widths | {"num_hidden_layers": layers, "vocab_size": vocabulary, "eos_token_id": 2}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    config = omni_config(text, ears | {"encoder_layers": encoder_layers}, tokenizer)
    torch.manual_seed(0)
    with default_device():
        model = Qwen2_5OmniThinkerForConditionalGeneration._from_config(
            config.thinker_config, dtype=torch.bfloat16
        )
    weights = model.cpu().state_dict()
    torch.cuda.empty_cache()  # The timed processes need the whole GPU.
    return config, tokenizer, weights


class Wordy(Instructions):
    """An untrained model would end its prose anywhere, so its grammar asks for digits, a token each."""

    def grammar(self, prose: bool) -> str:
        digits = f"[0-9]{{{self.evidence_characters}}}" * prose
        return reply_grammar(self.rubric, 1, 1).replace(r"[^\[\]\n]{0,1}", digits)


@dataclass(frozen=True)
class Work:
    system: str
    pairs: list[Pair]
    replies: list[str]

    @property
    def lessons(self) -> list[Lesson]:
        return [Lesson(pair, {reply: 1}) for pair, reply in zip(self.pairs, self.replies, strict=True)]


def paper_shaped(model: Path, count: int, folder: Path) -> Work:
    """1,000 tokens of system prompt, about 450 of three clips with transcripts, and about 320 of reply."""
    tokenizer, rubric, draw = (
        Tokenizer.from_file(str(model / "tokenizer.json")),
        paper_rubric(),
        random.Random(0),
    )

    def prose(tokens: int) -> str:
        return tokenizer.decode(tokenizer.encode(" ".join(draw.choices(_WORDS, k=tokens))).ids[:tokens])

    def reply(tokens: int) -> str:
        evidence = {name: prose(tokens) for name in rubric.names}
        return write_reply(
            rubric, Reply(prose(tokens), evidence, {name: draw.choice("AB") for name in evidence})
        )

    def clip(name: str) -> Clip:
        speech = Clip.of(draw.choice(sorted((DATA / "audio").iterdir())), "").samples()
        samples = np.resize(speech, int(draw.uniform(4.4, 5.4) * RATE))
        (path := folder / f"{name}.wav").write_bytes(encode_audio(samples, RATE, "wav", "pcm_s16le"))
        return Clip.of(path, name)

    pairs = [
        Pair(
            str(number),
            {column: clip(f"{number}-{column}") for column in ("reference", "candidate_a", "candidate_b")},
            {column: prose(_TRANSCRIPT_TOKENS) for column in ("source_text", "text_a", "text_b")},
        )
        for number in range(count)
    ]
    each = round((REPLY_TOKENS - len(tokenizer.encode(reply(0)))) / (len(rubric.names) + 1))
    return Work(prose(_SYSTEM_TOKENS), pairs, [reply(each) for _ in pairs])
