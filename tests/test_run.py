"""Runs of the calibrated judge, which are too small to start Ray. `test_ray.py` has those that train."""

import base64
import json
import re
import shutil

import pandas as pd
import pytest

import sc_ray
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair, read_pairs
from sc_ray.data.study import Study
from sc_ray.judges.labels import Example
from sc_ray.recipe import training
from sc_ray.recipe.config import Config
from sc_ray.recipe.stages import Stages
from sc_ray.rubric.reply import Reply
from sc_ray.rubric.rubric import rubric_of
from sc_ray.runtime import lease
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from tests.helpers import QUICK, ROOT, command, speech, votes_of

CONFIG = ROOT / "configs" / "calibrated.yaml"
ALL = ["measure", "calibrate", "label", "evaluate"]


@pytest.fixture
def data(study, tmp_path):
    return shutil.copytree(study, tmp_path / "data")


@pytest.fixture
def run(data, capsys):
    def stages_that_ran(*overrides, folder=data, **options):
        sets = [QUICK, f"stages={ALL}", *overrides]
        sc_ray.run(
            CONFIG, folder / "pairs.csv", folder / "votes.csv", folder / "run", overrides=sets, **options
        )
        return [
            line.split(":")[0] for line in capsys.readouterr().err.splitlines() if line.endswith("running.")
        ]

    return stages_that_ran


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


def flip(prefix):
    def change(votes):
        flipped = votes.verdict.replace({"A": "B", "B": "A"})
        return votes.assign(verdict=votes.verdict.mask(votes.pair_id.str.startswith(prefix), flipped))

    return change


def test_a_run_leaves_a_judge_its_predictions_and_a_report_that_agree(run, data):
    assert run() == ALL
    report = json.loads((data / "run" / "report.json").read_text())
    again = sc_ray.judge(data / "pairs.csv", data / "run" / "judge", split="test")
    assert pd.read_csv(data / "run" / "predictions.csv").verdict.tolist() == again.verdict.tolist()
    result = sc_ray.evaluate(data / "run" / "predictions.csv", data / "votes.csv", data / "pairs.csv")
    assert report["judges"]["calibrated"]["test"]["overall_accuracy"] == result.overall_accuracy
    assert f"{result.overall_accuracy:.1%} of 10 test pairs" in (data / "run" / "report.html").read_text()


def test_the_report_stands_alone_plays_the_disagreements_and_keeps_text_as_text(run, data):
    edit(data / "votes.csv", flip("line18"))
    edit(data / "pairs.csv", lambda pairs: pairs.assign(system_a="<script>a", system_b="b", mood="<i>"))
    run("evaluate={both_orders: true, by: [mood]}")
    page, saved = ((data / "run" / f"report.{kind}").read_text() for kind in ("html", "json"))
    report = json.loads(saved)
    assert report["judges"]["calibrated"]["test"]["orders"]["dimensions"]["timing"] == 1
    assert list(report["rankings"]) == ["listeners", "judge"]
    assert "&lt;script&gt;a" in page and "&lt;i&gt;" in page
    assert "<script" not in page and "<i>" not in page and str(data) not in page + saved
    links = re.findall(r'(?:src|href)="([^#][^"]*)"', page)
    assert len(links) == 3 * len(report["disagreements"]) > 0
    played = Clip("", base64.b64decode(links[1].removeprefix("data:audio/flac;base64,"))).samples()
    row = pd.read_csv(data / "pairs.csv").set_index("pair_id").loc[report["disagreements"][0]["pair_id"]]
    assert played == pytest.approx(Clip.of(data / row.candidate_a, "").samples(), abs=1e-3)


def test_a_rerun_does_only_what_has_changed(run, data):
    run()
    assert run() == []
    assert run("label.min_confidence=0.7") == ["label"]
    assert run("calibrate.recipe=paper") == ALL[1:]
    edit(data / "votes.csv", flip("line12"))
    assert run("calibrate.recipe=paper") == ALL[1:]
    shutil.copy(speech("line05"), data / "audio" / "line00-0.ogg")
    assert run("calibrate.recipe=paper") == ["label"]
    shutil.rmtree(data / "run" / "calibrate" / "judge")
    (data / "run" / "evaluate" / "calibrated.csv").unlink()
    assert run("calibrate.recipe=paper") == ["calibrate", "evaluate"]


def test_test_votes_change_the_report_and_nothing_else(run, data):
    def accuracy():
        report = json.loads((data / "run" / "report.json").read_text())
        return report["judges"]["calibrated"]["test"]["overall_accuracy"]

    run()
    before = accuracy()
    edit(data / "votes.csv", flip("line18"))
    assert run() == []
    assert accuracy() == pytest.approx(1 - before)


def test_a_run_that_moves_with_its_data_redoes_nothing(run, data):
    run()
    assert run(folder=data.rename(data.with_name("moved"))) == []


def test_a_run_that_is_copied_away_from_its_data_redoes_nothing_and_its_labels_follow(run, data, tmp_path):
    run()
    (elsewhere := tmp_path / "far" / "away").mkdir(parents=True)
    shutil.copytree(data / "run", elsewhere / "run")
    for name in ("pairs.csv", "votes.csv"):
        (elsewhere / name).write_text((data / name).read_text().replace("audio/", f"{data}/audio/"))
    assert [run(folder=elsewhere) for _ in range(2)] == [[], []]
    copied, own = (read_pairs(folder / "run" / "label" / "labels.jsonl") for folder in (elsewhere, data))
    assert copied.equals(own)


