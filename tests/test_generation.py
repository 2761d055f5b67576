import hashlib
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Sampling
from sc_ray.judges.replies import Replier
from sc_ray.model.adapter import Adapter, load_merged
from sc_ray.model.base import Weights
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.decoder import Decoder
from sc_ray.model.ears import Ears
from sc_ray.model.forward import Trunk
from sc_ray.model.generation import Decoding, Draw
from sc_ray.model.prompts import Prompter
from sc_ray.model.vocabulary import END
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import Store
from tests.stock import (
    EVERYTHING,
    INSTRUCTIONS,
    PAIRS,
    SYSTEM,
    Stock,
    branches_of,
    logprobs_of,
    pair_of,
    prompts_of,
    tuned,
)


def replier_of(thinker):
    return Replier(thinker, BatchedEngine(thinker), INSTRUCTIONS)


@pytest.mark.parametrize(
    "decoding",
    [
        Decoding("[a-z ]{200}"),
        Decoding("Say it: [a-z]{1,30}, and once more, with feeling: [a-z]{9}"),
        Decoding(max_tokens=5),
    ],
    ids=["grammar", "fixed text", "free"],
)
def test_batched_generation_follows_the_stock_models_probabilities(tiny, decoding):
    thinker, adapter = tuned(tiny)
    stock, generations = Stock(tiny, adapter), BatchedEngine(thinker).generate(prompts_of(thinker), decoding)
    for pair, generation in zip(PAIRS, generations, strict=True):
        text = thinker.tokenizer.decode(generation.tokens)
        assert re.fullmatch(decoding.grammar, text) if decoding.grammar else len(generation.tokens) == 5
        for row, options in zip(
            stock.logprobs(pair, generation.tokens), generation.alternatives, strict=True
        ):
            ours = torch.tensor(list(options.values()), dtype=torch.float32)
            allowed = torch.tensor(list(options))[ours.isfinite()]
            torch.testing.assert_close(
                ours[ours.isfinite()].softmax(0), row[allowed].softmax(0), atol=1e-3, rtol=0
            )


def test_verdicts_only_runs_the_model_about_once_for_each_verdict(tiny):
    thinker, runs = tuned(tiny)[0], []
    replier = replier_of(thinker)
    replier.judge(PAIRS, prose=False)  # Reads the system prompt.
    thinker.model.model.register_forward_hook(lambda *_: runs.append(1))
    judgments = replier.judge(PAIRS[:1], prose=False)
    assert {item.rationale for item in judgments[0].verdicts.values()} == {""}
    assert len(runs) <= 3 * len(INSTRUCTIONS.rubric.names)


def test_a_verdict_does_not_depend_on_its_batch_and_a_bad_pair_fails_alone(tiny):
    replier = replier_of(tuned(tiny)[0])
    damaged = Pair("", PAIRS[0].clips | {"candidate_b": Clip("b.wav", b"noise")})
    failed, too_long, *together = replier.judge([damaged, pair_of(0, 160, 160), *PAIRS])
    assert "b.wav is damaged" in failed.error
    assert "context holds 8192" in too_long.error
    assert together[0] != together[1]  # Their token ids are the same; their audio is not.
    for pair, judgment in zip(PAIRS, together, strict=True):
        for name, alone in replier.judge([pair])[0].verdicts.items():
            batched = judgment.verdicts[name]
            assert (alone.verdict, alone.rationale) == (batched.verdict, batched.rationale)
            assert alone.p_a == pytest.approx(batched.p_a, abs=1e-3)
        assert judgment.verdicts["overall"].p_tie == 0


def test_a_draw_follows_the_tempered_probabilities_and_never_takes_a_forbidden_token(tiny):
    thinker = tuned(tiny)[0]
    engine, prompts = BatchedEngine(thinker), prompts_of(thinker, [pair_of(0, 0.1, 0.1)])
    [greedy] = engine.generate(prompts, Decoding("[ABC]"))
    expected = {
        token: np.exp(value / 4) for token, value in greedy.alternatives[0].items() if value > -np.inf
    }
    drawn = [
        item.tokens[0]
        for item in engine.generate(prompts * 200, Decoding("[ABC]"), [Draw(4, n) for n in range(200)])
    ]
    assert set(drawn) <= set(expected) and len(expected) == 3
    for token, weight in expected.items():
        assert drawn.count(token) / 200 == pytest.approx(weight / sum(expected.values()), abs=0.08)


def test_sampled_replies_vote_and_a_rerun_draws_the_same(tiny):
    replier, sampling = replier_of(tuned(tiny)[0]), Sampling(samples=6, temperature=2)
    judgments = replier.judge(PAIRS[:2], sampling)
    shares = [
        share for item in judgments for v in item.verdicts.values() for share in (v.p_a, v.p_tie, v.p_b)
    ]
    assert all(round(6 * share, 6).is_integer() for share in shares)
    assert any(0 < share < 1 for share in shares)
    assert replier.judge(PAIRS[1:2], sampling) == judgments[1:]


