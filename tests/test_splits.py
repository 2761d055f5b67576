import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.data.splits import assign_splits, leaks
from sc_ray.data.study import read_study
from tests.helpers import votes_of


def table_of(speakers, lines=None):
    numbers = range(len(speakers))
    return pd.DataFrame(
        {
            "pair_id": [f"p{n}" for n in numbers],
            "speaker": [f"s{speaker}" for speaker in speakers],
            "target_text": [f"line {line}" for line in lines or numbers],
            "candidate_a": [f"a{n}" for n in numbers],
            "candidate_b": [f"b{n}" for n in numbers],
        }
    )


@given(st.lists(st.integers(0, 59), max_size=100))
def test_speakers_and_clips_stay_together_and_voted_pairs_never_train(more):
    table = table_of([*range(60), *more])
    table.loc[1, "candidate_b"] = table.candidate_a[2]
    voted = table.pair_id[:30]
    split, _ = assign_splits(table, voted)
    assert (split.groupby(table.speaker).nunique() == 1).all()
    assert split[1] == split[2]
    assert set(split[:30]) == {"dev", "test"}
    assert set(split[30:60]) == {"train"}


@given(st.lists(st.integers(0, 80), max_size=40))
def test_adding_rows_moves_no_pair(more):
    before, after = table_of(range(40)), table_of([*range(40), *more])
    assert assign_splits(after, after.pair_id)[0][:40].equals(assign_splits(before, before.pair_id)[0])


def test_one_voice_is_split_by_line_and_the_user_is_told():
    table = table_of([0] * 80, [n // 2 for n in range(80)])
    split, notes = assign_splits(table, table.pair_id[:40])
    assert set(split) == {"train", "dev", "test"}
    assert (split.groupby(table.target_text).nunique() == 1).all()
    assert any("by line" in note for note in notes)


def test_given_splits_are_kept_and_a_blank_one_follows_its_speaker():
    table = table_of([0, 0, 1]).assign(split=["test", "", "train"])
    assert assign_splits(table, [])[0].tolist() == ["test", "test", "train"]


def test_a_given_split_that_shares_speakers_with_test_is_reported():
    [note] = leaks(table_of([0, 0]).assign(split=["test", "train"]))
    assert "s0" in note


def test_one_unvoted_pair_does_not_break_up_the_speakers():
    table = table_of([n // 2 for n in range(60)])
    assert assign_splits(table, table.pair_id[1:])[0].equals(assign_splits(table, table.pair_id)[0])


def test_marking_only_the_test_rows_of_one_voice_still_leaves_dev_and_train():
    table = table_of([0] * 80).assign(split=["test"] * 10 + [""] * 70)
    split, _ = assign_splits(table, table.pair_id[:40])
    assert (set(split[:10]), set(split[10:40]), set(split[40:])) == ({"test"}, {"dev", "test"}, {"train"})


def test_copies_of_a_clip_stay_together(tmp_path):
    table = table_of(range(60))
    for number in range(60):
        (tmp_path / f"a{number}").write_text(f"content {number // 3}")
    table.to_csv(tmp_path / "p.csv", index=False)
    votes_of("A" * 60).to_csv(tmp_path / "v.csv", index=False)
    split = read_study(tmp_path / "p.csv", tmp_path / "v.csv").pairs.split
    assert set(split) == {"dev", "test"}
    assert all(len(set(split[at : at + 3])) == 1 for at in range(0, 60, 3))
