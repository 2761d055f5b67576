"""The tests' model: the small one with two layers in each half, and its commonest tokens."""

import json
import tempfile
from pathlib import Path

from safetensors.torch import load_file
from transformers import AutoTokenizer, Qwen2_5OmniConfig

from sc_ray.model.small import SPECIAL_TOKENS, assemble_small, omni_config, save_checkpoint

_TOKENS, _ROWS = 8192, 8192 + 64


def write_tiny(folder):
    with tempfile.TemporaryDirectory() as scratch:
        assemble_small(whole := Path(scratch, "whole"), layers=2)
        pieces = json.loads((whole / "tokenizer.json").read_text())
        model, dropped = pieces["model"], len(pieces["model"]["vocab"]) - _TOKENS
        model["vocab"] = {token: number for token, number in model["vocab"].items() if number < _TOKENS}
        model["merges"] = model["merges"][:-dropped]
        pieces["added_tokens"] = [token for token in pieces["added_tokens"] if token["id"] < _TOKENS]
        (whole / "tokenizer.json").write_text(json.dumps(pieces))
        tokenizer = AutoTokenizer.from_pretrained(whole, extra_special_tokens=SPECIAL_TOKENS)
        thinker = Qwen2_5OmniConfig.from_pretrained(whole).thinker_config
        text = thinker.text_config.to_dict() | {"vocab_size": _ROWS}
        config = omni_config(text, thinker.audio_config.to_dict() | {"encoder_layers": 2}, tokenizer)
        weights = {
            name.removeprefix("thinker."): weight[:_ROWS]
            for name, weight in load_file(whole / "model.safetensors").items()
            if not name.startswith(("thinker.audio_tower.layers.2", "thinker.audio_tower.layers.3"))
        }
        save_checkpoint(folder, config, tokenizer, weights)
    return str(folder)
