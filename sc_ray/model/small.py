"""The CPU presets: real Qwen2.5-Omni checkpoints, assembled from public parts.

They join whisper-tiny's encoder to SmolLM2-135M-Instruct with a new projector. Saved judges name a preset
without holding it, so its weights must never change: a different preset needs a different name.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoTokenizer,
    Qwen2_5OmniConfig,
    Qwen2_5OmniThinkerForConditionalGeneration,
    WhisperFeatureExtractor,
)

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.weights import HubModel, quiet_transformers

_EARS = HubModel("openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af")
_TEXT = HubModel(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"),
)
# Each new token's name in the tokenizer, its text, and the name of its id in the config.
_TOKENS = (
    ("audio_token", "<|AUDIO|>", "audio_token_index"),
    ("audio_bos_token", "<|audio_bos|>", "audio_start_token_id"),
    ("audio_eos_token", "<|audio_eos|>", "audio_end_token_id"),
    ("image_token", "<|IMAGE|>", "image_token_index"),
    ("video_token", "<|VIDEO|>", "video_token_index"),
    ("vision_bos_token", "<|vision_bos|>", "vision_start_token_id"),
    ("vision_eos_token", "<|vision_eos|>", "vision_end_token_id"),
)
SPECIAL_TOKENS = {name: text for name, text, _ in _TOKENS}
_SPARE_ROWS = 64


def assemble_small(folder: Path, layers: int) -> None:
    """Write the checkpoint to a new folder, with the first `layers` of the language model's 30."""
    quiet_transformers()
    tokenizer = AutoTokenizer.from_pretrained(_TEXT.folder(), extra_special_tokens=SPECIAL_TOKENS)
    config = omni_config(_text_config(layers), _audio_config(), tokenizer)
    try:
        save_checkpoint(folder, config, tokenizer, _weights(config))
    except UserError:
        if not folder.exists():  # Otherwise another worker finished the same model first.
            raise


def save_checkpoint(folder: Path, config: Any, tokenizer: Any, weights: dict[str, torch.Tensor]) -> None:
    mel_bins = config.thinker_config.audio_config.num_mel_bins
    named = {f"thinker.{name}": value.bfloat16().clone() for name, value in weights.items()}
    with storage.drafted(folder) as draft:
        config.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        WhisperFeatureExtractor(mel_bins, chunk_length=300, return_attention_mask=True).save_pretrained(draft)
        save_file(named, draft / "model.safetensors", metadata={"format": "pt"})


def omni_config(text: dict[str, Any], audio: dict[str, Any], tokenizer: Any) -> Qwen2_5OmniConfig:
    """With no talker, and the least vision tower that loads."""
    thinker = {
        "text_config": text | {"tie_word_embeddings": False},
        "audio_config": audio | {"output_dim": text["hidden_size"]},
        "vision_config": {
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 1,
            "out_hidden_size": text["hidden_size"],
            "fullatt_block_indexes": [0],
        },
        **{key: tokenizer.vocab[token] for _, token, key in _TOKENS},
    }
    return Qwen2_5OmniConfig(
        thinker_config=thinker, enable_audio_output=False, architectures=["Qwen2_5OmniModel"]
    )


def _text_config(layers: int) -> dict[str, Any]:
    text = json.loads((_TEXT.folder() / "config.json").read_text())
    keys = (
        *("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"),
        *("max_position_embeddings", "rms_norm_eps", "eos_token_id"),
    )
    return {key: text[key] for key in keys} | {
        "num_hidden_layers": layers,
        "vocab_size": text["vocab_size"] + _SPARE_ROWS,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": text["rope_theta"],
            "mrope_section": [8, 12, 12],
        },
    }


def _audio_config() -> dict[str, Any]:
    ears = json.loads((_EARS.folder() / "config.json").read_text())
    keys = ("num_mel_bins", "encoder_layers", "encoder_attention_heads", "encoder_ffn_dim", "d_model")
    # Whisper was trained on windows of 30 s, and loses much in Qwen's windows of 2 s.
    return {key: ears[key] for key in keys} | {"n_window": 1500}


def _weights(config: Qwen2_5OmniConfig) -> dict[str, torch.Tensor]:
    known = load_file(_TEXT.folder() / "model.safetensors")
    for name, value in load_file(_EARS.folder() / "model.safetensors").items():
        name = name.replace("model.encoder.layer_norm", "audio_tower.ln_post")
        known[name.replace("model.encoder.", "audio_tower.")] = value
    embeddings = known["model.embed_tokens.weight"].float()
    embeddings = torch.cat([embeddings, embeddings.mean(dim=0).expand(_SPARE_ROWS, -1)])
    known["model.embed_tokens.weight"] = known["lm_head.weight"] = embeddings
    thinker: Any = config.thinker_config
    with torch.device("meta"):
        shapes = Qwen2_5OmniThinkerForConditionalGeneration(thinker).state_dict()
    # NumPy promises that this generator's numbers never change. The scale is that of the text embeddings.
    projector = np.random.RandomState(0).normal(0, 0.005, shapes["audio_tower.proj.weight"].shape)
    known["audio_tower.proj.weight"] = torch.from_numpy(projector)
    # What is left is zero: Qwen's attention biases, which SmolLM2 lacks, and the unused vision tower.
    return {name: known.get(name, torch.zeros(empty.shape)) for name, empty in shapes.items()}
