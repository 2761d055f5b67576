"""The character error rate of Whisper's transcript, in any of its languages."""

import re
import unicodedata
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import at_level, windows
from sc_ray.runtime.weights import HubModel, default_device, load_pretrained

_FILES = (
    *("config.json", "model.safetensors", "generation_config.json"),
    *("preprocessor_config.json", "tokenizer.json", "tokenizer_config.json"),
)
BASE = HubModel("openai/whisper-base", "e37978b90ca9030d5170a5c07aadb050351a65bb", _FILES)
SMALL = HubModel("openai/whisper-small", "973afd24965f72e36ca33b3055d56a652f456b4d", _FILES)
_TOKENS_PER_SECOND = 14  # More than anyone says, so that a transcript caught in a loop ends soon.


def _load(source: HubModel) -> Analyser:
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    model = load_pretrained(WhisperForConditionalGeneration, source.folder()).to(default_device())
    processor = WhisperProcessor.from_pretrained(source.folder())

    def transcribe(samples: np.ndarray) -> str:
        features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features.to(model.device)
        room = 10 + int(_TOKENS_PER_SECOND * len(samples) / RATE)
        return processor.decode(model.generate(features, task="transcribe", max_new_tokens=room)[0], True)

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        return {"text": np.array(" ".join(map(transcribe, windows(at_level(samples), 30))))}

    return analyse


@cache
def _japanese() -> Any:
    from janome.tokenizer import Tokenizer

    return Tokenizer()


def as_spoken(text: str, language: str) -> str:
    """The letters of a text, less the differences of spelling that cannot be heard."""
    text = unicodedata.normalize("NFKC", text).lower()
    text = re.sub(r"\d{1,3}(?:[.,]\d{3})+(?!\d)|\d+", partial(_number_words, language=language), text)
    if language == "ja":  # Kanji and kana spell the same sounds.
        text = "".join(
            word.surface if word.reading == "*" else word.reading for word in _japanese().tokenize(text)
        )
        text = re.sub("[ぁ-ゖ]", lambda kana: chr(ord(kana[0]) + ord("ァ") - ord("ぁ")), text)
    if language == "es":  # Recognisers place written accents unreliably. The tilde makes another letter.
        text = text.translate(str.maketrans("áéíóúü", "aeiouu"))
    return "".join(character for character in text if unicodedata.category(character)[0] in "LMN")


def _number_words(digits: re.Match[str], language: str) -> str:
    from num2words import num2words

    with suppress(NotImplementedError, OverflowError):  # Then both texts keep their digits.
        return num2words(int(re.sub(r"\D", "", digits[0])), lang=language or "en")
    return digits[0]


def _error_rate(heard: Heard) -> float:
    meant, written = (as_spoken(text, heard.language) for text in (heard.text, str(heard.clip["text"])))
    return min(Levenshtein.distance(meant, written) / len(meant), 1)


def _heard_as(heard: Heard) -> str:
    text = str(heard.clip["text"]).strip()
    return f'is heard as "{text}"' if 0 < len(text) <= 80 else ""


def _measure(name: str, source: HubModel, **conditions: Any) -> Measure:
    return Measure(
        f"{name}_error_rate",
        "share of misheard characters",
        ("pronunciation",),
        Analysis(f"{name}-text-1", partial(_load, source)),
        _error_rate,
        direction=-1,
        accepts_text=lambda text: any(map(str.isalpha, text)),
        locate=_heard_as,
        **conditions,
    )


MEASURES = (
    # English has the much cheaper `character_error_rate`.
    _measure("whisper_base", BASE, accepts_language=lambda language: language not in ("", "en")),
    _measure("whisper_small", SMALL),
)
