"""The loaders of the paper's heavier measures, on their real architectures with random weights."""

import sys

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file
from torch import nn
from transformers import ResNetConfig, Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function
from transformers.models.resnet.modeling_resnet import ResNetEncoder

from sc_ray.data.audio import RATE, Clip
from sc_ray.data.pairs import Pair
from sc_ray.measures import naturalness
from sc_ray.measures.measurer import Measurer, analyser
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import Store
from sc_ray.runtime.weights import HubModel
from tests import published
from tests.helpers import speech

A, B, REFERENCE = (Clip.of(speech(name), "").samples() for name in ("line00-0", "line01-1", "line00"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Stands in for the hub and for the cache of downloads."""
    torch.manual_seed(0)
    monkeypatch.setattr(HubModel, "folder", lambda self: tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "sc-ray" / "models").mkdir(parents=True)
    yield tmp_path
    analyser.cache_clear()


def values(name, language="es"):
    sources = {"candidate_a": A, "candidate_b": B, "reference": REFERENCE, "target_reference": A}
    clips = {column: Clip(column, (samples, RATE)) for column, samples in sources.items()}
    return Measurer(Store.default()).values(Pair("", clips, {"target_language": language}), [name]).get(name)


def cosines(embed):
    a, b, reference = (np.ravel(embed(samples)) for samples in (A, B, REFERENCE))
    return [x @ reference / np.linalg.norm(x) / np.linalg.norm(reference) for x in (a, b)]


@pytest.mark.parametrize(
    ("name", "url", "expected"),
    [
        ("utmos", naturalness.UTMOS_URL, (-0.37993, -0.13158)),
        ("nisqa", naturalness.NISQA_URL, (0.58381, 0.68729)),
    ],
    ids=["utmos", "nisqa"],
)
def test_naturalness_equals_what_the_published_code_gave_for_these_weights(folder, name, url, expected):
    torch.save(getattr(published, name)(), folder / "sc-ray" / "models" / url.rpartition("/")[2])
    assert values(name) == pytest.approx(expected, abs=2e-4)


def test_a_checkpoint_that_lacks_weights_stops_the_run(folder):
    saved = published.nisqa()
    del saved["model_state_dict"]["cnn.model.conv3.weight"]
    torch.save(saved, folder / "sc-ray" / "models" / "nisqa_tts.tar")
    with pytest.raises(UserError, match="lacks 1 weights"):
        values("nisqa")


def test_a_missing_package_names_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "kaldi_native_fbank", None)
    with pytest.raises(UserError, match=r'kaldi_native_fbank.*pip install "sc-ray\[paper\]"'):
        values("wespeaker_match")


@torch.no_grad()
def test_arousal_and_valence_are_the_first_and_last_outputs(folder):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = Wav2Vec2Config(**sizes, do_stable_layer_norm=True, feat_extract_norm="layer", conv_bias=True)
    head = nn.ModuleDict({"dense": nn.Linear(32, 32), "out_proj": nn.Linear(32, 3)})
    model = nn.ModuleDict({"wav2vec2": Wav2Vec2Model(config), "classifier": head}).eval()
    config.save_pretrained(folder)
    save_file(model.state_dict(), folder / "model.safetensors", {"format": "pt"})

    def outputs(samples):
        inputs = Wav2Vec2FeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt")
        return head.out_proj(head.dense(model.wav2vec2(**inputs)[0].mean(dim=1)).tanh())[0].numpy()

    gaps = np.abs([outputs(A) - outputs(REFERENCE), outputs(B) - outputs(REFERENCE)])
    assert values("arousal_mismatch") == pytest.approx(gaps[:, 0], rel=1e-2)
    assert values("valence_mismatch") == pytest.approx(gaps[:, 2], rel=1e-2)


EMOTION2VEC = """
{depth: 2, embed_dim: 32, num_heads: 2, mlp_ratio: 2.0, norm_eps: 1.0e-05, norm_affine: true, normalize: true,
 layer_norm_first: false, encoder_dropout: 0.1, attention_dropout: 0, activation_dropout: 0, post_mlp_drop: 0,
 dropout_input: 0, layerdrop: 0, start_drop_path_rate: 0, end_drop_path_rate: 0,
 modalities: {audio: {
   feature_encoder_spec: "[(64, 10, 5)] + [(64, 3, 2)] * 4 + [(64, 2, 2)] * 2", extractor_mode: layer_norm,
   conv_pos_depth: 2, conv_pos_width: 19, conv_pos_groups: 4, conv_pos_pre_ln: false, prenet_depth: 1,
   prenet_layerdrop: 0, prenet_dropout: 0, start_drop_path_rate: 0, end_drop_path_rate: 0, model_depth: 2,
   num_extra_tokens: 10, init_extra_token_zero: true, local_grad_mult: 1.0, use_alibi_encoder: true,
   num_alibi_heads: 2, alibi_scale: 1.0, alibi_max_pos: null, learned_alibi: false, learned_alibi_scale: true,
   learned_alibi_scale_per_head: true, learned_alibi_scale_per_layer: false, decoder: null}}}
"""


@torch.no_grad()
def test_emotion2vec_equals_its_librarys_inference(folder):
    from funasr.models.emotion2vec.model import Emotion2vec

    config = yaml.safe_load(EMOTION2VEC)
    model = Emotion2vec(model_conf=config).eval()
    (folder / "config.yaml").write_text(yaml.safe_dump({"model_conf": config}))
    torch.save(
        {"model": {f"d2v_model.{name}": w for name, w in model.state_dict().items()}}, folder / "model.pt"
    )
    expected = cosines(lambda samples: model.inference([samples], key=["clip"], device="cpu")[0][0]["feats"])
    assert 1 - np.array(values("emotion_match")) == pytest.approx(1 - np.array(expected), rel=1e-2)


def test_the_language_posterior_equals_what_speechbrain_gave_for_these_weights(folder):
    for name, weights in zip(("embedding_model", "classifier"), published.voxlingua(), strict=True):
        torch.save(weights, folder / f"{name}.ckpt")
    labels = "'iw: Hebrew' => 0\n'es: Spanish' => 1\n'ja: Japanese' => 2\n====\n'start' => 0\n"
    (folder / "label_encoder.txt").write_text(labels)
    found = [values("language_match", language) for language in ("he", "es-MX", "Japanese")]
    expected = [[-0.2165, -4.5551, -1.6919], [-0.2828, -3.7958, -1.4967]]
    np.testing.assert_allclose(np.log(found).T, expected, atol=2e-3)
    assert [values("language_match", language) for language in ("", "xx")] == [None, None]


class SpeakerResNet34(nn.Module):
    def __init__(self):
        super().__init__()
        config = ResNetConfig(embedding_size=32, hidden_sizes=[32, 64, 128, 256], layer_type="basic")
        self.stem, self.stages = nn.Conv2d(1, 32, 3, padding=1, bias=False), ResNetEncoder(config)
        self.out = nn.Linear(5120, 256, bias=False)

    def forward(self, feats):
        states = self.stages(self.stem(feats.transpose(1, 2)[:, None]).relu()).last_hidden_state.flatten(1, 2)
        return self.out(torch.cat([states.mean(dim=2), states.std(dim=2)], dim=1))


@torch.no_grad()
def test_wespeaker_gets_kaldi_features_with_their_mean_taken_off(folder):
    model = SpeakerResNet34().eval()
    signature = {"input_names": ["feats"], "output_names": ["embs"], "dynamic_axes": {"feats": {1: "frames"}}}
    torch.onnx.export(
        model, torch.zeros(1, 200, 80), folder / "voxceleb_resnet34.onnx", dynamo=False, **signature
    )
    filters = mel_filter_bank(257, 80, 20, 8000, RATE, mel_scale="kaldi", triangularize_in_mel_space=True)
    kaldi = {
        "center": False,
        "preemphasis": 0.97,
        "log_mel": "log",
        "mel_floor": 2**-23,
        "remove_dc_offset": True,
    }

    def embed(samples):
        window = window_function(400, "hamming", periodic=False)
        frames = spectrogram(samples * 2**15, window, 400, 160, 512, 2, mel_filters=filters, **kaldi).T
        return model(torch.tensor(frames - frames.mean(axis=0))[None])

    assert 1 - np.array(values("wespeaker_match")) == pytest.approx(1 - np.array(cosines(embed)), rel=1e-2)
    assert values("wespeaker_target_match")[0] == pytest.approx(1)
