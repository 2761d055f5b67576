"""The stock thinker on the stock prompt layout, as a reference: one padded sequence for each reply."""

import numpy as np
import torch
from peft import get_peft_model
from transformers import Qwen2_5OmniThinkerForConditionalGeneration

from benchmarks.stock import Processor, reply_logits
from sc_ray.data.audio import RATE, Clip
from sc_ray.data.pairs import Pair
from sc_ray.evaluation.agreement import agreement
from sc_ray.judges.instructions import Instructions
from sc_ray.judges.saved import save_judge
from sc_ray.judges.trained import TrainedCard
from sc_ray.model.adapter import Adapter, attach_adapter, load_merged
from sc_ray.model.base import Weights
from sc_ray.model.ears import Ears
from sc_ray.model.forward import Trunk, reply_logprobs
from sc_ray.model.prompts import Prompter
from sc_ray.rubric.rubric import rubric_of
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import SftSettings
from sc_ray.training.sft import labelled_branch
from tests.helpers import speech, votes_of

SYSTEM = "Say which of two recordings is better."
SETTINGS = SftSettings(lora_rank=4, lora_alpha=8, lora_dropout=0, train_projector=True, precision="float32")
EVERYTHING = {"train_encoder": True, "train_projector": "lora"}


def pair_of(number, *seconds):
    columns = ("candidate_a", "candidate_b", "reference")
    clips = {}
    for n, (column, length) in enumerate(zip(columns, seconds, strict=False)):
        samples = np.resize(Clip.of(speech(f"line{number:02}-{n}"), "").samples(), int(length * RATE))
        clips[column] = Clip(column, (samples, RATE))
    return Pair(str(number), clips, {"text_a": "Some words.", "text_b": "Other words."})


PAIRS = [pair_of(0, 1.5, 1.5), pair_of(1, 1.5, 1.5), pair_of(2, 0.4, 2.2, 1)]
"""The first two have the same token ids."""
INSTRUCTIONS = Instructions(rubric=rubric_of(["timing"]), system_prompt=SYSTEM, evidence_characters=20)


def prompts_of(thinker, pairs=PAIRS, system=SYSTEM):
    return list(map(Prompter(thinker, Ears(thinker), system).prompt, pairs))


def tuned(base, seed=0, **modules):
    """Our thinker, with an adapter whose weights are all random, since a fresh one hides most gradients."""
    thinker = load_merged(
        base if isinstance(base, Weights) else Weights(base), torch.float32, torch.device("cpu")
    )
    torch.manual_seed(seed)
    adapter = attach_adapter(thinker, SETTINGS.model_copy(update=modules))
    for name, weight in trainable(adapter).items():
        if "lora_A" not in name:
            weight.data += torch.randn_like(weight) * (0.05 if "lora_B" in name else 0.002)
    return thinker, adapter


def two_stage_judge(base, folder):
    """Saves a judge whose two adapters both change the audio path, and returns its thinker."""
    weights = Weights(base).then(Adapter.of(tuned(base, 1)[1], base).files())
    thinker, adapter = tuned(weights, 2, **EVERYTHING)
    dev = agreement(votes_of("A"), votes_of("A"))
    card = TrainedCard(**dict(INSTRUCTIONS), name="sft", base=base, step=1, dev=dev, settings={})
    save_judge(folder, card, weights.then(Adapter.of(adapter, base).files()).files())
    return thinker


def logprobs_of(thinker, branches, temperature=1):
    return reply_logprobs(Trunk.grow(thinker, branches[0].prompt.system), branches, temperature)


def branches_of(thinker, work):
    prompter = Prompter(thinker, Ears(thinker), SYSTEM)
    return [
        labelled_branch(prompter, Lesson(pair, dict.fromkeys(replies, 1)), SETTINGS) for pair, replies in work
    ]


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
        self._prepare(base)

    @classmethod
    def of(cls, model, base):
        stock = cls.__new__(cls)
        stock.model = model
        stock._prepare(base)
        return stock

    def _prepare(self, base):
        self.inputs = Processor(base, SYSTEM)
        self.tokenizer = self.inputs.tokenizer

    @torch.no_grad()
    def logprobs(self, pair, tokens):
        """At each of these reply tokens, over the vocabulary."""
        return reply_logits(self.model, self.inputs(pair), tokens).log_softmax(-1)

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
