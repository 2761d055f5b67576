"""What a trained judge is shown and taught, and how its replies are read."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.data.pairs import Pair
from sc_ray.evaluation.rationales import contradicts, misquotes, overshoots
from sc_ray.judges.judge import Judgment, Verdict, votes_table
from sc_ray.judges.labels import Example
from sc_ray.judges.tempering import fit_temperatures, tempered
from sc_ray.rubric.mirror import mirrored
from sc_ray.rubric.reply import Reply, parse_reply
from sc_ray.rubric.rubric import rubric_of
from sc_ray.training.lessons import chosen, instructions_for, lesson_of
from sc_ray.training.settings import SftSettings
from tests.helpers import scored, votes_of

RUBRIC = rubric_of(["timing"])
TEXTS = {"source_text": "Hola.", "text_a": "Hi.", "text_b": "Hey.", "source_language": "es"}
REPLY = Reply("Calm.", {"timing": "Both drag.", "overall": "B is warmer."}, {"timing": "Tie", "overall": "B"})
EXAMPLE = Example(Pair("p", {"candidate_a": "first", "candidate_b": "second"}, TEXTS), REPLY)


def taught(**changes):
    settings = SftSettings(**changes)
    instructions = instructions_for([EXAMPLE], RUBRIC, settings)
    return lesson_of(EXAMPLE, instructions, settings), instructions


@pytest.mark.parametrize("summary", [True, False])
@pytest.mark.parametrize("rationales", [True, False])
def test_a_target_holds_the_chosen_prose_and_the_grammar_allows_no_other(summary, rationales):
    lesson, instructions = taught(reference_summary=summary, rationales=rationales)
    [text], [full] = lesson.replies, taught()[0].replies
    assert ("Calm" in text, "warmer" in text) == (summary, rationales)
    assert parse_reply(RUBRIC, text).verdicts == REPLY.verdicts
    assert re.fullmatch(instructions.grammar(prose=True), text)
    assert bool(re.fullmatch(instructions.grammar(prose=True), full)) == (summary and rationales)


def test_a_bare_reply_is_what_verdicts_only_writes_and_a_full_reply_may_not():
    lesson, instructions = taught(bare_weight=3)
    assert list(lesson.replies.values()) == [1, 3]
    for prose, expected in [(True, [True, False]), (False, [False, True])]:
        assert [bool(re.fullmatch(instructions.grammar(prose), text)) for text in lesson.replies] == expected


def test_withheld_inputs_are_withheld_in_training_and_in_judging():
    for changes, kept in [
        ({"transcripts": False}, ["source_language"]),
        ({"languages": False}, list(TEXTS)[:3]),
    ]:
        lesson, instructions = taught(**changes)
        assert list(lesson.pair.texts) == list(instructions.shown(EXAMPLE.pair).texts) == kept


def test_a_swapped_lesson_exchanges_clips_texts_verdicts_and_prose():
    assert taught()[0].swapped is None
    swapped = taught(swap_sides=True)[0].swapped
    assert (swapped.pair.clips["candidate_a"], swapped.pair.texts["text_a"]) == ("second", "Hey.")
    reply = parse_reply(RUBRIC, *swapped.replies)
    assert (reply.verdicts, reply.evidence["overall"]) == ({"timing": "Tie", "overall": "A"}, "A is warmer.")


def mirror(text):
    reply = mirrored(Reply("", {"overall": text}, {"overall": "A"}))
    return reply and reply.evidence["overall"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "A has the lower pace: 0.23 against 0.73. B lingers at 1.5 s.",
            "B has the lower pace: 0.23 against 0.73. A lingers at 1.5 s.",
        ),
        ("They are close in pace: 0.50 against 0.52.", "They are close in pace: 0.52 against 0.50."),
        (
            "Candidate A's vowel is flat, unlike a vowel of B.",
            "Candidate B's vowel is flat, unlike a vowel of A.",
        ),
        ('B slurs "the first plan" but A doesn\'t.', 'A slurs "the first plan" but B doesn\'t.'),
        (
            "B has more letters per second in the first word.",
            "A has more letters per second in the first word.",
        ),
        (
            "Pauses last 0.30 against 0.50 in the reference.",
            "Pauses last 0.30 against 0.50 in the reference.",
        ),
        ("The first matches the reference.", None),
        ("Audio 1 is clearer.", None),
        ("- A slight hiss is in B.", None),
        ("A dynamics mismatch hurts B.", None),
        ("It mispronounces the letter B.", None),
        ("A says 'cause, while B keeps the speakers' rhythm.", None),
        ("候補AはBより自然です。", "候補BはAより自然です。"),
        ("A slight hiss mars B.", None),
        ("A hiss mars B.", None),
        ("A series of clicks mars B.", None),
        ("A and B differ; the latter is rushed.", None),
        ("The second clip is rushed.", None),
        ("Candidate a is rushed.", None),
        ("It has a hard B sound.", None),
    ],
)
def test_prose_is_mirrored_truly_or_not_at_all(text, expected):
    assert mirror(text) == expected


@given(
    st.lists(st.sampled_from(["A is warm.", "B's pace drags.", "In A, 'be it' is cut.", "Both hiss.", "B"]))
)
def test_mirroring_twice_gives_the_text_back(sentences):
    text = " ".join(sentences)
    once = mirror(text)
    assert once is None or mirror(once) in (text, None)
    assert once != text or not re.search(r"\b[AB]\b", text)


@given(st.integers(1, 60), st.floats(0.01, 1), st.floats(0.01, 1))
def test_a_smaller_fraction_is_part_of_a_larger_one_in_any_row_order(count, first, second):
    examples = [Example(Pair(str(n), {}), REPLY) for n in range(count)]
    less, more = sorted([first, second])
    few, many = chosen(examples[::-1], less), chosen(examples, more)
    assert len(many) == max(1, round(more * count)) and all(item in many for item in few)


def test_tempering_makes_an_overconfident_judge_honest_and_keeps_its_verdicts():
    is_right = np.random.default_rng(0).random(400) < 0.7
    sure = Judgment(verdicts={"overall": Verdict(verdict="A", p_a=0.999, p_tie=0, p_b=0.001, rationale="")})
    table = votes_table("j", rubric_of([]), {f"p{n}": sure for n in range(400)})
    temperatures = fit_temperatures(table, votes_of(np.where(is_right, "A", "B")))
    item = tempered(sure, temperatures).verdicts["overall"]
    assert (item.verdict, item.p_tie, item.p_a) == ("A", 0, pytest.approx(is_right.mean(), abs=0.02))


@pytest.mark.parametrize(
    ("text", "is_wrong"),
    [
        ('B slurs "good MORNING".', False),
        ("A drops “good ... you”, and it's not 'all'.", False),
        ('B slurs "good evening".', True),
        ('B sounds more "robotic".', None),
        ("A's pace isn't B's.", None),
    ],
)
def test_a_quote_must_be_in_a_transcript(text, is_wrong):
    assert misquotes(text, ["", "Good morning, to you all!"]) is is_wrong
    assert misquotes(text, ["Buenos días.", ""]) is None


@pytest.mark.parametrize(
    ("text", "is_wrong"),
    [
        ("B lingers for 0.8 s at 4.5 s.", False),
        ("A lingers for 0.8 s at 4.5 s.", True),
        ("A is done before the original is, at 4.5 s.", False),
        ("There is a click at 4.5 s.", False),
        ("B hisses from 1 to 5.5 seconds.", True),
        ("A click at 0:07 spoils it.", True),
        ("A pauses for 9 s and speaks at 7 syllables a second.", None),
    ],
)
def test_a_time_must_be_inside_its_clip(text, is_wrong):
    assert overshoots(text, {"candidate_a": 2, "candidate_b": 5, "reference": np.nan}) is is_wrong


@pytest.mark.parametrize(
    ("text", "is_wrong"),
    [
        ("Candidate A is clearly better.", False),
        ("B sounds worse.", False),
        ("I prefer candidate B.", True),
        ("There is no audible difference.", True),
        ("B is better at the start, but rushes the end.", None),
        ("A is warm.", None),
        ("Neither A nor B is better.", None),
        ("A is nearly indistinguishable from the reference.", None),
    ],
)
def test_a_stated_winner_must_be_the_verdict(text, is_wrong):
    assert contradicts(text, "A") is is_wrong


def test_evaluation_counts_faulty_rationales():
    answers = votes_of("AAB").assign(rationale=['A says "hello".', 'B is better at "bye".', ""])
    faults = scored(answers, ["A"] * 3, target_text=pd.Series(["Hello"] * 3)).rationales
    assert (faults.rationales, faults.quotes.checked, faults.quotes.pairs) == (2, 2, ["p1"])
    assert (faults.contradictions.wrong, faults.times.checked) == (1, 0)
