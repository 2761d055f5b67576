"""`import`. The exports here are made up, in the columns that each tool's source writes."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sc_ray
from sc_ray import UserError
from sc_ray.collection.past.voting import _ring
from sc_ray.data.study import read_study
from tests.helpers import SHARED, command
from tests.test_pairing import touch

MUSHRA = (
    "session_test_id,email,session_uuid,trial_id,rating_stimulus,rating_score,rating_time,rating_comment\n"
)
SETUP = """
testId: t
pages:
  - type: generic
    content: Remember: listen closely.
  - - random
    - type: mushra
      id: 01
      reference: configs/ref/one.wav
      stimuli: {C1: configs/old/one.wav, C2: configs/new/one.wav}
"""


@pytest.fixture
def audio(tmp_path):
    return touch(
        tmp_path / "audio",
        [f"{system}/{line}.wav" for system in ("old", "new", "ref") for line in ("one", "two")],
    )


def imported(audio, text, *overrides, name="results.csv", **options):
    (audio.parent / name).write_text(text)
    return sc_ray.import_results(audio.parent / name, audio, overrides=overrides, **options)


def winners(made):
    """By line, rater and dimension, the folder of the clip that won."""
    rows = made.votes.merge(made.pairs)
    folders = {
        side: rows[f"candidate_{side.lower()}"].map(lambda path: Path(path).parent.name) for side in "AB"
    }
    winner = folders["A"].where(rows.verdict == "A", folders["B"]).mask(rows.verdict == "Tie", "Tie")
    lines = rows.candidate_a.map(lambda path: Path(path).stem)
    return dict(zip(zip(lines, rows.rater, rows.dimension, strict=True), winner, strict=True))


def both(line, rater, quality, overall=None):
    votes = {(line, rater, "quality"): quality, (line, rater, "overall"): overall or quality}
    return {key: value for key, value in votes.items() if key[2] != "overall" or value != "Tie"}


def test_webmushra_screens_on_the_hidden_reference_and_ties_within_the_margin(audio, tmp_path):
    scores = {"u1": (100, 40, 80), "u2": (90, 55, 50), "u3": (70, 90, 10), "u4": (95, 60, 60)}
    rows = [
        f"t,,{rater},01,{stimulus},{score},900,\n"
        for rater, each in scores.items()
        for stimulus, score in zip(("reference", "C1", "C2", "anchor35"), (*each, 20), strict=True)
    ]
    (tmp_path / "test.yaml").write_text(SETUP)
    made = imported(audio, MUSHRA + "".join(rows), setup=tmp_path / "test.yaml")
    assert winners(made) == both("one", "u1", "new") | both("one", "u2", "Tie", "old") | both(
        "one", "u4", "Tie"
    )
    assert (made.screened.to_numpy().tolist(), len(made.unmatched)) == ([["u3", 1, 1]], 0)
    assert list(made.pairs.reference) == [f"{audio}/ref/one.wav"]

    options = ["--audio", audio, "--setup", tmp_path / "test.yaml", "--out", tmp_path / "past"]
    assert "Screened out: u3" in command("import", tmp_path / "results.csv", *options).stdout
    study = read_study(tmp_path / "past" / "pairs.csv", tmp_path / "past" / "votes.csv")
    assert (list(study.pairs.candidate_a), len(study.votes)) == (list(made.pairs.candidate_a), 5)


def test_an_old_webmushra_file_needs_no_session_ids_or_setup(audio):
    rows = "t,one,old,10\nt,one,new,90\nt,one,old,70\nt,one,new,30\n"
    made = imported(audio, f"session_test_id,trial_id,rating_stimulus,rating_score\n{rows}")
    session = f"{audio.parent}/results.csv session"
    assert winners(made) == both("one", f"{session} 1", "new") | both("one", f"{session} 2", "old")


def test_p808_votes_pair_by_worker_where_workers_overlap_and_else_by_means(audio):
    votes = [
        ("w1", "old/one", 2),
        ("w1", "new/one", 4),
        ("w2", "old/two", 5),
        ("w3", "new/two", 3),
        ("w1", "gone/two", 1),
    ]
    rows = [
        f"h,{who},https://host.example/x/{clip}.wav?sig=secret,a.wav,{vote},MOS\n"
        for who, clip, vote in votes
    ]
    made = imported(audio, "HITId,workerid,file,short_file_name,vote,question_type\n" + "".join(rows))
    assert winners(made) == both("one", "w1", "new") | both("two", "mean", "old")
    assert list(made.unmatched["clip"]) == ["https://host.example/x/gone/two.wav"]
    means = "file_url,n,MOS_BAK,std_bak,MOS_OVRL\nhttps://h/old/one.wav,5,3.0,1,3.1\nhttps://h/new/one.wav,5,3.2,1,3.0\n"
    assert winners(imported(audio, means)) == {
        ("one", "mean", "background"): "Tie",
        ("one", "mean", "overall"): "old",
    }


def test_a_p808_cmos_favours_the_processed_clip(audio, tmp_path):
    results = "file_url,n,CMOS,std,95%CI,short_file_name\nhttps://h/new/one.wav,8,-1.5,1,1,one.wav\n"
    with pytest.raises(UserError, match="--setup"):
        imported(audio, results)
    (tmp_path / "clips.csv").write_text(
        "rating_clips,references\nhttps://h/new/one.wav,https://h/ref/one.wav\n"
    )
    assert winners(imported(audio, results, setup=tmp_path / "clips.csv")) == both("one", "mean", "ref")


def label_studio(data, *annotations):
    def annotation(rater, values):
        results = [{"from_name": name, "to_name": name, "value": value} for name, value in values.items()]
        return {"completed_by": rater, "was_cancelled": rater == 9, "result": results}

    return {"id": 1, "data": data, "annotations": [annotation(*each) for each in annotations]}


def test_label_studio_pairwise_choices_and_ratings(audio):
    clips = {
        "audio2": "/data/local-files/?d=x/new/one.wav",
        "audio1": "s3://b/old/one.wav",
        "ref": "ref/one.wav",
    }
    answers = {
        "overall": {"selected": "left"},
        "Timing": {"choices": ["Audio B is better"]},
        "why": {"text": ["?"]},
    }
    made = imported(audio, json.dumps([label_studio(clips, (4, answers), (9, answers))]), name="x.json")
    assert winners(made) == {("one", "4", "overall"): "old", ("one", "4", "timing"): "new"}
    assert list(made.pairs.reference) == [f"{audio}/ref/one.wav"]

    unordered = json.dumps(
        [label_studio({"ours": "new/one.wav", "base": "old/one.wav"}, (4, {"pw": {"selected": "left"}}))]
    )
    with pytest.raises(UserError, match="which was first"):
        imported(audio, unordered, name="x.json")
    made = imported(audio, unordered, "imports.columns={audio_a: ours, audio_b: base}", name="x.json")
    assert winners(made) == both("one", "4", "new")

    touch(audio, ["old/3_old.wav", "new/3_new.wav"])
    values = {"old": {"rating": 4}, "new": {"choices": ["2 - Poor"]}}
    tasks = [
        label_studio({"audio": f"/data/upload/7/0a1b2c3d-3_{name}.wav"}, ({"id": 4}, {"mos": values[name]}))
        for name in values
    ]
    made = imported(audio, json.dumps(tasks), r"imports.pattern=(?P<line>\d+)_(?P<system>\w+)", name="x.json")
    assert set(winners(made).values()) == {"old"}


@pytest.mark.parametrize(
    ("text", "sets", "expected"),
    [
        ("rater,trial,file,score\nr,1,old/one,2\nr,2,new/one,4\n", [], both("one", "r", "new")),
        (
            "Our test\n\nListener;System;Utterance;MOS\nr;OLD;one;3,5\nr;new;one;4\n",
            [],
            both("one", "r", "new"),
        ),
        ("file,mos\nold/one.wav,4.2\nnew\\one.flac,4.0\n", [], both("one", "mean", "Tie", "old")),
        (
            "file,mos\nold/one.wav,4.2\nnew/one.wav,4.0\n",
            ["imports.tie_margin=0.1"],
            both("one", "mean", "old"),
        ),
        (
            "rater,file_a,file_b,cmos\nr,old/one,new/one,2\n",
            ["imports.cmos_favours=b"],
            both("one", "r", "new"),
        ),
        (
            "rater,file_a,file_b,cmos\nr,old/one,new/one,2\n",
            ["imports.cmos_favours=a"],
            both("one", "r", "old"),
        ),
        (
            "line,system_1,system_2,winner\none,old,new,new\none,new,old,B\n",
            [],
            both("one", "row 1", "new") | both("one", "row 2", "old"),
        ),
        (
            "rater,clip_a,clip_b,choice\nr,old/one,new/one,A\nr,new/one,old/one,A\n",
            [],
            both("one", "r", "Tie"),
        ),
        (
            "who,x,y,pick\nr,old/one,new/one,2\n",
            ["imports={columns: {rater: who, audio_a: x, audio_b: y, choice: pick}, choices: {2: B}}"],
            both("one", "r", "new"),
        ),
        (
            "file,Pace,Tone\nold/one,1,5\nnew/one,3,2\n",
            ["imports={scores: [Pace, Tone], overall: Tone}"],
            {
                ("one", "mean", "pace"): "new",
                ("one", "mean", "tone"): "old",
                ("one", "mean", "overall"): "old",
            },
        ),
    ],
)
def test_plain_tables(audio, text, sets, expected):
    assert winners(imported(audio, text, *sets)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file_a,file_b,cmos\nold/one,new/one,2\n", "--cmos-favours"),
        ("file_a,file_b,choice\nold/one,new/one,1\n", "row 2: the choice is '1'"),
        ("line,system_a,system_b,choice\none,B,A,A\n", "a side or a system"),
        ("file,mos\none.wav,4\ntwo.wav,3\n", "It could be"),
        ("file,mos\nold/one,good\n", "row 2: score is 'good'"),
        ("file,dimension,mos\nold/one,x,4\nnew/one,y,4\n", "imports.overall"),
        ("file,mos\nold/one,999\nnew/one,4\n", "no usual scale"),
        ("file_a,file_b,dimension,choice\nold/one,new/one,overall,tie\n", "there is no vote"),
        ("rater,remark\nr,fine\n", "Its columns are: rater, remark"),
        ("session_test_id,trial_id,choice_answer\nt,1,correct\n", "which clip is the reference"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_cause(audio, text, cause):
    with pytest.raises(UserError, match=cause):
        imported(audio, text)


@pytest.mark.parametrize(
    "layout", ["{s}/v{n}/take.wav", "{s}/wavs/{n}.wav", "utt{n}/{s}.wav", "flat/{s}_{n}.wav"]
)
def test_systems_and_lines_are_found_in_the_usual_layouts(tmp_path, layout):
    clips = [(s, n, layout.format(s=s, n=n)) for s in ("old", "new") for n in (1, 2, 3)]
    audio, named = touch(tmp_path / "audio", [path for *_, path in clips]), not layout.startswith("{s}")
    made = imported(
        audio,
        "file,mos,system\n" + "".join(f"{path},{n + (s == 'new')},{s * named}\n" for s, n, path in clips),
    )
    assert len(made.pairs) == 3
    if layout.startswith("utt"):
        with pytest.raises(UserError, match="the line or the system"):
            imported(audio, (tmp_path / "results.csv").read_text().replace("system", "remark"))
    for row in made.pairs.itertuples():
        assert row.candidate_a.replace(row.system_a, row.system_b) == row.candidate_b
        assert {row.system_a, row.system_b} == {"old", "new"}


def test_different_lines_are_paired_only_within_the_split_that_the_user_gave(tmp_path):
    audio = touch(tmp_path / "audio", [f"{n}.wav" for n in range(4)])
    (tmp_path / "lines.csv").write_text("file,text,split\n0,a,dev\n1,b,dev\n2,c,test\n3,d,test\n")
    made = imported(audio, "file,mos\n0,1\n1,2\n2,3\n3,4\n", lines=tmp_path / "lines.csv")
    assert {row.split: {row.text_a, row.text_b} for row in made.pairs.itertuples()} == {
        "dev": {*"ab"},
        "test": {*"cd"},
    }
    assert (len(made.pairs), len(made.votes)) == (2, 4)


def test_a_missing_systems_clip_is_not_given_another_systems_file(tmp_path):
    audio = touch(tmp_path / "audio", ["old/1.wav", "old/2.wav", "new/2.wav"])
    for rows in (
        ["file", "old/1", "new/1", "old/2", "new/2"],
        ["system,file", "old,1", "new,1", "old,2", "new,2"],
    ):
        made = imported(
            audio, "".join(f"{row},{score}\n" for row, score in zip(rows, ["mos", 1, 2, 3, 4], strict=True))
        )
        assert (winners(made), len(made.unmatched)) == (both("2", "mean", "new"), 1)


@given(st.integers(1, 12))
def test_a_ring_has_every_two_once(count):
    assert sorted(map(sorted, _ring(np.arange(count)))) == list(map(list, combinations(range(count), 2)))


@pytest.mark.skipif(not SHARED.exists(), reason="The public listening tests are not here.")
def test_experts_scores_of_different_lines_become_their_votes(tmp_path):
    folder = SHARED / "accents"
    scores = pd.read_csv(folder / "scores.csv", dtype=str).merge(pd.read_csv(folder / "items.csv", dtype=str))
    scores[["audio", "rater", "dimension", "score"]].to_csv(tmp_path / "mos.csv")
    made = sc_ray.import_results(
        tmp_path / "mos.csv", folder / "audio", overrides=["imports={tie_margin: 1, overall: prosody}"]
    )
    given = (
        scores.set_index([f"{folder.resolve()}/" + scores.audio, "rater", "dimension"])
        .score.astype(float)
        .to_dict()
    )
    rows = made.votes.merge(made.pairs).query("dimension == 'timing'")
    assert len(rows) == 5 * len(made.pairs) == 5 * 450
    for row in rows.itertuples():
        lead = given[row.candidate_a, row.rater, "timing"] - given[row.candidate_b, row.rater, "timing"]
        assert row.verdict == ("Tie" if abs(lead) <= 1 else "AB"[lead < 0])
