"""Training and generation on a GPU, against the stock model on the CPU. They need no network, Ray or vLLM."""

import re

import pytest
import torch

from benchmarks.shapes import random_model
from sc_ray.model.base import Weights
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.forward import Trunk
from sc_ray.model.generation import Decoding, Draw
from sc_ray.model.small import save_checkpoint
from sc_ray.training.sft import sft_loss
from tests.jobs import Killed, adapter_in, job_in, metrics_in, opd_job, rl_job, train
from tests.stock import EVERYTHING, PAIRS, Stock, branches_of, prompts_of, trainable, tuned

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
DEVICE = "cuda"
PRECISIONS = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 0.005), (torch.bfloat16, 0.1)], ids=str
)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    config, tokenizer, weights = random_model(width=896, layers=2, encoder_layers=1, vocabulary=1024)
    save_checkpoint(folder := tmp_path_factory.mktemp("models") / "random", config, tokenizer, weights)
    return str(folder)


def both(base, dtype, **modules):
    thinker, adapter = tuned(base, **modules)
    stock = Stock(base, adapter)
    thinker.model.to(DEVICE)
    for weight in thinker.model.parameters():
        weight.data = weight.data.to(dtype)
    return thinker, adapter, stock


@PRECISIONS
@pytest.mark.parametrize("modules", [{}, EVERYTHING], ids=["frozen encoder", "everything"])
def test_loss_and_gradients_equal_the_stock_models(tiny, dtype, tolerance, modules):
    thinker, adapter, stock = both(tiny, dtype, **modules)
    work = [(pair, ["[[A]]", "B is much better."]) for pair in PAIRS]
    expected_loss, expected = stock.loss_and_gradients(work)
    thinker.model.train().gradient_checkpointing_enable({"use_reentrant": False})
    branches = branches_of(thinker, work)
    trunk = Trunk.grow(thinker, branches[0].prompt.system)
    loss = sft_loss(cut := trunk.cut(), branches) / sum(branch.reply_tokens for branch in branches)
    loss.backward()
    trunk.rejoin(cut).backward()
    assert loss.item() == pytest.approx(expected_loss, rel=tolerance / 10)
    for name, weight in trainable(adapter).items():
        assert (weight.grad.cpu() - expected[name]).norm() < tolerance * expected[name].norm(), name


@PRECISIONS
@pytest.mark.parametrize(
    "grammar", ["[0-9]{420}", "Say it: [a-z]{1,60}, and again: [a-z]{30}"], ids=["long", "uneven"]
)
def test_recorded_decoding_follows_the_stock_model_as_its_cache_grows_and_rows_end(
    tiny, dtype, tolerance, grammar
):
    thinker, _, stock = both(tiny, dtype)
    draws = [Draw(1, seed) for seed in range(2 * len(PAIRS))]
    generations = BatchedEngine(thinker).generate(prompts_of(thinker) * 2, Decoding(grammar), draws)
    assert len({tuple(generation.tokens) for generation in generations}) == len(draws)
    for pair, generation in zip(PAIRS * 2, generations, strict=True):
        assert re.fullmatch(grammar, thinker.tokenizer.decode(generation.tokens))
        for row, options in zip(
            stock.logprobs(pair, generation.tokens), generation.alternatives, strict=True
        ):
            ours = torch.tensor(list(options.values()), dtype=torch.float32)
            gaps = (ours - row[list(options)])[ours.isfinite()]
            assert gaps.max() - gaps.min() < tolerance


@pytest.mark.usefixtures("one_worker")
@pytest.mark.parametrize("stage", ["sft", "opd", "rl"])
def test_a_killed_training_resumes_to_the_same_weights(tiny, guesser, tmp_path, stage):
    changes = {"precision": "bfloat16", "lora_dropout": 0.1}
    job = {
        "sft": lambda folder: job_in(folder, tiny, align_projector=True, **changes),
        "opd": lambda folder: opd_job(folder, tiny, guesser, Weights(tiny), **changes),
        "rl": lambda folder: rl_job(folder, guesser, learning_rate=2e-5, completions=8, **changes),
    }[stage]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert train(job(whole))[0].device == DEVICE
    with pytest.raises(Killed):
        train(job(broken), kill_after=3)
    assert train(job(broken))[0].done == 2
    rows = [row for row in metrics_in(whole) if "loss" in row]
    assert rows and all(row["gradient_norm"] > 0 and row.get("engine_gap", 0) < 0.03 for row in rows)
    # The backward pass of a GPU's attention adds in no fixed order.
    ours, expected = (
        torch.cat(
            [weight.float().flatten() for name, weight in adapter_in(folder).items() if "lora_B" in name]
        )
        for folder in (broken, whole)
    )
    assert (ours - expected).norm() < 0.02 * expected.norm()
