"""Stock transformers models and plain losses, which benchmarks and tests compare ours with."""

import re

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer, WhisperFeatureExtractor
from transformers import Qwen2_5OmniThinkerForConditionalGeneration as Stock

from sc_ray.data.audio import RATE
from sc_ray.rubric.prompt import user_turn
from sc_ray.runtime.weights import default_device, fast_dtype, quiet_transformers


def qwen25_audio_tokens(frames):
    return ((frames - 1) // 2 + 1 - 2) // 2 + 1


class Processor:
    """What Qwen's processor and chat template make. The processor needs torchvision, and pads to 300 s."""

    def __init__(self, base, system, audio_tokens=qwen25_audio_tokens):
        self.tokenizer = AutoTokenizer.from_pretrained(base)
        self.extractor = WhisperFeatureExtractor.from_pretrained(base)
        self.system, self.audio_tokens = system, audio_tokens

    def __call__(self, pair, reply="", brief=""):
        tokenizer, parts = self.tokenizer, user_turn(pair.clips, pair.texts, brief)
        clip = tokenizer.audio_bos_token + tokenizer.audio_token + tokenizer.audio_eos_token
        user = "".join(part if isinstance(part, str) else clip for part in parts)
        text = f"<|im_start|>system\n{self.system}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n"
        text += "<|im_start|>assistant\n"
        audio = [part.samples() for part in parts if not isinstance(part, str)]
        features = self.extractor(
            audio,
            sampling_rate=RATE,
            padding="max_length",
            max_length=(max(map(len, audio)) // RATE + 2) * RATE,
            return_attention_mask=True,
            return_tensors="pt",
        )
        counts = iter(self.audio_tokens(features.attention_mask.sum(-1)).tolist())
        text = re.sub(re.escape(tokenizer.audio_token), lambda match: match[0] * next(counts), text)
        return {
            **tokenizer(text + reply, return_tensors="pt", add_special_tokens=False),
            "input_features": features.input_features,
            "feature_attention_mask": features.attention_mask,
        }


def on_device(inputs, model):
    return {k: v.to(model.device, model.dtype if v.is_floating_point() else None) for k, v in inputs.items()}


def reply_logits(model, inputs, tokens):
    """The logits that predict each of these tokens after the prompt."""
    ids = torch.cat([inputs["input_ids"], torch.tensor([tokens])], dim=1)
    whole = inputs | {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return model(**on_device(whole, model), use_cache=False).logits[0, -len(tokens) - 1 : -1]


def jensen_shannon(ours, theirs):
    """Between rows of probabilities."""
    middle = ((ours + theirs) / 2).clamp(min=1e-30).log()
    return sum((side * (side.clamp(min=1e-30).log() - middle)).sum(-1) for side in (ours, theirs)) / 2


def policy_loss(now, before, sampled, reference, advantage, settings):
    """At each token of one reply, from its log-probabilities under four models."""
    ratio, behind = (now - before.detach()).exp(), reference.detach() - now
    gain = torch.min(
        ratio * advantage, ratio.clamp(1 - settings.clip_low, 1 + settings.clip_high) * advantage
    )
    correction = (before - sampled).detach().exp().clamp(max=settings.correction_cap)
    return settings.kl_weight * (behind.exp() - behind - 1) - correction * gain


def load_stock(folder):
    quiet_transformers()
    return Stock.from_pretrained(folder, dtype=fast_dtype(default_device())).to(default_device())


def with_lora(model, settings):
    """The model under PEFT, and what makes an AdamW step and returns the gradient's norm."""
    lora = settings.model_dump(include={"lora_alpha", "lora_dropout"})
    lora = LoraConfig(r=settings.lora_rank, target_modules=r"model\.layers\..*_proj", **lora)
    model = get_peft_model(model, lora, autocast_adapter_dtype=False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(
        weights, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )

    def step():
        norm = torch.nn.utils.clip_grad_norm_(weights, settings.max_gradient_norm).item()
        optimizer.step()
        optimizer.zero_grad()
        return norm

    return model, step


@torch.no_grad()
def embedded(model, inputs):
    """The prompt as the language model gets it, with the audio in place."""
    inputs = on_device(inputs, model)
    audio = model.get_audio_features(inputs["input_features"], inputs["feature_attention_mask"])
    embeddings = model.get_input_embeddings()(inputs["input_ids"])
    embeddings[inputs["input_ids"] == model.config.audio_token_id] = audio.last_hidden_state
    return embeddings
