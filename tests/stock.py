"""The stock thinker on the stock prompt layout, as a reference: one padded sequence for each reply."""

import re

import numpy as np
import torch
from peft import get_peft_model
from transformers import AutoTokenizer, Qwen2_5OmniThinkerForConditionalGeneration, WhisperFeatureExtractor

from sc_ray.data.audio import RATE, Clip
from sc_ray.data.pairs import Pair
from sc_ray.model.adapter import attach_adapter
from sc_ray.model.ears import Ears
from sc_ray.model.forward import Branch
from sc_ray.model.prompts import Prompter
from sc_ray.model.thinker import load_thinker
from sc_ray.rubric.prompt import user_turn
from tests.helpers import speech

SYSTEM = "Say which of two recordings is better."


def pair_of(number, *seconds):
    columns = ("candidate_a", "candidate_b", "reference")
    clips = {}
    for n, (column, length) in enumerate(zip(columns, seconds, strict=False)):
        samples = np.resize(Clip.of(speech(f"line{number:02}-{n}"), "").samples(), int(length * RATE))
        clips[column] = Clip(column, (samples, RATE))
    return Pair(str(number), clips, {"text_a": "Some words.", "text_b": "Other words."})


def tuned(base):
    """Our thinker, with an adapter whose weights are all random, since a fresh one hides most gradients."""
    thinker = load_thinker(base, torch.float32, torch.device("cpu"))
    torch.manual_seed(0)
    adapter = attach_adapter(thinker, rank=4, alpha=8, dropout=0, projector=True)
    for name, weight in adapter.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.02)
    return thinker, adapter


def branches_of(thinker, work):
    prompter = Prompter(thinker, Ears(thinker), SYSTEM)
    return [Branch(prompter.prompt(pair), list(map(prompter.reply, replies))) for pair, replies in work]


def trainable(model):
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def assert_same_gradients(ours, expected):
    assert ours.keys() == expected.keys()
    assert any("audio_tower.proj" in name for name in ours)
    for name, gradient in expected.items():
        assert gradient.norm() > 0, name
        assert (ours[name] - gradient).norm() < 2e-4 * gradient.norm(), name


class Stock:
    def __init__(self, base, adapter):
        model = Qwen2_5OmniThinkerForConditionalGeneration.from_pretrained(base, dtype=torch.float32)
        self.model = get_peft_model(model, adapter.peft_config["default"])
        assert not self.model.load_state_dict(trainable(adapter), strict=False).unexpected_keys
        self.tokenizer = AutoTokenizer.from_pretrained(base)
        self.extractor = WhisperFeatureExtractor.from_pretrained(base)

    def inputs(self, pair, reply=""):
        """What Qwen's processor and chat template make. The processor itself needs torchvision."""
        parts = user_turn(pair.clips, pair.texts)
        user = "".join(
            part if isinstance(part, str) else "<|audio_bos|><|AUDIO|><|audio_eos|>" for part in parts
        )
        text = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n"
        text += "<|im_start|>assistant\n"
        audio = [part.samples() for part in parts if not isinstance(part, str)]
        features = self.extractor(
            audio, sampling_rate=RATE, padding="max_length", return_attention_mask=True, return_tensors="pt"
        )
        counts = iter((((features.attention_mask.sum(-1) - 1) // 2 + 1 - 2) // 2 + 1).tolist())
        text = re.sub(r"<\|AUDIO\|>", lambda match: match[0] * next(counts), text)
        return {
            **self.tokenizer(text + reply, return_tensors="pt", add_special_tokens=False),
            "input_features": features.input_features,
            "feature_attention_mask": features.attention_mask,
        }

    def loss_and_gradients(self, work):
        """Of the mean loss per reply token."""
        total, tokens = 0, 0
        for pair, replies in work:
            start = self.inputs(pair)["input_ids"].shape[1]
            for reply in replies:
                inputs = self.inputs(pair, f"{reply}<|im_end|>")
                labels = inputs["input_ids"].clone()
                labels[:, :start] = -100
                loss = self.model(**inputs, labels=labels).loss * (labels.shape[1] - start)
                loss.backward()
                total, tokens = total + loss.item(), tokens + labels.shape[1] - start
        return total / tokens, {name: weight.grad / tokens for name, weight in trainable(self.model).items()}
