import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.rubric.prompt import system_prompt
from sc_ray.rubric.reply import Reply, ReplyError, parse_reply, readable_verdicts, reply_grammar, write_reply
from sc_ray.rubric.rubric import CHOICES, paper_rubric, rubric_of

RUBRIC = rubric_of(["timing", "warmth (1+)"])
GOOD = write_reply(
    RUBRIC,
    Reply(
        "Calm.", dict.fromkeys(RUBRIC.names, "Why."), {"timing": "A", "warmth (1+)": "Tie", "overall": "B"}
    ),
)
prose = st.lists(st.text(max_size=5) | st.sampled_from(["[[A]]", "\n[Overall]\n", "Final answer: "])).map(
    "".join
)


@given(prose, prose, st.sampled_from(CHOICES), st.sampled_from(CHOICES), st.sampled_from("AB"))
def test_no_prose_can_change_the_verdicts_of_a_written_reply(summary, evidence, first, second, overall):
    verdicts = dict(zip(RUBRIC.names, (first, second, overall), strict=True))
    text = write_reply(RUBRIC, Reply(summary, dict.fromkeys(RUBRIC.names, evidence), verdicts))
    assert parse_reply(RUBRIC, text).verdicts == verdicts
    assert re.fullmatch(reply_grammar(RUBRIC, 1000, 1000), text)


@given(st.from_regex(reply_grammar(RUBRIC, 5, 12), fullmatch=True))
def test_whatever_the_grammar_allows_parses(text):
    marks = [mark.capitalize() for mark in re.findall(r"\[\[(\w+)\]\]", text)]
    assert list(parse_reply(RUBRIC, text).verdicts.values()) == marks


@given(st.integers(0, len(GOOD) - 1))
def test_a_cut_reply_is_never_completed(length):
    with pytest.raises(ReplyError):
        parse_reply(RUBRIC, GOOD[:length])
    whole = list(parse_reply(RUBRIC, GOOD).verdicts.items())
    assert readable_verdicts(RUBRIC, GOOD[:length]) == dict(whole[: GOOD[:length].count("]]")])


@pytest.mark.parametrize(
    "text",
    [
        GOOD.replace("Final answer: [[B]]", "Final answer: [[tie]]"),
        GOOD.replace("[[A]]", "[[A]] or [[B]]"),
        GOOD.replace("[[A]]", "[[A or B]]"),
        GOOD.replace("Dimension winner: [[A]]", "A wins."),
        GOOD.replace("[D2]", "[D1]"),
        GOOD + "\n" + GOOD,
        system_prompt(RUBRIC),
    ],
)
def test_a_doubtful_reply_is_an_error_not_a_guess(text):
    with pytest.raises(ReplyError):
        parse_reply(RUBRIC, text)


def test_markdown_and_letter_case_do_not_matter():
    text = GOOD.replace("[D1]", "## [d1]").replace("Final answer:", "**Final Answer:**").replace("tie", "TIE")
    assert parse_reply(RUBRIC, text) == parse_reply(RUBRIC, GOOD)


def test_dimensions_from_votes_keep_the_papers_order_and_wording():
    assert (
        rubric_of(["artifacts", "timing", "overall", "emotion", "speaker", "pronunciation"]) == paper_rubric()
    )


def test_a_repeated_or_unknown_section_costs_no_other_sections_verdict():
    text = GOOD.replace("[D2]", "[D1]") + "\n[D7] More\nDimension winner: [[A]]"
    assert readable_verdicts(RUBRIC, text) == {"overall": "B"}
