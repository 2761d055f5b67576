"""Outside benchmarks, as small made-up tables in their layouts."""

import pandas as pd
import pytest

import sc_ray
from sc_ray.data.tables import write_table
from sc_ray.runtime.errors import UserError
from tests.helpers import ROOT, speech, votes_of

VOX_DUB, SPEECHJUDGE = (
    ROOT / "configs" / "benchmarks" / f"{name}.yaml" for name in ("vox-dub", "speechjudge")
)
ATTRIBUTES = ["voice_similarity", "emotion_similarity", "naturalness", "pronunciation", "sound_quality"]


@pytest.mark.parametrize("kind", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_wide_table_serves_as_pairs_and_votes_from_judging_to_ranking(tmp_path, calibrated, kind):
    (tmp_path / "audio").mkdir()
    rows = []
    for line in ("line18", "line19"):
        for name, source in {line: line, f"{line}-en-x": f"{line}-0", f"{line}-en-y": f"{line}-1"}.items():
            (tmp_path / "audio" / f"{name}.wav").symlink_to(speech(source))
        pair = {"utterance_id": line, "language": "en", "provider_A": "x", "provider_B": "y"}
        rows += [pair | {"user": n} | dict.fromkeys(ATTRIBUTES, v) for n, v in enumerate(["B", "B", "SAME"])]
    write_table(pd.DataFrame(rows), table := tmp_path / f"annotations.{kind}")
    judged = sc_ray.judge(table, calibrated, tmp_path / "ours.csv", both_orders=True, config=VOX_DUB)
    assert set(judged.pair_id) == {"line18-en-x-y", "line19-en-x-y"}
    result = sc_ray.evaluate(tmp_path / "ours.csv", table, table, config=VOX_DUB)
    assert (result.pairs, len(result.dimensions), result.overall_accuracy) == (2, 5, None)
    assert result.listeners.dimensions["timing"].pairwise_agreement == pytest.approx(1 / 3)
    assert (result.orders.dimensions["timing"], result.orders.dimensions["speaker"]) == (1, 0)
    assert sc_ray.rank(table, table, VOX_DUB).dimensions["artifacts"][0].systems[0].system == "y"


@pytest.fixture
def lists(tmp_path):
    table = pd.DataFrame(
        {
            "index": [0, 1],
            "rater": [["r1", "r2", "r3"], ["r1", "r2"]],
            "naturalness_annotation": [["A+1", "A+2", "B+1"], ["B+2", "Tie (both very good)"]],
        }
    )
    votes_of("AA").assign(pair_id=[0, 1]).to_csv(tmp_path / "ours.csv", index=False)
    return table


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_lists_of_votes_are_spread_over_their_raters(tmp_path, lists, kind):
    audio = {"audioA": [{"bytes": b"\xff\xfe", "path": None}] * 2} if kind == "parquet" else {}
    write_table(lists.assign(**audio), table := tmp_path / f"test.{kind}")
    result = sc_ray.evaluate(tmp_path / "ours.csv", table, table, config=SPEECHJUDGE)
    assert (result.overall_accuracy, result.human.overall_accuracy) == pytest.approx((0.5, (2 / 3 + 1) / 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rater": [["r1"], ["r1", "r2"]]}, "differ in length"),
        ({"naturalness_annotation": [["A+1"] * 3, ["C+1", "B+1"]]}, "row 2: verdict is 'C\\+1'"),
    ],
)
def test_faults_in_a_mapped_table_are_named(tmp_path, lists, change, message):
    write_table(lists.assign(**change), tmp_path / "test.jsonl")
    with pytest.raises(UserError, match=message):
        sc_ray.evaluate(tmp_path / "ours.csv", tmp_path / "test.jsonl", config=SPEECHJUDGE)


def test_a_long_table_maps_its_columns_dimensions_and_numbers(tmp_path):
    (tmp_path / "votes.csv").write_text(
        "Round 3\nItem;Who;Aspect;Pick\np0;a;Best;1\np1;a;best;-1\np2;a;Best;0\n"
    )
    votes_of("AAA").to_csv(tmp_path / "ours.csv", index=False)
    layout = [
        "tables.votes.columns={pair_id: Item, rater: Who, dimension: Aspect, verdict: Pick}",
        "tables.votes.verdicts={A: 1, B: -1, none: 0}",
    ]
    files = tmp_path / "ours.csv", tmp_path / "votes.csv"
    result = sc_ray.evaluate(*files, overrides=[*layout, "tables.votes.dimensions.overall=Best"])
    assert (result.overall_pairs, result.overall_accuracy) == (2, 0.5)
    with pytest.raises(UserError, match="no dimension 'worst'"):
        sc_ray.evaluate(*files, overrides=[*layout, "tables.votes.dimensions.overall=Worst"])
