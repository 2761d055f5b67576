"""The commands on real Ray Data, Train and Serve, each in a network namespace of its own."""

import json
import shutil
import sys
import time

import pandas as pd
import psutil
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

import sc_ray
from benchmarks.calls import exchange, write_call
from sc_ray.data.pairs import read_pairs
from sc_ray.model.base import Weights
from tests.helpers import COMMAND, QUICK, SCALED, STORED, tone, write_audio
from tests.island import ADDRESS, CLIPS, URL, post, press_ctrl_c, ray_cluster, send, wait_for
from tests.jobs import metrics_in, opd_job, train
from tests.voices import piper_files

CALL_WITHOUT_TOKEN = """
import grpc, sys
try:
    grpc.insecure_channel(sys.argv[1]).unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=20)
except grpc.RpcError as error:
    print(error.code().name)
"""
CALIBRATED = STORED / "calibrated-1"
ACTORS = "import ray; ray.init(); print([a['ActorClassName'] for a in ray._private.state.actors().values()])"


def test_the_island_notices_traffic_and_open_ports(island):
    script = (
        "import socket, time; server = socket.create_server(('', 5000)); "
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('198.51.100.9', 9)); print('sent', flush=True); "
        "time.sleep(60)"
    )
    with island.start(sys.executable, "-c", script) as process:
        wait_for(process, "sent")
        assert (island.packets_sent(), island.open_ports(), len(island.processes())) == (1, [5000], 1)


def test_a_run_trains_a_judge_and_both_kinds_are_served_on_a_confined_ray(island, run_command, tmp_path):
    run = tmp_path / "run"
    with island.start(*run_command, "--set", "sft.workers=2") as process:
        wait_for(process, "Step ")
        assert island.open_ports() == []
        output = process.communicate()[0]
    assert process.returncode == 0, output
    assert "one listener" in output
    assert island.processes() == []
    report = json.loads((run / "report.json").read_text())
    assert report["training"][-1]["loss"] < 0.7 * report["training"][0]["loss"]
    checkpoints = [row["dev_overall_accuracy"] for row in report["training"] if "dev_overall_accuracy" in row]
    assert len(checkpoints) == 2
    assert report["judges"]["sft"]["dev"]["overall_accuracy"] == max(checkpoints)
    assert [report["judges"]["sft"][key]["unanswered"] for key in ("test", "verdicts_only_test")] == [0, 0]
    best = max(report["judges"], key=lambda name: report["judges"][name]["dev"]["overall_accuracy"])
    assert sc_ray.load_judge(run / "judge").name == best
    assert "running" not in island.run(*run_command)

    judges = {"calibrated": run / "calibrate" / "judge", "mine": shutil.move(run / "sft" / "judge", tmp_path)}
    named = [judges["calibrated"], f"mine={judges['mine']}", f"calls={SCALED}"]
    with island.start(*COMMAND, "serve", *named) as process:
        wait_for(process, "Serving")
        call = write_call(tmp_path / "call.wav", *exchange())
        card = sc_ray.load_judge(SCALED).score(call, agent_channel="right").model_dump(exclude={"error"})
        assert send(island, "score?judge=calls", f"audio=@{call}", "agent_channel=right") == (200, card)
        for route, cause in {"score?judge=calls": "which channel", "score": "compares pairs"}.items():
            status, answer = send(island, route, f"audio=@{call}")
            assert (status, cause in answer["detail"]) == (422, True)
        for name, folder in judges.items():
            status, answer = post(island, f"?judge={name}")
            expected = sc_ray.load_judge(folder).compare(*CLIPS.values()).model_dump()["verdicts"]
            assert status == 200
            assert answer["verdicts"] == {
                key: pytest.approx(item, abs=1e-3) for key, item in expected.items()
            }
        status, answer = post(island, candidate_b=run / "report.json")
        assert (status, "candidate_b is damaged" in answer["detail"]) == (422, True)
        assert post(island, "?judge=other")[0] == 404
        assert json.loads(island.run("curl", "-sS", "--noproxy", "*", f"{URL}/healthz"))["status"] == "ok"
        # Each Serve replica opens a port on every interface, and Ray has no setting for that.
        for port in island.open_ports():
            assert "UNAUTHENTICATED" in island.run(
                sys.executable, "-c", CALL_WITHOUT_TOKEN, f"{ADDRESS}:{port}"
            )
        press_ctrl_c(process)
    assert (island.processes(), island.packets_sent()) == ([], 0)


def test_ctrl_c_in_training_leaves_no_process_and_a_rerun_resumes(island, run_command, tmp_path):
    run, brief = tmp_path / "run", ["rationales=false", "reference_summary=false", "epochs=4", "fraction=0.8"]
    arguments = [*run_command, *(f"--set=sft.{setting}" for setting in brief)]
    with island.start(*arguments) as process:
        wait_for(process, "Step ")
        press_ctrl_c(process)
    assert island.processes() == []
    assert not json.loads((run / "sft" / "sc-ray.json").read_text())["complete"]
    assert "Resuming after step" in island.run(*arguments)
    assert not list(run.glob("*/checkpoint-*"))
    steps = pd.read_json(run / "sft" / "metrics.jsonl", lines=True).step.tolist()
    assert steps == list(range(1, len(steps) + 1))


def test_ctrl_c_while_ray_starts_leaves_no_process(island, calibrated):
    with island.start(*COMMAND, "serve", calibrated) as process:
        command = psutil.Process(process.pid)
        while process.poll() is None and not command.children():
            pass  # No sleep: the hard case is an interrupt in the middle of a fork.
        press_ctrl_c(process)
    assert island.processes() == []


