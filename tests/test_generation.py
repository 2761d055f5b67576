import hashlib

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Sampling
from sc_ray.judges.replies import Replier
from sc_ray.judges.trained import Instructions
from sc_ray.model.adapter import adapter_files, merge_adapter
from sc_ray.model.ears import Ears
from sc_ray.model.forward import reply_logprobs
from sc_ray.model.generation import Draw, Engine
from sc_ray.model.prompts import END, Prompter
from sc_ray.model.thinker import load_thinker
from sc_ray.rubric.rubric import rubric_of
from sc_ray.runtime.store import Store
from tests.stock import SYSTEM, Stock, branches_of, pair_of, tuned

PAIRS = [pair_of(0, 1.5, 1.5), pair_of(1, 1.5, 1.5), pair_of(2, 0.4, 2.2, 1)]
INSTRUCTIONS = Instructions(rubric=rubric_of(["timing"]), system_prompt=SYSTEM, evidence_characters=20)


def test_batched_generation_follows_the_stock_models_probabilities(tiny):
    thinker, adapter = tuned(tiny)
    stock, prompter = Stock(tiny, adapter), Prompter(thinker, Ears(thinker), SYSTEM)
    generations = Engine(thinker).generate([prompter.prompt(pair) for pair in PAIRS], "[a-z ]{200}")
    assert len({len(generation.tokens) for generation in generations}) > 1
    for pair, generation in zip(PAIRS, generations, strict=True):
        inputs = stock.inputs(pair)
        ids = torch.cat([inputs["input_ids"], torch.tensor([generation.tokens])], dim=1)
        with torch.no_grad():
            logits = stock.model(**inputs | {"input_ids": ids, "attention_mask": torch.ones_like(ids)}).logits
        for row, options in zip(
            logits[0, -len(generation.tokens) - 1 : -1], generation.alternatives, strict=True
        ):
            options = {token: p for token, p in options.items() if p > 1e-20}
            ours = torch.tensor(list(options.values()))
            torch.testing.assert_close(ours / ours.sum(), row[list(options)].softmax(0), atol=1e-3, rtol=0)


def test_a_verdict_does_not_depend_on_its_batch_and_a_bad_pair_fails_alone(tiny):
    replier = Replier(tuned(tiny)[0], INSTRUCTIONS)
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


def test_a_draw_follows_the_tempered_probabilities_and_never_takes_a_forbidden_token():
    logits, draw = torch.tensor([-torch.inf, 0, 1, -torch.inf]), Draw(0.5, np.random.default_rng(0))
    counts = np.bincount([draw.token(logits) for _ in range(3000)], minlength=4)
    assert counts[0] == counts[3] == 0
    assert counts / 3000 == pytest.approx((logits / 0.5).softmax(0).numpy(), abs=0.02)


def test_sampled_replies_vote_and_a_rerun_draws_the_same(tiny):
    replier, sampling = Replier(tuned(tiny)[0], INSTRUCTIONS), Sampling(samples=6, temperature=2)
    judgments = replier.judge(PAIRS[:2], sampling)
    shares = [
        share for item in judgments for v in item.verdicts.values() for share in (v.p_a, v.p_tie, v.p_b)
    ]
    assert all(round(6 * share, 6).is_integer() for share in shares)
    assert any(0 < share < 1 for share in shares)
    assert replier.judge(PAIRS[1:2], sampling) == judgments[1:]


def test_a_saved_adapter_gives_the_model_that_was_trained(tiny):
    thinker, adapter = tuned(tiny)
    fresh = load_thinker(tiny, torch.float32, torch.device("cpu"))
    branches = branches_of(thinker, [(PAIRS[0], ["A is better."])])
    expected = reply_logprobs(thinker, branches)
    assert not torch.allclose(reply_logprobs(fresh, branches), expected, atol=1e-2)
    with torch.no_grad():
        thinker.model.audio_tower.proj.modules_to_save.default.weight.mul_(2)
    merge_adapter(fresh, adapter_files(adapter, tiny))
    torch.testing.assert_close(
        reply_logprobs(fresh, branches), reply_logprobs(thinker, branches), atol=1e-3, rtol=0
    )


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
