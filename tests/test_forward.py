"""The proof that the tuned training path computes what the stock model does."""

import pytest
import torch
import torch.distributed as dist

from benchmarks.steps import join
from sc_ray.model import attention, forward, head
from sc_ray.model.adapter import CpuDropout
from sc_ray.model.base import Weights
from sc_ray.training.sft import sft_loss
from tests.stock import (
    EVERYTHING,
    SETTINGS,
    Stock,
    assert_same_gradients,
    branches_of,
    pair_of,
    trainable,
    tuned,
)

REPLIES = ["", "[[A]]", *(f"B is {'much ' * n}better, by {n}." for n in range(6))]
EQUAL = [(pair_of(0, 1.5, 1.5), REPLIES[1:2]), (pair_of(1, 1.5, 1.5), REPLIES[2:3])]
UNEQUAL = [(pair_of(0, 0.37, 2.013, 1.1), REPLIES[3:4]), (pair_of(1, 1.9, 0.1), REPLIES[4:6])]
CASES = {
    "equal clips": EQUAL,
    "unequal clips": UNEQUAL,
    "eight replies": [(pair_of(2, 1.2, 0.8, 1.0), REPLIES)],
    "a clip over 30 s": [(pair_of(3, 31.3, 1), REPLIES[1:2])],
}


MODULES = {
    "encoder, projector LoRA and language": EVERYTHING,
    "projector alone": {"train_language": False},
}


@pytest.mark.parametrize("case", [*CASES, *MODULES])
def test_loss_and_gradients_equal_the_stock_models(tiny, case, monkeypatch):
    thinker, adapter = tuned(tiny, **MODULES.get(case, {}))
    work = CASES.get(case, UNEQUAL)
    expected_loss, expected = Stock(tiny, adapter).loss_and_gradients(work)
    branches = branches_of(thinker, work)
    monkeypatch.setattr(head, "_LOGITS_AT_ONCE", 5 * thinker.model.vocab_size)
    layer_runs = []
    thinker.model.model.layers[0].input_layernorm.register_forward_hook(lambda *_: layer_runs.append(1))
    thinker.model.train()
    for checkpointing in (False, True):
        if checkpointing:
            thinker.model.gradient_checkpointing_enable({"use_reentrant": False})
        for kernel in (attention._fused, attention._blocked):
            monkeypatch.setattr(attention, "_causal", kernel)
            adapter.zero_grad()
            layer_runs.clear()
            trunk = forward.Trunk.grow(thinker, branches[0].prompt.system)
            cut = trunk.cut()
            loss = sft_loss(cut, branches) / sum(branch.reply_tokens for branch in branches)
            loss.backward()
            assert len(layer_runs) == 2 + checkpointing
            if (rest := trunk.rejoin(cut)).requires_grad:
                rest.backward()
            assert loss.item() == pytest.approx(expected_loss, rel=1e-5)
            assert_same_gradients(
                {name: weight.grad for name, weight in trainable(adapter).items()}, expected
            )


def test_bfloat16_attention_stands_keys_as_large_as_qwens():
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, heads, 200, 64) for heads in (4, 2, 2))
    query[..., :4] += 30
    key[..., :4] += 30
    inputs = [part.bfloat16() for part in (query, key, value)]
    exact = attention._fused(*(part.double() for part in inputs))
    assert (attention._blocked(*inputs) - exact).norm() < 0.01 * exact.norm()


def test_dropout_drops_its_share_keeps_the_mean_and_follows_torchs_seed():
    dropout, ones = CpuDropout(0.2), torch.ones(301, 303)
    first, again = (torch.manual_seed(0) and dropout(ones) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25]
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert first.equal(again) and not first.equal(dropout(ones))
    assert dropout.eval()(ones) is ones


def test_shared_tokens_are_in_the_row_once(tiny):
    thinker, _ = tuned(tiny)
    branches = branches_of(thinker, [*CASES["eight replies"], *EQUAL])
    own = sum(len(branch.prompt.ids) + branch.reply_tokens - len(branch.replies) for branch in branches)
    trunk = forward.Trunk.grow(thinker, branches[0].prompt.system)
    assert len(forward.pack(trunk, branches).embeddings_TW) == own


# Unequal numbers of pairs and forwards, then a worker with nothing to do.
SHARES = [([*UNEQUAL, *CASES["eight replies"]], EQUAL[:1]), (EQUAL, [])]


def zero_worker(rank, base, folder):
    from deepspeed.utils import safe_get_full_grad

    from sc_ray.training.learner import Learner

    torch.set_num_threads(1)
    join(rank, 2, folder)
    settings = SETTINGS.model_copy(update={"tokens_per_forward": 1})
    learner = Learner(Weights(base), settings, 0, torch.device("cpu"))
    weights, optimizer = learner.trainable, learner.optimizer
    for name, weight in trainable(tuned(base)[1]).items():
        optimizer.assign(weights[name], weight.detach())
    steps = []
    for shares in SHARES:
        loss = learner.backward(sft_loss, branches_of(learner.thinker, shares[rank]))
        gradients = {name: safe_get_full_grad(weight) for name, weight in weights.items()}
        norm = optimizer.step(1e-3)
        steps.append(
            (loss, gradients, norm, {name: weight.detach().clone() for name, weight in weights.items()})
        )
    torch.save(steps, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def test_two_zero_workers_make_the_stock_models_updates(tiny, tmp_path):
    torch.multiprocessing.spawn(zero_worker, (tiny, tmp_path), nprocs=2)
    stock = Stock(tiny, tuned(tiny)[1])
    weights = trainable(stock.model)
    optimizer = torch.optim.AdamW(weights.values(), lr=1e-3, weight_decay=0)
    for shares, first, second in zip(
        SHARES, *(torch.load(tmp_path / f"{n}.pt") for n in (0, 1)), strict=True
    ):
        loss, gradients, norm, updated = first
        expected_loss, expected = stock.loss_and_gradients([*shares[0], *shares[1]])
        assert loss == pytest.approx(expected_loss, rel=1e-5)
        assert_same_gradients(gradients, expected)
        for name, weight in weights.items():
            weight.grad = expected[name]
        assert norm == pytest.approx(torch.nn.utils.clip_grad_norm_(weights.values(), 1).item(), rel=1e-4)
        optimizer.step()
        optimizer.zero_grad()
        for name, weight in weights.items():
            assert torch.equal(updated[name], second[3][name])
            assert (updated[name] - weight).abs().mean() < 1e-6, name
        stock.model.load_state_dict(
            updated, strict=False
        )  # Adam magnifies rounding where a gradient is near 0.