def test_the_default_measures_send_nothing_and_keep_no_telemetry(island, study, tmp_path, monkeypatch):
    read_pairs(study / "pairs.csv").head(1).to_csv(tmp_path / "pairs.csv", index=False)
    sc_ray.measure(tmp_path / "pairs.csv")  # Downloads the models, which the island could not.
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    private = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HF_HUB_CACHE": HF_HUB_CACHE, "SC_RAY_CACHE": ""}
    island.run(*COMMAND, "measure", tmp_path / "pairs.csv", "--out", tmp_path / "m.csv", **private)
    assert island.packets_sent() == 0
    assert {path.name for path in (tmp_path / "cache").iterdir()} - {"huggingface"} == {"sc-ray"}


def test_many_clips_are_measured_on_ray_data_with_the_same_values(island, tmp_path):
    for number in range(210):
        write_audio(tmp_path / f"{number}.wav", tone(0.3, hz=100 + number))
    (tmp_path / "5.wav").write_text("damaged")
    rows = "".join(f"{n},{n}.wav,{n + 105}.wav\n" for n in range(105))
    (tmp_path / "pairs.csv").write_text(f"pair_id,candidate_a,candidate_b\n{rows}")
    arguments = ["measure", tmp_path / "pairs.csv", "--out", tmp_path / "m.parquet", "--set", QUICK]
    with island.start(*COMMAND, *arguments) as process:
        while not any("MapWorker" in " ".join(other.cmdline()) for other in island.processes()):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        assert island.open_ports() == []
        assert "Measured 104 of 105 pairs" in process.communicate()[0]
    assert (island.processes(), island.packets_sent()) == ([], 0)
    (tmp_path / "few.csv").write_text(f"pair_id,candidate_a,candidate_b\n{rows[: rows.index('9,')]}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SC_RAY_CACHE", str(tmp_path / "other store"))
        direct = sc_ray.measure(tmp_path / "few.csv", overrides=[QUICK]).noise_margin_b
    assert pd.read_parquet(tmp_path / "m.parquet").noise_margin_b[:9].equals(direct.reset_index(drop=True))


def test_with_ray_address_the_work_runs_on_that_cluster(island, run_command, tmp_path):
    with ray_cluster(island, "--num-cpus=4") as client:
        client |= {"SC_RAY_CACHE": str(tmp_path / "store")}
        brief = "sft={epochs: 0.5, evaluations: 1, lora_rank: 4, rationales: false, reference_summary: false}"
        island.run(*run_command, "--set", brief, **client)
        live = tmp_path / "run" / "judge"
        with island.start(*COMMAND, "serve", live, "--watch", **client) as process:
            wait_for(process, "Serving")
            before = post(island)
            shutil.rmtree(live)
            wait_for(process, "Keeping the judges")
            assert (before[0], post(island)) == (200, before)
            shutil.copytree(CALIBRATED, live)
            wait_for(process, "Replaced")
            assert (
                post(island)[1]
                == sc_ray.load_judge(CALIBRATED).compare(*CLIPS.values()).model_dump(exclude={"error"})
                != before[1]
            )
            press_ctrl_c(process)
        write_call(tmp_path / "calls" / "a.wav", *exchange())
        options = ["--judge", SCALED, "--agent-channel", "right", "--out", tmp_path / "scores.csv"]
        assert "Scored 1 of 1" in island.run(*COMMAND, "score", tmp_path / "calls", *options, **client)
        piper_files()  # The island could not download them.
        (tmp_path / "lines.csv").write_text("line_id,text\none,Good morning.\n")
        options = ["--system", "tests.voices:Piper", "--out", tmp_path / "takes"]
        assert "4 takes, 4 of" in island.run(
            *COMMAND, "synthesize", tmp_path / "lines.csv", *options, **client
        )
        actors = island.run(sys.executable, "-c", ACTORS, **client)
        assert all(name in actors for name in ("MapWorker", "RayTrainWorker", "ServeReplica"))


def test_serve_deploy_grows_and_loses_no_request_to_a_replacement_or_a_kill(island, calibrated, tmp_path):
    with ray_cluster(island, "--num-cpus=4", dashboard=True) as client:
        island.run(sys.executable, "-m", "tests.deployed", tmp_path, calibrated, CALIBRATED, **client)
    assert island.packets_sent() == 0


def test_teachers_and_workers_are_placed_on_two_nodes_and_a_killed_teacher_changes_nothing(
    island, tiny, qwen3, tmp_path, one_worker
):
    with ray_cluster(island, "--num-cpus=3", "--num-gpus=3") as client:
        island.run(sys.executable, "-m", "tests.placed", tiny, qwen3, tmp_path / "placed", **client)
    train(opd_job(tmp_path / "plain", tiny, Weights(tiny), Weights(qwen3), epochs=3))
    for row, expected in zip(metrics_in(tmp_path / "placed"), metrics_in(tmp_path / "plain"), strict=True):
        assert row == pytest.approx(expected, rel=5e-3)


def test_a_hosted_judges_pool_follows_the_cluster_and_the_backlog_within_one_limit(island):
    with ray_cluster(island, "--num-cpus=1") as client:
        result = json.loads(island.run(sys.executable, "-m", "tests.elastic", **client).splitlines()[-1])
    assert result == {"pool sizes": [1, 2, 1], "repeated": 0, "most at once": 2}


def test_after_killing_a_worker_and_the_command_only_open_requests_are_repeated(island):
    script = "from benchmarks.label import kills; print('result', *kills(600, 16, 0.2).values())"
    after_worker, after_command, most_at_once = map(
        int, island.run(sys.executable, "-c", script).split()[-3:]
    )
    assert after_worker + after_command > 0
    assert max(after_worker, after_command) <= most_at_once == 16
    assert island.packets_sent() == 0