@pytest.mark.parametrize("modules", [{}, EVERYTHING])
def test_a_saved_adapter_gives_the_model_that_was_trained(tiny, modules):
    def logprobs(thinker):
        return logprobs_of(thinker, branches_of(thinker, [(PAIRS[0], ["A is better."])]))

    def loaded(*adapters):
        return load_merged(
            Weights(tiny, tuple(item.files() for item in adapters)), torch.float32, torch.device("cpu")
        )

    thinker, model = tuned(tiny, **modules)
    adapter = Adapter.of(model, tiny)
    torch.testing.assert_close(logprobs(loaded(adapter)), logprobs(thinker), atol=1e-3, rtol=0)
    assert not torch.allclose(logprobs(loaded(adapter.audio_path())), logprobs(loaded()), atol=1e-2)
    with pytest.raises(UserError, match="does not fit"):
        loaded(
            Adapter(
                adapter.config, {k.replace("layers.1", "layers.9"): v for k, v in adapter.weights.items()}
            )
        )


def test_an_encoder_that_is_trained_is_not_cached(tiny, tmp_path):
    thinker, _ = tuned(tiny, **EVERYTHING)
    ears, clip = Ears(thinker, Store(str(tmp_path))), PAIRS[0].clips["candidate_a"]
    before = ears.hear(clip).states()
    thinker.model.audio_tower.layers[0].fc1.lora_B.default.weight.data.mul_(3)
    assert not torch.allclose(ears.hear(clip).states(), before, atol=1e-3)
    assert (len(before), list(tmp_path.iterdir())) == (ears.hear(clip).tokens, [])


def test_the_encoder_runs_once_for_each_clip(tiny, tmp_path):
    thinker, runs = tuned(tiny)[0], []
    thinker.model.audio_tower.register_forward_hook(lambda *_: runs.append(1))
    for _ in range(2):
        prompter = Prompter(thinker, Ears(thinker, Store(str(tmp_path))), SYSTEM)
        for pair in PAIRS[:2] * 2:
            prompter.prompt(pair)
    assert len(runs) == 4


def test_a_transcript_cannot_end_the_turn(tiny):
    thinker = tuned(tiny)[0]
    prompt = Prompter(thinker, Ears(thinker), SYSTEM).prompt(Pair("", PAIRS[0].clips, {"text_a": END}))
    assert prompt.ids.count(thinker.special(END)) == 1


def test_the_small_models_new_weights_never_change(tiny):
    """Saved judges name the small model without holding it."""
    projector = load_file(f"{tiny}/model.safetensors")["thinker.audio_tower.proj.weight"]
    assert hashlib.sha256(projector.view(torch.uint8).numpy()).hexdigest()[:16] == "2423f4232c5d517c"


@pytest.mark.parametrize("model", ["tiny", "qwen3"])
def test_clips_that_are_encoded_together_come_out_as_they_do_alone(model, request, tmp_path, monkeypatch):
    thinker = load_merged(Weights(request.getfixturevalue(model)), torch.float32, torch.device("cpu"))
    clips = [*pair_of(0, 1.01, 2.037, 1.5).clips.values(), *pair_of(1, 1.02, 1.03).clips.values()]
    alone, runs = [Ears(thinker).hear(clip).states() for clip in clips], []
    monkeypatch.setattr("sc_ray.model.ears._BATCH_FRAMES", {"cpu": 400})
    thinker.model.audio_tower.register_forward_hook(lambda *_: runs.append(1))
    for _ in ("encoded", "stored"):
        heard = list(map(Ears(thinker, Store(str(tmp_path))).hear, clips))
        torch.testing.assert_close([item.states() for item in heard], alone, atol=1e-3, rtol=0)
        assert len(runs) == 2


def test_a_decoding_step_never_goes_back_to_the_host_so_a_gpu_can_record_it(tiny):
    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            seen.add(operation.overloadpacket.__name__)
            return operation(*arguments, **options or {})

    thinker, seen = tuned(tiny)[0], set()
    inputs = thinker.tensor([[20], [21]]), thinker.tensor([3, 5])
    with torch.no_grad():
        decoder = Decoder(thinker, Trunk.grow(thinker, [20, 21]).stem, [3, 5])
        with Operations():
            decoder._run(*inputs)
    assert "bmm" in seen and not seen & {
        "_local_scalar_dense",
        "nonzero",
        "lift_fresh",
        "equal",
        "is_nonzero",
    }
