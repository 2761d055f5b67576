"""Jobs on a cluster of three nodes, with all data on S3, and what happens when a part of it dies."""

import json
import sys
import time

import pandas as pd
import pytest

import sc_ray
from benchmarks.provider import KEY, MODEL
from sc_ray.recipe import demo
from tests.helpers import COMMAND, QUICK, ROOT
from tests.island import CLIPS, post, wait_for

DATA, OUT = "s3://bucket/data", "s3://bucket/run"
PROVIDER = """
import time
from benchmarks.provider import serving
with serving(latency=1) as provider:
    provider.fault = lambda heard: print("heard", flush=True)
    print(provider.url, flush=True)
    time.sleep(3600)
"""
TRAINING = [
    *("max_steps=24", "epochs=99", "batch_size=4", "lora_rank=4", "lora_dropout=0"),
    *("evaluations=2", "checkpoint_steps=2", "workers=2", "precision=float32"),
]
LEARNS_THE_FORM = [
    "epochs=8",
    "batch_size=1",
    "learning_rate=0.002",
    "lora_rank=16",
    "lora_alpha=64",
    "lora_dropout=0",
    "evaluations=1",
]


def settings(tiny, stage="sft"):
    return [
        QUICK,
        f"model.base={tiny}",
        f"stages=[measure, calibrate, label, {'sft, ' * (stage == 'rl')}{stage}, evaluate]",
        "sft={rationales: false, reference_summary: false}",
        *(f"sft.{each}" for each in LEARNS_THE_FORM if stage == "rl"),
        *(f"{stage}.{each}" for each in TRAINING),
        "opd.teachers=[{model: base}]",
        "opd.reply_tokens=8",
        "rl.reply_tokens=90",
        "rl.completions=2",
        "rl.resamples=0",
        "placement.wait_seconds=60",
    ]


def options(tiny, stage="sft"):
    return [f"--set={each}" for each in settings(tiny, stage)]


def fetched(site, tmp_path):
    site.copy("get", "bucket/run", tmp_path / "fetched")
    return tmp_path / "fetched"


def metrics_in(run, stage):
    return pd.read_json(run / stage / "metrics.jsonl", lines=True).filter(
        ["step", "loss", "gradient_norm", "reward"]
    )


def kill_a_busy_node(site, job):
    while not site.kill_node_of("MapWorker"):
        assert job.poll() is None, job.stdout.read()
        time.sleep(0.1)


def unbroken(site, tiny, stage, tmp_path):
    """The same run on this machine alone."""
    data, config = tmp_path / "data", tmp_path / "desk" / "config.yaml"
    tables = ["--pairs", data / "pairs.csv", "--votes", data / "votes.csv"]
    site.island.run(
        *COMMAND,
        "run",
        config,
        *tables,
        "--out",
        tmp_path / "plain",
        *options(tiny, stage),
        f"--set={stage}.workers=1",
    )
    return tmp_path / "plain"


def test_the_demo_is_a_job_and_its_judge_is_served_while_a_training_runs(site, tmp_path):
    assert "evaluate: done" in site.finished("submit", "demo", "--out", OUT)
    site.finished("deploy", f"{OUT}/judge")
    patiently = ["--retry", 120, "--retry-delay", 1, "--retry-all-errors"]
    site.island.run("curl", "-fsS", "--noproxy", "*", *patiently, "127.0.0.1:8000/healthz")
    with site.job("train", "rl", demo.DATA / "config.yaml", demo.DATA, OUT, "--set=rl.max_steps=1") as job:
        wait_for(job, "Running ")
        status, answer = post(site.island)
        assert job.poll() is None
        output = job.communicate(timeout=900)[0]
    assert job.returncode == 0 and "rl: done" in output, output
    expected = sc_ray.load_judge(fetched(site, tmp_path) / "judge").compare(*CLIPS.values()).verdicts
    assert status == 200
    assert {name: each["p_a"] for name, each in answer["verdicts"].items()} == pytest.approx(
        {name: each.p_a for name, each in expected.items()}, abs=1e-3
    )


