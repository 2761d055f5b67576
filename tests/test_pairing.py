"""`pairs` and `synthesize`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sc_ray
from sc_ray import UserError
from sc_ray.collection.lines import COLUMNS
from sc_ray.collection.settings import PairsSettings
from sc_ray.collection.splitting import split_lines
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import read_pairs
from tests.helpers import command, speech, tone
from tests.voices import Piper, hum, piper_files


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def lines_of(speakers, texts):
    table = pd.DataFrame({"speaker": list(map(str, speakers)), "target_text": list(map(str, texts))})
    return table.reindex(columns=list(COLUMNS), fill_value="").assign(line_id=table.index.astype(str))


def test_folders_become_balanced_pairs_with_controls_and_a_sample(tmp_path):
    names = [f"voice{n % 20}/{n:03}.wav" for n in range(400)]
    systems = [touch(tmp_path / name / "wavs", names) for name in ("one", "two", "three", "four")]
    options = {"reference": touch(tmp_path / "ref", names), "natural": touch(tmp_path / "people", names)}
    sets = ["pairs={per_line: 3, to_rate: 120}"]
    made = sc_ray.pairs(systems, tmp_path / "out" / "pairs.csv", **options, overrides=sets)
    pairs = read_pairs(tmp_path / "out" / "pairs.csv")
    assert (len(made.notes), "Speakers were taken" in made.notes[0], len(made.unmatched)) == (1, True, 0)
    assert pairs.groupby("split").speaker.nunique().to_dict() == {"train": 16, "dev": 2, "test": 2}
    assert (pairs.groupby("speaker").split.nunique() == 1).all()
    for row in pairs[pairs.target_dimension == ""].itertuples():
        assert row.candidate_a == f"{tmp_path}/{row.system_a}/wavs/{row.line_id}.wav"
        assert row.candidate_b == f"{tmp_path}/{row.system_b}/wavs/{row.line_id}.wav"
        assert row.reference == f"{tmp_path}/ref/{row.line_id}.wav"
    rated = pairs[pairs.to_rate == "True"]
    assert rated.groupby(["split", "target_dimension"]).size().to_dict() == {
        (split, target): count for split in ("dev", "test") for target, count in (("", 54), ("control", 6))
    }
    assert set(pairs.split[(pairs.system_a == "natural") | (pairs.system_b == "natural")]) == {"dev", "test"}
    for table in (pairs, rated):
        for _, part in table[table.target_dimension == ""].groupby("split"):
            counts = part.groupby(["system_a", "system_b"]).size()
            assert (len(counts), counts.max() - counts.min() <= 1) == (12, True)
    assert sc_ray.pairs(systems, **options, overrides=sets).pairs.equals(made.pairs)
    other = sc_ray.pairs(systems, **options, overrides=[*sets, "pairs.seed=1"]).pairs
    common = made.pairs.merge(other, on="pair_id")
    assert 0 < len(common) < len(other)
    assert common.candidate_a_x.equals(common.candidate_a_y)


def test_names_match_across_case_and_format_and_the_rest_is_listed(tmp_path):
    touch(tmp_path / "old", ["007.wav", "Café.wav", "alone.wav", "unreferenced.wav", "._007.wav", "notes.md"])
    touch(tmp_path / "new", ["007.FLAC", "cafe\u0301.mp3", "unreferenced.wav"])
    touch(tmp_path / "ref", ["007.ogg", "café.ogg", "spare.ogg"])
    (tmp_path / "ref" / "007.txt").write_text("Buenos\ndías.\n")
    (tmp_path / "lines.csv").write_text("File;Text;Language\nclips/007.wav;=Good morning.;en\n")
    arguments = [tmp_path / "old", f"mine={tmp_path / 'new'}", "--reference", tmp_path / "ref"]
    for _ in range(2):
        output = command(
            "pairs", *arguments, "--lines", tmp_path / "lines.csv", "--out", tmp_path / "p.csv"
        ).stdout
    assert all(text in output for text in ("4 files are in no pair", "alone.wav", "spare.ogg", "as A / as B"))
    first, second = read_pairs(tmp_path / "p.csv").itertuples()
    assert (first.source_text, first.target_text, second.target_text) == (
        "Buenos días.",
        "=Good morning.",
        "",
    )
    assert {first.system_a, first.system_b} == {"old", "mine"}
    with pytest.raises(UserError, match="not an earlier result"):
        sc_ray.pairs([tmp_path / "old", tmp_path / "new"], tmp_path / "lines.csv")
    for folders, cause in [
        (["old"], "No line has two"),
        (["old", "old"], "Two folders"),
        (["no"], "not a folder"),
    ]:
        with pytest.raises(UserError, match=cause):
            sc_ray.pairs([tmp_path / name for name in folders])


@given(
    st.lists(st.tuples(st.integers(0, 14), st.integers(0, 40)), min_size=1, max_size=60), st.integers(0, 9)
)
def test_no_sentence_is_in_two_splits_and_no_speaker_unless_the_user_is_told(rows, seed):
    lines = lines_of(*zip(*rows, strict=True))
    split, notes = split_lines(lines, PairsSettings(seed=seed))
    kept = lines.assign(split=split)[split != ""]
    assert set(kept.target_text) == set(lines.target_text)
    assert (kept.groupby("target_text").split.nunique() == 1).all()
    assert (kept.groupby("speaker").split.nunique() == 1).all() or "too few" in notes[0]


@given(st.integers(0, 99))
def test_a_sentence_stays_in_the_split_that_the_user_gave_it(seed):
    lines = lines_of(range(4), [0, 0, 1, 2]).assign(split=["test", "", "", ""])
    split = split_lines(lines, PairsSettings(seed=seed))[0]
    assert set(split[:2]) - {""} == {"test"}


@pytest.mark.parametrize(
    ("speakers", "texts", "expected"),
    [
        (np.arange(300) % 10, np.arange(300) // 10, (80, 10, 10)),  # All read the same sentences.
        ([0] * 100, range(100), (80, 10, 10)),
        (np.arange(90) % 3, range(90), (30, 30, 30)),
    ],
)
def test_the_splits_are_as_near_their_shares_as_the_speakers_allow(speakers, texts, expected):
    counts = split_lines(lines_of(speakers, texts), PairsSettings())[0].value_counts()
    assert (counts.train, counts.dev, counts.test) == expected


@pytest.fixture
def lines(tmp_path):
    rows = [
        (f"l{n}", f"Line {n}.", f"s{n % 6}", speech(f"line{n:02}"), speech(f"line{n:02}-0"))
        for n in range(12)
    ]
    pd.DataFrame(rows, columns=["line_id", "text", "speaker", "reference", "target_reference"]).to_csv(
        tmp_path / "l.csv"
    )
    return tmp_path / "l.csv"


def test_takes_vary_their_conditioning_within_a_split_and_pair_by_target_dimension(lines, tmp_path):
    sets = ["pairs.shares=[1, 1, 1]", "synthesize.takes=2"]
    takes = sc_ray.synthesize(
        lines, {"x": hum, "y": "tests.voices:hum"}, tmp_path / "takes", overrides=sets
    ).takes
    assert takes.conditioning.value_counts().to_dict() == {
        "own": 48,
        "other_speaker": 24,
        "target_language": 24,
    }
    owner = takes.drop_duplicates("reference").set_index("reference")
    borrowed = takes[takes.conditioning == "other_speaker"]
    assert (borrowed.conditioned_on.map(owner.speaker) != borrowed.speaker).all()
    assert (borrowed.conditioned_on.map(owner.split) == borrowed.split).all()
    assert takes.conditioned_on[takes.conditioning == "target_language"].isin(takes.target_reference).all()
    assert np.abs(Clip.of(takes.audio[0], "").samples()).mean() == pytest.approx(
        2 / np.pi, abs=0.02
    )  # Unclipped.
    pairs = sc_ray.pairs([tmp_path / "takes"]).pairs
    assert set(pairs.groupby(["split", "target_dimension"]).size()) == {8}
    assert pairs.split.equals(pairs.reference.map(owner.split))
    assert (
        len({frozenset(each) for each in zip(pairs.candidate_a, pairs.candidate_b, strict=True)})
        == len(pairs)
        == 120
    )
    assert pairs.candidate_a.map(takes.set_index("audio").system).equals(pairs.system_a)
    for target, wanted in {
        "speaker": "other_speaker",
        "pronunciation": "target_language",
        "timing": "own",
    }.items():
        part = pairs[pairs.target_dimension == target]
        assert all(
            {*each} == {"own", wanted} for each in zip(part.conditioning_a, part.conditioning_b, strict=True)
        )


def test_a_rerun_makes_only_the_takes_that_failed_were_not_reached_or_changed(lines, tmp_path, monkeypatch):
    def run():
        return sc_ray.synthesize(
            lines,
            ["tests.voices:hum"],
            tmp_path / "t",
            overrides=["synthesize={takes: 1, contrast_takes: 0}"],
        )

    monkeypatch.setenv("STOP_ON", "Line 8.")
    monkeypatch.setenv("FAIL_ON", "Line 2.")
    with pytest.raises(KeyboardInterrupt):
        run()
    with pytest.raises(UserError, match="not finished"):
        sc_ray.pairs([tmp_path / "t"])
    monkeypatch.delenv("STOP_ON")
    made = run()
    assert (made.new, made.failed[["line_id", "error"]].to_numpy().tolist()) == (
        4,
        [["l2", "ValueError: No such word."]],
    )
    monkeypatch.delenv("FAIL_ON")
    lines.write_text(lines.read_text().replace("Line 5.", "Other words."))
    assert [(made.new, len(made.takes)) for made in (run(), run())] == [(2, 12), (0, 12)]
    for system, cause in [("tests.voices:tone", "must take `text`"), ("tests.none:x", "Cannot import")]:
        with pytest.raises(UserError, match=cause):
            sc_ray.synthesize(lines, [system], tmp_path / "t")


def test_a_system_that_cannot_start_is_named(lines, tmp_path):
    class Broken(Piper):
        def __init__(self):
            raise OSError("No weights.")

    with pytest.raises(UserError, match=r"Broken failed to start\. OSError: No weights"):
        sc_ray.synthesize(lines, [Broken], tmp_path / "t")


def test_a_system_built_with_other_values_makes_new_takes_and_repeats_are_not_paired(lines, tmp_path):
    def voice(hz):
        return lambda text: (tone(0.2, hz=hz), 16_000)

    made = [
        sc_ray.synthesize(lines, {"x": voice(hz), "y": voice(90)}, tmp_path / "t") for hz in (100, 100, 900)
    ]
    assert [each.new for each in made] == [96, 0, 48]
    assert len(sc_ray.pairs([tmp_path / "t"]).pairs) == 12


def test_folders_named_as_splits_are_kept_and_a_reference_is_never_another_speakers(tmp_path):
    names = ["Train/v1/1.wav", "dev/v2/1.wav", "test/v3/1.wav"]
    folders = [touch(tmp_path / system, names) for system in ("old", "new")]
    pairs = sc_ray.pairs(
        folders, reference=touch(tmp_path / "ref", ["v1/1.wav", "v2/1.wav", "v9/1.wav"])
    ).pairs
    assert pairs[["split", "speaker"]].to_numpy().tolist() == [["dev", "v2"], ["train", "v1"]]


def test_a_piper_voice_gives_takes_that_differ(tmp_path):
    piper_files()
    (tmp_path / "lines.csv").write_text("line_id,text\none,The ferry leaves before sunrise.\n")
    takes = sc_ray.synthesize(
        tmp_path / "lines.csv", {"piper": Piper}, tmp_path / "takes", overrides=["synthesize.takes=2"]
    ).takes
    (first, rate), (second, _) = (Clip.of(path, "").mono() for path in takes.audio)
    assert (rate, 1 < len(first) / rate < 4, np.array_equal(first, second)) == (22_050, True, False)
