import json
from zipfile import ZipFile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sc_ray
from sc_ray.data import tables
from sc_ray.data.numbers import parse_numbers
from sc_ray.data.pairs import pairs_of, read_pairs
from sc_ray.data.tables import FORMATS, read_table, write_table
from sc_ray.data.votes import read_votes
from sc_ray.runtime.errors import UserError
from tests.helpers import tone, write_audio

CLEAN = "pair_id,rater,dimension,verdict\n007,NA,overall,A\n007,José,timing,Tie\n"
ROWS = [["007", "NA", "overall", "A"], ["007", "José", "timing", "Tie"]]
cells = st.text(st.sampled_from("aZ09é語 ,;\"'=+-@.\n"), min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.parametrize("kind", FORMATS)
@given(rows=st.lists(st.tuples(cells | st.sampled_from(["NA", "007", "null", "1e5"]), cells), min_size=1))
def test_text_survives_every_format(tmp_path, kind, rows):
    write_table(pd.DataFrame(rows, columns=["pair_id", "note"]), tmp_path / f"t{kind}")
    assert list(map(tuple, read_table(tmp_path / f"t{kind}").to_numpy())) == rows


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(",", ";").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        f"Listening test, round 2\n\n{CLEAN},,,\n".encode(),
        CLEAN.replace("pair_id,rater", "Pair ID, RATER")
        .replace("Tie", "same")
        .replace(",A", ", a ")
        .encode(),
        CLEAN.replace(",A", ",Ａ").replace("Tie", "TIE").encode(),
        CLEAN.replace("overall", "Overall").replace("\n", ",\n").encode(),
    ],
)
def test_files_as_people_save_them_equal_the_clean_one(tmp_path, data):
    (tmp_path / "v.csv").write_bytes(data)
    assert read_votes(tmp_path / "v.csv").to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace("Tie", "maybe").encode(), "row 3: verdict is 'maybe'"),
        (CLEAN.replace(",A", ",Tie").encode(), "row 2: overall is 'Tie'"),
        ((CLEAN + "007,NA,overall,B\n").encode(), "row 4: rater 'NA' has already voted"),
        (CLEAN.replace("rater", "who").encode(), "no column 'rater'"),
        (CLEAN.encode("cp1252"), "line 3: the text is not UTF-8"),
        ((CLEAN + "1,2,3,4,5\n").encode(), "line 4"),
        (b'pair_id\ttext\n1\t"Wait\n2\tstop"\n', "row 2: a cell opens a quote"),
        (b"", "no header row"),
    ],
)
def test_a_faulty_table_gets_a_message_with_the_row_and_value(tmp_path, data, message):
    (tmp_path / "v.csv").write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_votes(tmp_path / "v.csv")


WIDE = "Timestamp;Pair ID;Rater;Group;Voice match;OVERALL;Comment\n9:00;1;r;A;no preference;a;same\n"


def test_votes_may_have_a_column_for_each_dimension(tmp_path, capfd):
    (tmp_path / "v.csv").write_text(WIDE + "9:01;2;r;B;N/A;B;too quiet\n9:02;3;r;B;;;no sound\n")
    assert read_votes(tmp_path / "v.csv")[["pair_id", "dimension", "verdict"]].to_numpy().tolist() == [
        ["1", "voice match", "Tie"],
        ["1", "overall", "A"],
        ["2", "overall", "B"],
    ]
    assert "These are not: timestamp, group, comment" in capfd.readouterr().err
    (tmp_path / "v.csv").write_text(WIDE + "9:01;2;r;B;A, just;B;\n")
    with pytest.raises(UserError, match="row 3: verdict is 'A, just'"):
        read_votes(tmp_path / "v.csv")
    (tmp_path / "v.csv").write_text("pair_id,rater,pace,overall\n1,r,can't say,A\n2,r,can't say,A\n3,r,B,A")
    with pytest.raises(UserError, match='say" on pace'):
        read_votes(tmp_path / "v.csv")


