"""The CPU preset: a real Qwen2.5-Omni checkpoint of 171M parameters, assembled from public parts.

It joins whisper-tiny's encoder to SmolLM2-135M-Instruct with a new projector. Saved judges name this
model without holding it, so its weights must never change: a different preset needs a different name.
"""

import json
import tempfile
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
_SPARE_ROWS = 64


def assemble_small(folder: Path, layers: int = 30) -> None:
    """Write the checkpoint to a new folder. With fewer `layers` it is a quick stand-in for tests."""
    quiet_transformers()
    tokenizer = AutoTokenizer.from_pretrained(
        _TEXT.folder(), extra_special_tokens={name: text for name, text, _ in _TOKENS}
    )
    ids = {key: tokenizer.vocab[text] for _, text, key in _TOKENS}
    config = _config(layers, ids)
    weights = {f"thinker.{name}": value.bfloat16().clone() for name, value in _weights(config).items()}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "model")
        config.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        WhisperFeatureExtractor(chunk_length=300, return_attention_mask=True).save_pretrained(draft)
        save_file(weights, draft / "model.safetensors", metadata={"format": "pt"})
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another worker finished the same model first.
                raise


def _config(layers: int, token_ids: dict[str, int]) -> Qwen2_5OmniConfig:
    text = json.loads((_TEXT.folder() / "config.json").read_text())
    ears = json.loads((_EARS.folder() / "config.json").read_text())
    width = text["hidden_size"]
    text_keys = (
        *("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"),
        *("max_position_embeddings", "rms_norm_eps", "eos_token_id"),
    )
    ears_keys = ("num_mel_bins", "encoder_layers", "encoder_attention_heads", "encoder_ffn_dim", "d_model")
    thinker = {
        "text_config": {
            **{key: text[key] for key in text_keys},
            "num_hidden_layers": layers,
            "vocab_size": text["vocab_size"] + _SPARE_ROWS,
            "tie_word_embeddings": False,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": text["rope_theta"],
                "mrope_section": [8, 12, 12],
            },
        },
        # Whisper was trained on windows of 30 s, and loses much in Qwen's windows of 2 s.
        "audio_config": {**{key: ears[key] for key in ears_keys}, "n_window": 1500, "output_dim": width},
        "vision_config": {
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 1,
            "out_hidden_size": width,
            "fullatt_block_indexes": [0],
        },
        **token_ids,
    }
    return Qwen2_5OmniConfig(
        thinker_config=thinker, enable_audio_output=False, architectures=["Qwen2_5OmniModel"]
    )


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
