"""How well English words come across, from the wav2vec 2.0 recogniser's letter probabilities."""

import re
import unicodedata

import numpy as np
from rapidfuzz.distance import Levenshtein

from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import windows
from sc_ray.runtime.weights import HubModel, quiet_transformers

_MODEL = HubModel("facebook/wav2vec2-base-960h", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156")
# The model's outputs in order. The first is CTC's blank, and the next three are never spoken.
_ALPHABET = "____ ETAONIHSRDLUMWCFGYPBVK'XJQZ"


def _load() -> Analyser:
    import torch
    from transformers import Wav2Vec2ForCTC

    quiet_transformers()
    model = Wav2Vec2ForCTC.from_pretrained(_MODEL.folder())

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        wave = (samples - samples.mean()) / samples.std()
        logits = torch.cat([model(torch.from_numpy(part)[None]).logits[0] for part in windows(wave, 20)])
        return {"logprobs": logits.log_softmax(dim=-1).numpy()}

    return analyse


LETTERS = Analysis("wav2vec2-base-1", _load)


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


def _can_spell(text: str) -> bool:
    return bool(spelled(text))


MEASURES = (
    Measure(
        "text_match",
        "match to its words",
        ("pronunciation",),
        LETTERS,
        _text_match,
        accepts_text=_can_spell,
        english_only=True,
    ),
    Measure(
        "character_error_rate",
        "share of misheard letters",
        ("pronunciation",),
        LETTERS,
        _character_error_rate,
        accepts_text=_can_spell,
        english_only=True,
    ),
    Measure("clarity", "clarity of speech sounds", ("pronunciation",), LETTERS, _clarity, english_only=True),
)