def test_a_full_windows_path_is_followed_from_the_tables_folder_or_else_named(tmp_path):
    (folder := tmp_path / "テスト").mkdir()
    write_audio(folder / "音声.wav", tone())
    (folder / "p.csv").write_text(
        "pair_id,candidate_a,candidate_b\n1,C:\\Users\\me\\テスト\\音声.wav,D:\\other\\テスト\\音声.wav"
    )
    [problem] = sc_ray.check([folder / "p.csv"]).problems
    assert "candidate_b" in problem and "Windows path" in problem


@given(
    st.lists(st.decimals(-(10**7), 10**7, places=3), min_size=1),
    st.sampled_from([".", ",", ",.", ".,", "\xa0,"]),
)
def test_numbers_are_read_with_either_decimal_mark_and_any_grouping(values, marks):
    written = [f"{value:{',' * (len(marks) - 1)}}" for value in [*values, 0.5]]
    cells = [text.translate({ord(","): marks[0], ord("."): marks[-1]}) for text in written]
    numbers, problems = parse_numbers(pd.DataFrame({"x": cells}), "x", "t.csv")
    assert (numbers.tolist(), problems) == ([*map(float, values), 0.5], [])


@pytest.mark.parametrize("cells", [["1,234"], ["1,234", "0.5"], ["1,234", "0,5", "0.5"], ["1.234", "0,5"]])
def test_a_comma_that_may_be_thousands_is_named(cells):
    [problem] = parse_numbers(pd.DataFrame({"x": cells}), "x", "t.csv")[1]
    assert f"{cells[0]!r}. It could be thousands" in problem


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    (tmp_path / "v.csv").write_text(CLEAN)
    with pytest.raises(UserError, match="the limit"):
        read_votes(tmp_path / "v.csv")


@pytest.mark.parametrize("dtype", [str, object])
def test_written_text_is_never_a_formula(tmp_path, dtype):
    table = pd.DataFrame({"@id": pd.Series(["=1+1", "-2", "{=1}", None], dtype=dtype)})
    write_table(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["'@id", "'=1+1", "-2", "{=1}", '""']
    write_table(table, tmp_path / "t.xlsx")
    assert b"<f" not in ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")


def test_audio_paths_are_relative_to_the_table_also_at_a_uri():
    table = pd.DataFrame({"pair_id": ["1"], "candidate_a": ["clips\\a.wav"], "candidate_b": ["../b.wav"]})
    write_table(table.assign(mine="kept"), "memory://bucket/test/pairs.parquet")
    [row] = read_pairs("memory://bucket/test/pairs.parquet").to_numpy().tolist()
    assert row == ["1", "memory://bucket/test/clips/a.wav", "memory://bucket/b.wav", "kept"]


def test_the_authors_training_records_are_pairs_and_votes(tmp_path):
    record = {
        "pair_id": 7,
        "audios": {"reference": "r.wav", "candidate_a": "a.wav", "candidate_b": "b.wav"},
        "transcripts": {"source": "hola", "target": "hello"},
        "labels": {"overall": "b", "dims": {"D1": "tie", "D5": "a"}},
    }
    (tmp_path / "t.jsonl").write_text(json.dumps(record))
    [pair] = pairs_of(read_pairs(tmp_path / "t.jsonl"))
    assert (pair.pair_id, pair.clips["reference"].source) == ("7", str(tmp_path / "r.wav"))
    assert pair.texts == {"source_text": "hola", "text_a": "hello", "text_b": "hello"}
    votes = read_votes(tmp_path / "t.jsonl")
    assert dict(zip(votes.dimension, votes.verdict, strict=True)) == {
        "speaker": "Tie",
        "artifacts": "A",
        "overall": "B",
    }


def test_check_lists_every_problem_at_once(tmp_path):
    write_audio(tmp_path / "good.wav", tone())
    (tmp_path / "empty.wav").touch()
    (tmp_path / "p.csv").write_text(
        "pair_id,candidate_a,candidate_b,split\n1,good.wav,gone.wav,dev\n1,empty.wav,good.wav,later\n"
    )
    (tmp_path / "v.csv").write_text("pair_id,rater,dimension,verdict\n1,r,overall,C\n9,r,overall,A\n")
    problems = sc_ray.check([tmp_path / "v.csv", tmp_path / "p.csv"]).problems
    causes = ["verdict is 'C'", "used twice", "split is 'later'", "is empty", "no such file", "'9' is not in"]
    assert len(problems) == len(causes)
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))