def test_a_second_run_in_a_folder_is_refused_and_a_dead_ones_lease_is_taken_over(run, data, monkeypatch):
    run()
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.05)
    with lease.leased(str(data / "run")) as check:
        with pytest.raises(UserError, match="is using"):
            run()
        check()
        [held] = (data / "run").glob(".sc-ray-lease-*")
        left = held.read_text()
    held.write_text(left)
    assert (run(), list((data / "run").glob(".sc-ray-lease-*"))) == ([], [])

    monkeypatch.setattr(lease, "BEAT_SECONDS", 60)
    monkeypatch.setattr(lease, "SILENT_BEATS", 0)
    with lease.leased(str(data / "run")) as check:  # As if it were paused.
        run()
        with pytest.raises(UserError, match="took over"):
            check()


def test_a_dry_run_places_and_sizes_the_papers_model_from_its_config_alone(study, tiny, tmp_path):
    base = shutil.copytree(tiny, tmp_path / "7b", ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((base / "config.json").read_text())
    widths = {
        "hidden_size": 3584,
        "intermediate_size": 18944,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
    }
    config["thinker_config"]["text_config"] |= widths | {
        "num_hidden_layers": 28,
        "vocab_size": 152_064,
        "head_dim": 128,
        "layer_types": None,
    }
    (base / "config.json").write_text(json.dumps(config))
    sets = [f"model.base={base}", "placement.gpus=8", "opd.teachers=[{model: base}]"]
    result = sc_ray.preview(
        ROOT / "configs" / "7b-opd-rl.yaml", study / "pairs.csv", study / "votes.csv", overrides=sets
    )
    opd = result.stages[3]
    assert (opd.name, opd.placement) == ("opd", "7 training workers, 1 actor of teacher 1 on 8 GPUs")
    assert opd.gigabytes["teacher 1"] == pytest.approx(2 + 2 * 7.6, abs=0.1)
    assert opd.gigabytes["teacher 1"] < result.serving_gigabytes < opd.gigabytes["worker"] < 40


def test_only_runs_one_stage_and_needs_the_earlier_ones(run):
    with pytest.raises(UserError, match="calibrate needs measure"):
        run(only="calibrate")
    assert [run(only=name) for name in ALL] == [[name] for name in ALL]


def test_a_run_does_not_start_from_the_judge_that_it_would_replace(run, data):
    with pytest.raises(UserError, match="would replace it"):
        run("stages=[measure, calibrate, label, sft]", f"model.start={data / 'run' / 'sft' / 'judge'}")


def test_a_training_of_format_1_is_still_up_to_date(tmp_path):
    stage = Folder(tmp_path / "sft", "stage")
    key = "c57a0359921cd5eeac13f96061ffae2c3d33dd7ad3737df9583ecc5577950009"
    stage.save({"metrics.jsonl": b'{"step": 1}'}, {"inputs": key, "judge": None})
    pair = Pair("p", {"candidate_a": Clip("a", b"a"), "candidate_b": Clip("b", b"b")})
    examples = [Example(pair, Reply("", {"overall": "Warm."}, {"overall": "A"}))]
    dev = Study(pd.DataFrame({"pair_id": ["p0"]}), votes_of("A"))
    stages = Stages(Folder(tmp_path, "run"), only="evaluate")  # So it may not train.
    assert training.train("sft", stages, Config(), rubric_of([]), examples, dev) == {"sft": [{"step": 1}]}


def test_a_folder_that_is_not_a_run_is_left_alone(run, data):
    (data / "run").mkdir()
    (data / "run" / "report.html").write_text("mine")
    with pytest.raises(UserError, match="left as it is"):
        run()
    assert [(path.name, path.read_text()) for path in (data / "run").iterdir()] == [("report.html", "mine")]


def test_files_that_the_user_added_or_edited_survive_a_rerun(run, data):
    run()
    (data / "run" / "judge" / "notes.txt").write_text("mine")
    run("calibrate.recipe=paper")
    assert (data / "run" / "judge" / "notes.txt").read_text() == "mine"
    (data / "run" / "label" / "labels.jsonl").write_text("corrected")
    with pytest.raises(UserError, match=r"labels.jsonl has changed"):
        run()
    assert (data / "run" / "label" / "labels.jsonl").read_text() == "corrected"


def test_a_file_that_the_user_put_where_a_result_goes_is_not_replaced(run, data):
    run("stages=[measure, calibrate]")
    (data / "run" / "predictions.csv").write_text("mine")
    with pytest.raises(UserError, match="not made by sc-ray"):
        run()
    assert (data / "run" / "predictions.csv").read_text() == "mine"


def test_a_damaged_test_clip_counts_as_wrong(run, data):
    (data / "audio" / "line18-0.ogg").write_bytes(b"")
    run()
    figures = json.loads((data / "run" / "report.json").read_text())["judges"]["calibrated"]["test"]
    assert (figures["overall_pairs"], figures["unanswered"] >= 4) == (10, True)
    assert figures["overall_accuracy"] <= 0.6


def test_users_text_stays_text_in_the_report(run, data):
    edit(data / "votes.csv", lambda votes: votes.replace("timing", "<script>x</script>"))
    run()
    page = (data / "run" / "report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script" not in page


def test_a_run_and_its_judge_work_at_a_uri(study):
    sc_ray.run(CONFIG, study / "pairs.csv", study / "votes.csv", "memory://runs/one", overrides=[QUICK])
    assert sc_ray.load_judge("memory://runs/one/judge").rubric.names == ["timing", "artifacts", "overall"]


def test_a_wrong_key_is_one_message_before_any_work(data):
    tables = ["--pairs", data / "pairs.csv", "--votes", data / "votes.csv"]
    result = command("run", CONFIG, *tables, "--out", data / "run", "--set", "sft.epoch=1")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "unknown key 'sft.epoch'" in result.stderr
    assert not (data / "run").exists()
