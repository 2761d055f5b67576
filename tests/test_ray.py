"""The commands on real Ray Data, Train and Serve, each in a network namespace of its own."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

import sc_ray
from sc_ray.data.pairs import read_pairs
from tests.helpers import COMMAND, QUICK, speech, tone, write_audio
from tests.island import ADDRESS, Island, press_ctrl_c, wait_for

URL = "http://127.0.0.1:8000"
CLIPS = {"candidate_a": speech("line18-0"), "candidate_b": speech("line18-1"), "reference": speech("line18")}
CALL_WITHOUT_TOKEN = """
import grpc, sys
try:
    grpc.insecure_channel(sys.argv[1]).unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=20)
except grpc.RpcError as error:
    print(error.code().name)
"""
ACTORS = "import ray; ray.init(); print([a['ActorClassName'] for a in ray._private.state.actors().values()])"


@pytest.fixture
def island():
    island = Island()
    yield island
    island.close()


@pytest.fixture
def run_command(study, tiny, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        f"model: {{base: {tiny}}}\n"
        "sft: {epochs: 3, batch_size: 4, learning_rate: 0.002, lora_rank: 8, evaluations: 2}"
    )
    tables = ["--pairs", study / "pairs.csv", "--votes", study / "votes.csv"]
    return [*COMMAND, "run", config, *tables, "--out", tmp_path / "run", "--set", QUICK]


def post(island, query="", **clips):
    fields = [f"-F{name}=@{path}" for name, path in (CLIPS | clips).items()]
    output = island.run(
        "curl", "-sS", "--noproxy", "*", "-w", "%{http_code}", *fields, f"{URL}/v1/compare{query}"
    )
    return int(output[-3:]), json.loads(output[:-3])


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
    assert report["judges"]["sft"]["test"]["unanswered"] == 0
    best = max(report["judges"], key=lambda name: report["judges"][name]["dev"]["overall_accuracy"])
    assert sc_ray.load_judge(run / "judge").name == best
    assert "running" not in island.run(*run_command)

    judges = {"calibrated": run / "calibrate" / "judge", "mine": shutil.move(run / "sft" / "judge", tmp_path)}
    with island.start(*COMMAND, "serve", judges["calibrated"], f"mine={judges['mine']}") as process:
        wait_for(process, "Serving")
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


def test_ctrl_c_in_training_leaves_no_process_and_no_finished_stage(island, run_command, tmp_path):
    with island.start(*run_command, "--set", "sft.epochs=100", "--set", "sft.evaluations=100") as process:
        wait_for(process, "Step ")
        press_ctrl_c(process)
    assert island.processes() == []
    assert not json.loads((tmp_path / "run" / "sft" / "sc-ray.json").read_text())["complete"]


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
    confined = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": b"only for this test".hex(),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    client = confined | {"RAY_ADDRESS": "127.0.0.1:6379", "SC_RAY_CACHE": str(tmp_path / "store")}
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--include-dashboard=false"]
    with tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with island.start(
            *start, "--num-cpus=4", f"--temp-dir={home}", "--block", HOME=home, **confined
        ) as head:
            wait_for(head, "Ray runtime started")
            island.run(*run_command, "--set", "sft.epochs=0.5", "--set", "sft.evaluations=1", **client)
            with island.start(*COMMAND, "serve", tmp_path / "run" / "judge", **client) as process:
                wait_for(process, "Serving")
                assert post(island)[0] == 200
                press_ctrl_c(process)
            actors = island.run(sys.executable, "-c", ACTORS, **client)
            assert all(name in actors for name in ("MapWorker", "RayTrainWorker", "ServeReplica"))
            assert head.poll() is None


def test_after_killing_a_worker_and_the_command_only_open_requests_are_repeated(island):
    script = "from benchmarks.label import kills; print('result', *kills(600, 16, 0.2).values())"
    after_worker, after_command, most_at_once = map(
        int, island.run(sys.executable, "-c", script).split()[-3:]
    )
    assert after_worker + after_command > 0
    assert max(after_worker, after_command) <= most_at_once == 16
    assert island.packets_sent() == 0
