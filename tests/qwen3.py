"""A tiny checkpoint of the real Qwen3-Omni class, laid out as the real one is."""

import json

import torch
from transformers import (
    AutoTokenizer,
    Qwen3OmniMoeConfig,
    Qwen3OmniMoeForConditionalGeneration,
    WhisperFeatureExtractor,
)

AUDIO = {
    "audio_bos_token": "<|audio_start|>",
    "audio_eos_token": "<|audio_end|>",
    "audio_token": "<|audio_pad|>",
}


def write_qwen3(folder, student):
    """It has the student's text tokens, two of them under each other's numbers, and other control tokens."""
    folder.mkdir()
    pieces = json.loads(AutoTokenizer.from_pretrained(student).backend_tokenizer.to_str())["model"]
    vocabulary = pieces["vocab"] | {"A": pieces["vocab"]["B"], "B": pieces["vocab"]["A"]}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("".join(f"{a} {b}\n" for a, b in pieces["merges"]))
    ids = {token: number for token, number in vocabulary.items() if number < 17}  # SmolLM2's control tokens.
    ids |= {token: number for number, token in enumerate(AUDIO.values(), len(vocabulary))}
    added = {number: {"content": token, "special": True} for token, number in ids.items()}
    details = {
        "tokenizer_class": "Qwen2Tokenizer",
        "added_tokens_decoder": added,
        "extra_special_tokens": AUDIO,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(details))

    text = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    text |= {"head_dim": 16, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    text |= {"vocab_size": len(vocabulary) + 32, "initializer_range": 0.2}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [4, 2, 2]}
    audio = {"d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 32}
    audio |= {"downsample_hidden_size": 8, "output_dim": 48, "initializer_range": 0.2}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1, "out_hidden_size": 48}
    thinker = {
        "text_config": text,
        "audio_config": audio,
        "vision_config": vision,
        "vision_start_token_id": -1,
    }
    keys = ("audio_start_token_id", "audio_end_token_id", "audio_token_id")
    thinker |= {key: ids[token] for key, token in zip(keys, AUDIO.values(), strict=True)}
    torch.manual_seed(0)
    config = Qwen3OmniMoeConfig(thinker_config=thinker, enable_audio_output=False)
    Qwen3OmniMoeForConditionalGeneration(config).save_pretrained(folder)
    WhisperFeatureExtractor(128).save_pretrained(folder)
    return str(folder)
