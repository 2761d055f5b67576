import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import Qwen2_5OmniForConditionalGeneration

import sc_ray
from sc_ray.model.adapter import Adapter, load_merged
from sc_ray.model.base import Weights
from sc_ray.model.export import write_merged
from sc_ray.model.thinker import load_thinker
from sc_ray.runtime.errors import UserError
from tests.stock import PAIRS, Stock, branches_of, logprobs_of, tuned, two_stage_judge


@pytest.mark.parametrize("adapter", [False, True])
def test_stock_transformers_loads_an_export_with_both_stages_and_the_audio_path(tiny, tmp_path, adapter):
    thinker, out = two_stage_judge(tiny, tmp_path / "judge"), tmp_path / "out"
    sc_ray.export(tmp_path / "judge", out, adapter)
    base = out / "base" if adapter else out
    model = Qwen2_5OmniForConditionalGeneration.from_pretrained(base, dtype=torch.float32)
    if adapter:
        PeftModel.from_pretrained(model, out)
    [branch] = branches_of(thinker, [(PAIRS[2], ["A is much the better one."])])
    [tokens] = branch.replies
    exported = Stock.of(model.thinker, base).logprobs(PAIRS[2], tokens)[range(len(tokens)), tokens]
    expected, untrained = (
        logprobs_of(each, [branch])
        for each in (thinker, load_thinker(tiny, torch.float32, thinker.model.device))
    )
    assert (exported - expected).norm() < 0.1 * (untrained - expected).norm()  # It is in bfloat16.
    with pytest.raises(UserError, match="new or empty folder"):
        sc_ray.export(tmp_path / "judge", out)


def test_a_calibrated_judge_has_no_weights_and_no_quicker_mode(calibrated, tmp_path):
    with pytest.raises(UserError, match="has no weights"):
        sc_ray.export(calibrated, tmp_path / "out")
    with pytest.raises(UserError, match="for trained judges"):
        sc_ray.load_judge(calibrated).verdicts_only()


def test_a_later_stages_change_below_the_step_of_bfloat16_is_kept_on_average(tiny, tmp_path):
    name = "model.layers.0.mlp.up_proj.weight"
    first, second = (Adapter.of(tuned(tiny, seed)[1], tiny) for seed in (1, 2))
    second = Adapter(second.config | {"lora_alpha": 0.2}, second.weights)
    weights = Weights(tiny).then(first.files())
    before, after = (
        load_merged(each, torch.bfloat16, torch.device("cpu")).model.get_parameter(name).float()
        for each in (weights, weights.then(second.files()))
    )
    change = second.applied(name, torch.zeros_like(before))
    assert ((before + change).bfloat16() == before).float().mean() > 0.8
    assert ((after - before) * change).sum() / change.square().sum() == pytest.approx(1, abs=0.05)
    write_merged(tmp_path, tiny, [first, second], torch.bfloat16)
    assert load_file(tmp_path / "model.safetensors")[f"thinker.{name}"].float().equal(after)
