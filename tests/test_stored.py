"""What released versions stored still opens, and gives what it gave then. No fixture is ever made again."""

import shutil

import pytest

import sc_ray
from sc_ray.recipe import training
from tests.helpers import QUICK, STORED, speech
from tests.jobs import metrics_in, train

RUN = [
    QUICK,
    "model.base=mini",
    "sft={max_steps: 4, batch_size: 2, lora_rank: 1, lora_alpha: 8, lora_dropout: 0, learning_rate: 0.01, "
    "evaluations: 2, precision: float32, rationales: false, reference_summary: false}",
]
"""The settings of run-2, which was killed after its second step."""


@pytest.mark.parametrize(
    ("name", "clips", "p_a"),
    [
        ("calibrated-1", 3, 0.4538),
        ("trained-1", 2, 0.1807),
        ("run-2/calibrate/judge", 3, 0.457),
        ("run-2/sft/judge", 3, 0.4242),
    ],
)
def test_a_judge_of_pairs(name, clips, p_a):
    judge = sc_ray.load_judge(STORED / name)
    verdict = judge.compare(*map(speech, ("line18-0", "line18-1", "line18")[:clips])).verdicts["overall"]
    assert (verdict.verdict, verdict.p_a) == ("AB"[p_a < 0.5], pytest.approx(p_a, abs=1e-3))


def test_a_run_keeps_its_stages_and_resumes_from_its_checkpoint(
    study, tmp_path, one_worker, monkeypatch, capfd
):
    events, run = [], shutil.copytree(STORED / "run-2", tmp_path / "run")
    monkeypatch.setattr(training, "train_judge", lambda job, *_: events.extend(train(job)) or {})
    (config := tmp_path / "config.yaml").touch()
    sc_ray.run(config, study / "pairs.csv", study / "votes.csv", run, only="sft", overrides=RUN)
    assert (capfd.readouterr().err.count("up to date"), events[0].done) == (3, 2)
    assert [row["loss"] for row in metrics_in(run / "sft")] == pytest.approx(
        [19.5572, 16.2908, 16.4902, 12.2088], rel=2e-3
    )


def test_a_listening_test_keeps_its_answers(tmp_path):
    folder = shutil.copytree(STORED / "test-2", tmp_path / "test")
    (folder / "votes.csv").unlink()
    with sc_ray.annotate(None, folder) as test:
        assert test.export()[0].read_bytes() == (STORED / "test-2" / "votes.csv").read_bytes()
