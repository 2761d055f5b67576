"""The real vLLM engine, each time in a network namespace of its own. `.ci/vllm` runs these."""

import json
import sys

import pandas as pd
import pytest

import sc_ray
from tests.helpers import COMMAND
from tests.island import CLIPS, post, press_ctrl_c, ray_cluster, wait_for
from tests.stock import two_stage_judge

VLLM = ["--set", "generation.engine=vllm"]


def test_log_probabilities_follow_the_trainers_after_every_swap_and_in_rl_on_two_nodes(
    island, tiny, tmp_path
):
    with ray_cluster(island, "--num-cpus=1", "--num-gpus=1") as client:
        island.run(sys.executable, "-m", "tests.with_vllm.swaps", tiny, tmp_path, **client)


def test_stock_vllm_loads_an_export(island, tiny, tmp_path):
    island.run(sys.executable, "-m", "tests.with_vllm.exported", tiny, tmp_path)


def test_a_run_distils_and_judges_on_vllm_as_transformers_does(island, run_command, study, tmp_path):
    opd = "max_steps: 3, batch_size: 3, workers: 2, reply_tokens: 8, learning_rate: 0.002, lora_rank: 8"
    sets = [
        f"opd={{{opd}, evaluations: 1, precision: float32, train_projector: true, teachers: [model: base]}}",
        "sft={rationales: false, reference_summary: false}",
        "stages=[measure, calibrate, label, opd, evaluate]",
    ]
    with island.start(*run_command, *VLLM, *(f"--set={each}" for each in sets)) as process:
        wait_for(process, "Running 2 training workers, 1 actor of teacher 1, 1 vLLM actor on CPUs")
        assert any("ray::vLLM" in " ".join(other.cmdline()) for other in island.processes())
        assert island.open_ports() == []
        output = process.communicate()[0]
    assert process.returncode == 0, output
    assert (island.processes(), island.packets_sent()) == ([], 0)
    judge, tables = tmp_path / "run" / "opd" / "judge", [study / "pairs.csv", study / "votes.csv"]
    expected = sc_ray.judge(tables[0], judge, split="test")
    assert pd.read_csv(tmp_path / "run" / "evaluate" / "opd.csv").p_a.tolist() == pytest.approx(
        expected.p_a.tolist(), abs=2e-3
    )
    sc_ray.judge(tables[0], judge, tmp_path / "dev.csv", split="dev")
    dev = json.loads((judge / "sc-ray.json").read_text())["details"]["dev"]
    assert sc_ray.evaluate(tmp_path / "dev.csv", tables[1]).dimension_macro_f1 == dev["dimension_macro_f1"]


def test_a_served_judge_runs_on_vllm_with_all_its_weights(island, tiny, tmp_path):
    two_stage_judge(tiny, tmp_path / "judge")
    expected = sc_ray.load_judge(tmp_path / "judge").compare(*CLIPS.values()).model_dump()["verdicts"]
    with island.start(*COMMAND, "serve", tmp_path / "judge") as process:
        wait_for(process, "Serving")
        assert any("vllm/_C" in part.path for other in island.processes() for part in other.memory_maps())
        assert post(island)[1]["verdicts"] == {
            key: pytest.approx(item, abs=2e-3) for key, item in expected.items()
        }
        press_ctrl_c(process)
    assert (island.processes(), island.packets_sent()) == ([], 0)
