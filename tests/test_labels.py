import json
import shutil

import pytest

import sc_ray
from sc_ray.data.pairs import Pair, pairs_of
from sc_ray.data.study import read_study
from sc_ray.judges.labels import Example, read_labels, without_held_out
from sc_ray.rubric.rubric import paper_rubric
from sc_ray.runtime.errors import UserError


def test_labels_are_the_judges_confident_verdicts_on_the_train_split(study, calibrated, tmp_path):
    labels = sc_ray.label(study / "pairs.csv", calibrated, tmp_path / "l.jsonl")
    votes = sc_ray.judge(study / "pairs.csv", calibrated, split="train").set_index(["pair_id", "dimension"])
    overall = votes.xs("overall", level="dimension")
    confident = overall.index[overall[["p_a", "p_b"]].max(axis="columns") >= 0.6]
    examples = read_labels(tmp_path / "l.jsonl", sc_ray.load_judge(calibrated).rubric)
    assert [example.pair.pair_id for example in examples] == list(confident)
    assert 0 < len(labels.rejected) == 20 - len(confident)
    assert (tmp_path / "l.rejected.jsonl").read_text().count("low confidence") == len(labels.rejected)
    for example in examples:
        assert example.reply.verdicts == votes.verdict[example.pair.pair_id].to_dict()
        assert len(example.pair.clips["candidate_a"].samples())


def test_a_label_that_contradicts_its_reply_or_lacks_a_dimension_is_refused(study, calibrated, tmp_path):
    record = sc_ray.label(study / "pairs.csv", calibrated, tmp_path / "l.jsonl").kept[0]
    with pytest.raises(UserError, match="the rubric also has speaker"):
        read_labels(tmp_path / "l.jsonl", paper_rubric())
    record["labels"]["overall"] = {"a": "b", "b": "a"}[record["labels"]["overall"]]
    (tmp_path / "l.jsonl").write_text(json.dumps(record))
    with pytest.raises(UserError, match="row 1: Its label for overall"):
        read_labels(tmp_path / "l.jsonl", sc_ray.load_judge(calibrated).rubric)


def test_labels_of_held_out_audio_are_dropped_under_any_name(study):
    tables = read_study(study / "pairs.csv", study / "votes.csv")
    train, dev, test = (pairs_of(tables.only(split).pairs)[0].clips for split in ("train", "dev", "test"))
    swapped_dev = {"candidate_a": dev["candidate_b"], "candidate_b": dev["candidate_a"]}
    one_test_clip = train | {"candidate_b": test["candidate_a"]}
    examples = [Example(Pair("new", clips), None) for clips in (train, swapped_dev, one_test_clip)]
    assert without_held_out(examples, tables) == examples[:1]


def test_a_command_replaces_only_its_own_earlier_result(study, calibrated, tmp_path):
    votes = shutil.copy(study / "votes.csv", tmp_path)
    with pytest.raises(UserError, match="not an earlier result"):
        sc_ray.judge(study / "pairs.csv", calibrated, votes)
    assert (tmp_path / "votes.csv").read_bytes() == (study / "votes.csv").read_bytes()
    sc_ray.judge(study / "pairs.csv", calibrated, tmp_path / "p.csv", split="test")
    sc_ray.judge(study / "pairs.csv", calibrated, tmp_path / "p.csv", split="dev")
    assert sc_ray.evaluate(tmp_path / "p.csv", study / "votes.csv", study / "pairs.csv").splits == ["dev"]