def test_labeling_ends_on_a_node_that_joined_and_pays_again_only_for_open_requests(site, tmp_path):
    with site.island.start(sys.executable, "-c", PROVIDER, cwd=ROOT) as provider:
        judge = f"openai:{MODEL}@{provider.stdout.readline().strip()}"
        asking = ["--set=label.samples=6", "--set=hosted.concurrency=2"]
        with site.job("label", judge, DATA, "s3://bucket/run/labels.jsonl", *asking) as job:
            for _ in range(10):
                assert provider.stdout.readline() == "heard\n"
            kill_a_busy_node(site, job)
            kill_a_busy_node(site, job)
            site.add_node()
            output = job.communicate(timeout=600)[0]
        assert job.returncode == 0 and KEY not in output, output
        data, plain = tmp_path / "data", tmp_path / "plain.jsonl"
        tables = [data / "pairs.csv", "--votes", data / "votes.csv"]
        site.island.run(*COMMAND, "label", *tables, "--judge", judge, "--out", plain, asking[0])
        provider.kill()
        requests = 10 + provider.stdout.read().count("heard")
    assert (fetched(site, tmp_path) / "labels.jsonl").read_text().replace(DATA, "data") == plain.read_text()
    assert len(plain.read_text().splitlines()) == 20
    assert 0 <= requests - 2 * 20 * 6 <= 2 * 2


def test_a_run_survives_a_lost_node_and_its_driver_and_comes_home(site, tiny, tmp_path):
    run = ["run", "config.yaml", DATA, OUT, *options(tiny)]
    with site.job(*run) as job:
        kill_a_busy_node(site, job)
        site.add_node()
        wait_for(job, "Step 12")
        [driver] = [each for each in site.island.processes() if each.name() == "sc-ray"]
        driver.kill()
        assert job.communicate()[0] and job.returncode != 0
    output = site.finished(*run)
    assert "label: up to date" in output and "Resuming after step" in output

    home, data = fetched(site, tmp_path), tmp_path / "data"
    plain = unbroken(site, tiny, "sft", tmp_path)
    pd.testing.assert_frame_equal(metrics_in(home, "sft"), metrics_in(plain, "sft"), rtol=5e-3)
    for name in ("label/labels.jsonl", "evaluate/calibrated.csv"):
        before = (home / name).read_text().replace(DATA, "../../data")
        assert before == (plain / name).read_text()
    before = json.loads((home / "sft" / "sc-ray.json").read_text())
    sc_ray.run(
        tmp_path / "desk" / "config.yaml",
        data / "pairs.csv",
        data / "votes.csv",
        home,
        only="evaluate",
        overrides=settings(tiny),
    )
    assert json.loads((home / "sft" / "sc-ray.json").read_text()) == before


@pytest.mark.parametrize("stage", ["sft", "opd", "rl"])
def test_a_training_that_loses_a_node_goes_on_with_fewer_workers(site, tiny, stage, tmp_path):
    with site.job("run", "config.yaml", DATA, OUT, *options(tiny, stage)) as job:
        wait_for(job, f"{stage}: running")
        wait_for(job, "Step 12:")
        assert site.kill_node_of("RayTrainWorker")
        output = job.communicate(timeout=900)[0]
    assert job.returncode == 0, output
    assert "Running 1 training worker" in output and "Resuming after step" in output
    ours, plain = (
        metrics_in(run, stage) for run in (fetched(site, tmp_path), unbroken(site, tiny, stage, tmp_path))
    )
    assert list(ours.step) == list(plain.step)
    # One worker rounds otherwise than two, so sooner or later RL samples another token.
    steps = 18 if stage == "rl" else len(plain)
    pd.testing.assert_frame_equal(ours[:steps], plain[:steps], rtol=5e-3, atol=1e-6)
