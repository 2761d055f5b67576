import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.judges.hosted.asker import Answer
from sc_ray.judges.hosted.parts import scorecard
from sc_ray.rubric.cited import cited_times
from sc_ray.rubric.scales import ScaledDimension, ScaledRubric

A, B, REFERENCE = "candidate_a", "candidate_b", "reference"


def found(text):
    return [(text[slice(*each.characters)], each.start, each.end, each.clips) for each in cited_times(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A pauses for 0.8 s at 4.5 s.", [("4.5 s", 4.5, 4.5, [A])]),
        ("B is least like the reference at 1.2 s.", [("1.2 s", 1.2, 1.2, [B, REFERENCE])]),
        ("A clicks at 1 s, and B near 1:02.5.", [("1 s", 1, 1, [A, B]), ("1:02.5", 62.5, 62.5, [B, A])]),
        ("B is fine. It hisses from 1 to 2.5 seconds.", [("1 to 2.5 seconds", 1, 2.5, [])]),
        ('B says "meet at 9:30" at 2 s.', [("2 s", 2, 2, [B])]),
        ("Counting from 30.0 s, it clips at 2.0 s.", [("30.0 s", 30, 30, []), ("2.0 s", 32, 32, [])]),
        ("It clicks at 1.5 s and 1:02:03.", [("1.5 s", 1.5, 1.5, []), ("1:02:03", 3723, 3723, [])]),
        ("It hums between 1 and 3 s.", [("1 and 3 s", 1, 3, [])]),
        ("A speaks at 7 syllables a second, for 3 s.", []),
    ],
)
def test_a_time_has_its_place_its_seconds_and_its_clips(text, expected):
    assert found(text) == expected


def test_a_time_in_one_part_of_a_long_call_counts_from_that_part():
    rubric = ScaledRubric(
        scale=(1, 5), dimensions=[ScaledDimension(name="clean", title="Clean", question="?")]
    )
    replies = [
        Answer(f"[D1] Clean\n{text}\nScore: [[{score}]]")
        for text, score in [("Fine.", 5), ("A click at 0:12.", 2)]
    ]
    rationale = scorecard(rubric, [(0, 300), (300, 500)], replies).scores["clean"].rationale
    assert [time[1:3] for time in found(rationale)] == [(300, 500), (312, 312)]


@given(
    st.lists(st.sampled_from(["at ", "from ", "1", ":30", ".5", " s", " to ", ". ", '"', "B ", "😀", "\n"]))
)
def test_cited_places_are_in_order_and_start_with_their_number(parts):
    text = "".join(parts)
    places = [each.characters for each in cited_times(text)]
    edges = [edge for place in places for edge in place]
    assert edges == sorted(edges)
    assert all(text[start].isdigit() and end <= len(text) for start, end in places)
