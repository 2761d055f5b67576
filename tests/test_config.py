import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.recipe.config import load_config
from sc_ray.recipe.demo import DATA
from sc_ray.runtime.errors import UserError
from sc_ray.training.job import batches, learning_rate
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import SftSettings
from tests.helpers import ROOT


@pytest.mark.parametrize(
    "path", [*(ROOT / "configs").glob("*.yaml"), DATA / "config.yaml"], ids=lambda p: p.name
)
def test_shipped_configs_load(path):
    assert "calibrate" in load_config(path, []).stages


def test_a_shipped_config_goes_by_its_name_also_in_extends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("extends: 7b-rl")
    assert (
        load_config("7b-rl", [])
        == load_config("mine.yaml", [])
        == load_config(ROOT / "configs/7b-rl.yaml", [])
    )
    with pytest.raises(UserError, match=r"no config 8b.* 7b-rl"):
        load_config("8b", [])


def test_a_section_whose_keys_are_commented_out_changes_nothing(tmp_path):
    (tmp_path / "c.yaml").write_text("extends: small\nsft:\n  # epochs: 1\nhosted:\n")
    assert load_config(tmp_path / "c.yaml", []) == load_config("small", [])
    assert load_config(tmp_path / "c.yaml", ["hosted.attempts=2"]).hosted.attempts == 2


def test_set_changes_one_key_and_keeps_its_neighbours():
    before, after = (load_config(DATA / "config.yaml", sets).sft for sets in ([], ["sft.learning_rate=2e-5"]))
    assert after == before.model_copy(update={"learning_rate": 2e-5})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sft.epoch=2", "unknown key 'sft.epoch'. The keys there are: .*epochs"),
        ("sft.epochs=-1", "'sft.epochs' is -1"),
        ("measure.measures=[pitch]", "The measures are"),
        ("stages=[calibrate, measure]", "in the order"),
        ("stages=[label, sft]", "label needs calibrate"),
        ("sft={seed: 1, seed: 2}", "'seed' is there twice"),
        ("sft.seed=[1, 1]", "different ones"),
        ("sft.train_language=false", "at least one"),
        ("stages=[opd, sft]", "opd.teachers names sft, which is not among the stages before it"),
        ("stages=[sft, evaluate, opd]", "in the order"),
        ("sft.start=opd", "sft.start names opd"),
        ("opd.combine=sum_jsd", "needs two teachers"),
        ("sft.align_projector=true", "needs train_projector"),
        ("rl.completions=1", "'rl.completions' is 1"),
        ("rl.overlong_tokens=9999", "not be over reply_tokens"),
        ("epochs", "write KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_config(None, [override])


@given(st.integers(1, 50), st.integers(1, 3), st.integers(1, 9))
def test_each_epoch_has_every_example_once_and_every_step_learns(examples, epochs, size):
    settings = SftSettings(epochs=epochs, batch_size=size)
    schedule = batches([Lesson(n, {"A": 1}, Lesson(n, {"B": 1})) for n in range(examples)], 42, settings)
    seen = [(lesson.pair, *lesson.replies) for batch in schedule for lesson in batch]
    assert sorted(number for number, _ in seen) == sorted([*range(examples)] * epochs)
    assert len(set(seen)) == examples * min(epochs, 2)
    rates = [learning_rate(step + 1, len(schedule), settings) for step in range(len(schedule))]
    assert min(rates) > 0
    assert max(rates) == pytest.approx(settings.learning_rate)


def test_a_trained_projector_is_never_aligned():
    for override in ("model.start=judge", "model.base=Qwen/Qwen2.5-Omni-7B"):
        with pytest.raises(UserError, match="would undo"):
            load_config(ROOT / "configs" / "small.yaml", [override])


def test_the_7b_config_has_the_papers_settings():
    sft = load_config(ROOT / "configs" / "7b.yaml", []).sft
    assert sft == SftSettings(fraction=0.8, max_tokens=5120, precision="bfloat16")


def test_a_config_extends_others_key_by_key(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "a.yaml").write_text("sft: {epochs: 1, batch_size: 2, seed: [1, 2]}")
    (tmp_path / "shared" / "b.yaml").write_text("extends: a.yaml\nsft: {batch_size: 3}")
    (tmp_path / "c.yaml").write_text("extends: shared/b.yaml\nsft: {seed: [4]}")
    assert load_config(tmp_path / "c.yaml", []).sft == SftSettings(epochs=1, batch_size=3, seed=[4])
    (tmp_path / "c.yaml").write_text("extends: [shared/b.yaml, shared/../shared/a.yaml, c.yaml]")
    assert load_config(tmp_path / "c.yaml", []).sft.batch_size == 3


def test_each_documented_row_of_the_paper_is_a_config_unlike_the_others_in_its_table():
    tables = [part for part in (ROOT / "docs" / "paper.md").read_text().split("\n## ") if ".yaml` |" in part]
    assert len(tables) > 4
    for table in tables:
        rows = re.findall(r"\| `([\w-]+\.yaml)` \|(.*)\|", table)
        configs = [load_config(ROOT / "configs" / name, re.findall("`(.*?)`", sets)) for name, sets in rows]
        assert len({config.model_dump_json() for config in configs}) == len(rows) > 1
