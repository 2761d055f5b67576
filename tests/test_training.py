"""The training loop in plain torch process groups. `test_ray.py` runs it on Ray Train."""

import math
from dataclasses import replace

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file
from tensorboardX.proto.event_pb2 import Event

import sc_ray
from benchmarks.steps import join
from sc_ray.judges.saved import read_trained
from sc_ray.model.ears import Ears
from sc_ray.model.prompts import Prompter
from sc_ray.recipe import training
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import DRAFT
from sc_ray.training.checkpoints import Checkpoint, Checkpoints
from sc_ray.training.sft import labelled_branch, sft_loss
from tests.helpers import QUICK
from tests.jobs import CPU, PAIRS, RUBRIC, Killed, adapter_in, job_in, metrics_in, rl_job, train
from tests.stock import SYSTEM, pair_of

pytestmark = pytest.mark.usefixtures("one_worker")
DROPOUT = {"lora_dropout": 0.3, "precision": "bfloat16", "swap_sides": True, "align_projector": True}
SPARSE = {"completions": 2, "resamples": 1, "batch_size": 2, "epochs": 1}  # A worker may get no group.


def test_a_killed_training_resumes_to_the_very_same_weights_and_metrics(tiny, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(job_in(whole, tiny, **DROPOUT))
    with pytest.raises(Killed):
        train(job_in(broken, tiny, **DROPOUT), kill_after=3)
    [state] = broken.glob("checkpoint-*/state.safetensors")
    assert all("lora_" in name or "audio_tower.proj" in name for name in load_file(state).keys() - {"steps"})
    started, *steps = train(job_in(broken, tiny, **DROPOUT))
    assert (started.done, [row["step"] for row in steps]) == (2, [3, 4])
    torch.testing.assert_close(adapter_in(broken), adapter_in(whole), atol=0, rtol=0)
    assert metrics_in(broken) == metrics_in(whole)

    logged = {}
    for path in sorted((broken / "tensorboard").iterdir()):
        data = path.read_bytes()
        while data:  # A record is its length, a checksum, an event and a checksum.
            end = 12 + int.from_bytes(data[:8], "little")
            event, data = Event.FromString(data[12:end]), data[end + 4 :]
            for value in event.summary.value:
                logged.setdefault(value.tag, []).append(value.simple_value)
    assert logged["loss"] == pytest.approx([row["loss"] for row in metrics_in(whole)])
    assert len(logged["dev_overall_accuracy"]) == 1


def two_workers(rank, guesser, folder):
    base = guesser.base
    torch.set_num_threads(1)
    join(rank, 2, folder)
    events = train(job_in(folder / "one-then-two", base))
    assert events == [] if rank else events[0].done == 2
    train(job_in(folder / "two", base))
    train(rl_job(folder / "rl-two", guesser, **SPARSE))
    dist.destroy_process_group()


def test_one_worker_or_two_make_the_same_judge_and_resume_each_other(tiny, guesser, tmp_path):
    train(rl_job(tmp_path / "rl-one", guesser, **SPARSE))
    train(job_in(tmp_path / "one", tiny))
    with pytest.raises(Killed):
        train(job_in(tmp_path / "one-then-two", tiny), kill_after=2)
    torch.multiprocessing.spawn(two_workers, (guesser, tmp_path), nprocs=2)
    for row, alone in zip(*(metrics_in(tmp_path / f"rl-{n}") for n in ("two", "one")), strict=True):
        assert row == pytest.approx(alone, rel=5e-3, abs=1e-5)
    expected = adapter_in(tmp_path / "one")
    for name in ("two", "one-then-two"):
        for row, alone in zip(metrics_in(tmp_path / name), metrics_in(tmp_path / "one"), strict=True):
            assert all(row[key] == pytest.approx(alone[key], rel=1e-3) for key in ("loss", "gradient_norm"))
        for key, weight in adapter_in(tmp_path / name).items():
            assert (weight - expected[key]).abs().mean() < 1e-5, key
    states = [load_file(*(tmp_path / name).glob("checkpoint-*/state.safetensors")) for name in ("one", "two")]
    torch.testing.assert_close(*states, atol=2e-3, rtol=1e-2)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("poisoned", ["loss", "gradient"])
def test_what_is_not_finite_never_reaches_the_weights(tiny, tmp_path, precision, poisoned):
    from sc_ray.training.learner import Learner

    def loss(trunk, branches):
        weight = next(iter(learner.trainable.values()))
        poison = math.nan if poisoned == "loss" else (weight - weight.detach()).sum().sqrt()
        return sft_loss(trunk, branches) + poison

    job = job_in(tmp_path, tiny, precision=precision)
    learner = Learner(job.weights, job.settings, 0, CPU)
    before = {name: weight.clone() for name, weight in learner.trainable.items()}
    branch = labelled_branch(
        Prompter(learner.thinker, Ears(learner.thinker), SYSTEM), job.lessons[0], job.settings
    )
    with pytest.raises(UserError, match="not finite at update 1"):
        learner.update(loss, [branch], 0.01)
    torch.testing.assert_close(learner.trainable, before, atol=0, rtol=0)


def test_training_goes_on_from_a_judge_and_an_overlong_label_is_left_out(tiny, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train(job_in(first, tiny, train_encoder=True, train_projector="lora"))
    assert any(
        "audio_tower.layers" in name and "lora_B" in name and w.any() for name, w in adapter_in(first).items()
    )
    job = replace(job_in(second, tiny, max_tokens=200), weights=read_trained(first / "judge")[1])
    job.lessons[1] = replace(job.lessons[1], pair=replace(pair_of(0, 5, 5), pair_id="long"))
    started, step, *_ = train(job)
    assert list(started.skipped) == ["long"] and "over max_tokens" in started.skipped["long"]
    assert step["loss"] < 0.9 * metrics_in(first)[0]["loss"]
    assert read_trained(second / "judge")[1].adapters[:-1] == job.weights.adapters
    verdict = sc_ray.load_judge(second / "judge").verdicts_only().judge(PAIRS[:1])[0].verdicts["overall"]
    assert (verdict.rationale, verdict.p_a + verdict.p_b) == ("", pytest.approx(1))


def test_a_run_trains_each_seed_once_and_scores_the_untrained_model(tiny, study, tmp_path, monkeypatch):
    def run(*sets):
        sets = [QUICK, f"model.base={tiny}", f"sft={{{brief}}}", *sets]
        return sc_ray.run(None, study / "pairs.csv", study / "votes.csv", tmp_path, overrides=sets)

    def without_ray(job, generation, placement):
        jobs.append(job.name)
        return train(job)[0].skipped

    jobs, brief = [], "epochs: 0.3, evaluations: 1, lora_rank: 2, rationales: false, reference_summary: false"
    monkeypatch.setattr(training, "train_judge", without_ray)
    run("stages=[measure, calibrate, label, sft]")
    report = run("sft.seed=[42, 7]", "sft.baseline=true")
    assert jobs == list(report.judges)[1:] == ["sft", "sft-7", "untrained"]
    each = [report.judges[name].test.overall_accuracy for name in ("sft", "sft-7")]
    assert report.seeds["sft"].seeds["overall_accuracy"].values == each
    assert metrics_in(tmp_path / "sft")[0]["loss"] != metrics_in(tmp_path / "sft-7")[0]["loss"]
    assert not any(w.any() for name, w in adapter_in(tmp_path / "untrained").items() if "lora_B" in name)


def test_an_aligned_projector_tells_the_winners_from_the_losers(tiny, tmp_path):
    from sc_ray.training.align import align_projector
    from sc_ray.training.learner import Learner

    job = job_in(tmp_path, tiny)
    learner = Learner(job.weights, job.settings, 0, CPU)
    ears, projector = Ears(learner.thinker), learner.thinker.model.audio_tower.proj

    def agreement():
        gaps = [
            torch.sub(*(projector(ears.hear(c).states()).mean(0) for c in p.clips.values())) for p in PAIRS
        ]
        return torch.corrcoef(torch.stack(gaps)).min()

    before = agreement()
    align_projector(learner, ears, job.lessons, RUBRIC)
    assert before < 0.5 and agreement() > 0.8


def test_a_checkpoint_that_is_half_written_or_of_another_training_is_not_resumed(tmp_path):
    checkpoints = Checkpoints(str(tmp_path), "same")
    checkpoints.save(Checkpoint([{"step": 1}], b"first"))
    Folder(tmp_path / "checkpoint-b", "checkpoint").claim(["state.safetensors"])
    (tmp_path / "checkpoint-b" / f"{DRAFT}1").write_bytes(b"sec")
    assert checkpoints.latest().state == b"first"
    assert Checkpoints(str(tmp_path), "other").latest() == Checkpoint()
    checkpoints.save(Checkpoint([{"step": 1}, {"step": 2}], b"second"))
    assert (checkpoints.latest().state, len(list(tmp_path.iterdir()))) == (b"second", 1)
    checkpoints.discard()
    assert not list(tmp_path.iterdir())
