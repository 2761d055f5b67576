"""How well English words come across, from the wav2vec 2.0 recogniser's letter probabilities."""

import re
import unicodedata
from functools import partial

import numpy as np
from rapidfuzz.distance import Levenshtein

from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import standardised, windows
from sc_ray.runtime.weights import HubModel, default_device, fast_dtype, load_pretrained

MODEL = HubModel("facebook/wav2vec2-base-960h", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156")
# The model's outputs in order. The first is CTC's blank, and the next three are never spoken.
_ALPHABET = "____ ETAONIHSRDLUMWCFGYPBVK'XJQZ"
_FIRST_LETTER = _ALPHABET.index("E")
_FRAME_SECONDS = 0.02
_HESITATION_SECONDS = 0.3


def _load() -> Analyser:
    import torch
    from transformers import Wav2Vec2ForCTC

    device = default_device()
    model = load_pretrained(Wav2Vec2ForCTC, MODEL.folder()).to(device, fast_dtype(device))

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        parts = (torch.tensor(part).to(device, model.dtype) for part in windows(standardised(samples), 20))
        logits = torch.cat([model(part[None]).logits[0] for part in parts])
        return {"logprobs": logits.float().log_softmax(dim=-1).cpu().numpy()}

    return analyse


LETTERS = Analysis("wav2vec2-base-2", _load)


def spelled(text: str) -> str:
    """The text in the recogniser's alphabet, or nothing if it has digits or another script."""
    text = unicodedata.normalize("NFKD", text.upper().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    text = "".join(character for character in text if not unicodedata.combining(character))
    if re.search(r"[^\W_A-Z]", text):
        return ""
    return " ".join(re.findall(r"[A-Z]+(?:'[A-Z]+)*", text))


def _text_match(heard: Heard) -> float:
    """The likelihood of the text, per letter: 1 when the recogniser hears exactly those words."""
    import torch

    letters = torch.tensor([_ALPHABET.index(letter) for letter in spelled(heard.text) + " "])
    logprobs = torch.tensor(heard.clip["logprobs"])
    loss = torch.nn.CTCLoss()(logprobs, letters, (len(logprobs),), (len(letters),))
    return float(torch.exp(-loss))


def _character_error_rate(heard: Heard) -> float:
    best = heard.clip["logprobs"].argmax(axis=1)
    written = "".join(_ALPHABET[letter] for letter in best[np.diff(best, prepend=-1) != 0]).replace("_", "")
    text = spelled(heard.text)
    return Levenshtein.distance(" ".join(written.split()), text) / len(text)


def _clarity(heard: Heard) -> float | None:
    logprobs = heard.clip["logprobs"]
    spoken = logprobs[logprobs.argmax(axis=1) != 0]
    return float(np.exp(spoken.max(axis=1)).mean()) if len(spoken) else None


def _letter_times(heard: Heard) -> np.ndarray:
    return np.flatnonzero(heard.clip["logprobs"].argmax(axis=1) >= _FIRST_LETTER) * _FRAME_SECONDS


def _seconds_per_word(heard: Heard) -> float | None:
    times = _letter_times(heard)
    return float(np.ptp(times) / len(spelled(heard.text).split())) if len(times) > 1 else None


def _hesitations(heard: Heard) -> float:
    return float((np.diff(_letter_times(heard)) > _HESITATION_SECONDS).sum())


def _longest_hesitation(heard: Heard) -> str:
    times = _letter_times(heard)
    if not (gaps := np.diff(times)).size or gaps.max() <= _HESITATION_SECONDS:
        return ""
    return f"lingers for {gaps.max():.1f} s at {times[gaps.argmax()]:.1f} s"


def _least_clear(heard: Heard) -> str:
    logprobs = heard.clip["logprobs"]
    return f"is least clear at {logprobs.max(axis=1).argmin() * _FRAME_SECONDS:.1f} s"


_measure = partial(Measure, analysis=LETTERS, accepts_language=lambda language: language in ("", "en"))
_with_text = partial(_measure, accepts_text=lambda text: bool(spelled(text)))
_SAID = ("pronunciation",)

MEASURES = (
    _with_text(
        "text_match", "match to its words", _SAID, compute=_text_match, direction=1, locate=_least_clear
    ),
    _with_text(
        "character_error_rate",
        "share of misheard letters",
        _SAID,
        compute=_character_error_rate,
        direction=-1,
        locate=_least_clear,
    ),
    _measure(
        "clarity", "clarity of speech sounds", _SAID, compute=_clarity, direction=1, locate=_least_clear
    ),
    _with_text(
        "word_seconds", "seconds per word", ("timing",), compute=_seconds_per_word, locate=_longest_hesitation
    ),
    _measure(
        "hesitations",
        "count of hesitations",
        ("timing",),
        compute=_hesitations,
        direction=-1,
        locate=_longest_hesitation,
    ),
)
