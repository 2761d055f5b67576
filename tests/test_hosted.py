"""Hosted judges through the real SDKs, against a local server. `test_ray.py` has the kills."""

import asyncio
import json
import re
import shutil
from itertools import pairwise

import pandas as pd
import pytest

import sc_ray
from benchmarks.provider import KEY, MODEL
from sc_ray.data.pairs import pairs_of, read_pairs
from sc_ray.judges.hints import cites_hints
from sc_ray.judges.hosted import gate
from sc_ray.judges.hosted.settings import HostedSettings, Usage
from sc_ray.judges.judge import Judgment
from sc_ray.judges.labels import read_labels
from sc_ray.recipe.config import load_config
from sc_ray.rubric.rubric import paper_rubric
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import Store
from tests.helpers import QUICK, ROOT, command, tone, write_audio

PAIRS = 12
PRICES = f"hosted.prices={{{MODEL}: {{text: 1, audio: 10, output: 100}}}}"
COST = (500 + 32 * 10 + 200 * 100) / 1e6  # Of one request about a second of audio.
each_protocol = pytest.mark.parametrize("name", ["openai", "gemini"], indirect=True)


@pytest.fixture
def pairs(tmp_path):
    """B is the louder in the first half, and A in the second."""
    write_audio(tmp_path / "b.flac", 0.52 * tone(0.5, 44_100), 44_100, "flac")
    for n in range(PAIRS):
        write_audio(tmp_path / f"{n}.wav", (n + 1) / (PAIRS + 1) * tone(0.5))
    rows = "".join(f"p{n},{n}.wav,b.flac,Line {n}.,train,secret-system\n" for n in range(PAIRS))
    (tmp_path / "pairs.csv").write_text(f"pair_id,candidate_a,candidate_b,target_text,split,system_a\n{rows}")
    return tmp_path / "pairs.csv"


@pytest.fixture
def judge(pairs, name):
    def overall(*sets, **options):
        table = sc_ray.judge(pairs, name, overrides=["hosted.backoff_seconds=0.01", *sets], **options)
        return table[table.dimension == "overall"]

    return overall


@each_protocol
def test_the_server_hears_each_pair_once_and_learns_no_names(provider, judge, name):
    votes = judge()
    assert (votes.verdict.tolist(), set(votes.rater)) == (["B"] * 6 + ["A"] * 6, {name})
    assert [heard.seconds for heard in provider.heard] == [[0.5, 0.5]] * PAIRS
    assert not any(word in heard.text for heard in provider.heard for word in ("secret", ".wav", "Hints"))
    assert judge().equals(votes) and len(provider.heard) == PAIRS


def test_vertex_is_reached_through_its_own_variables(provider, pairs, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    assert set(sc_ray.judge(pairs, f"gemini:{MODEL}").error) == {""}
    assert f"publishers/google/models/{MODEL}" in provider.heard[0].path


def test_compare_works_inside_an_event_loop_and_keeps_nothing_of_arrays(name, tmp_path):
    async def notebook():
        return sc_ray.load_judge(name).compare((0.1 * tone(), 16_000), (tone(), 16_000))

    assert asyncio.run(notebook()).verdicts["overall"].verdict == "B"
    assert not (tmp_path / "store").exists()


@each_protocol
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("server error", "HTTP 503"),
        ("time-out", "No reply within"),
        ("blocked", "blocked or cut off"),
        ("cut off", "blocked or cut off"),
        ("empty", "is empty"),
        ("no verdict", "no [D1] section"),
        ("web page", "answer"),
        ("hang up", "answer"),
    ],
)
def test_a_fault_is_retried_within_a_bound_then_recorded_and_asked_again(provider, judge, fault, message):
    once = iter([fault])
    provider.fault = lambda heard: (
        fault if "Line 3." in heard.text else "Line 4." in heard.text and next(once, None)
    )
    errors = judge("hosted.attempts=2", "hosted.timeout_seconds=2").set_index("pair_id").error
    assert list(errors.index[errors != ""]) == ["p3"]
    assert message in errors["p3"] and KEY not in errors["p3"]
    assert len(provider.heard) == PAIRS + 2
    provider.fault = lambda heard: None
    assert set(judge().error) == {""} and len(provider.heard) == PAIRS + 3


@each_protocol
def test_the_servers_delay_holds_back_every_request(provider, judge):
    provider.fault = lambda heard: "rate limit" if len(provider.heard) == 1 else None
    assert set(judge("hosted.concurrency=1").error) == {""}
    assert provider.heard[1].at - provider.heard[0].at >= 0.6


def test_the_limits_hold(provider, judge):
    provider.latency = 0.3
    judge("hosted.concurrency=3")
    assert provider.most_open == 3
    provider.heard.clear()
    judge("hosted.requests_per_minute=600", "hosted.temperature=0")
    assert sum(later.at - heard.at for heard, later in pairwise(provider.heard)) > 0.8


@each_protocol
@pytest.mark.parametrize("fault", ["wrong key", "wrong model", "quota"])
def test_what_would_fail_every_request_stops_the_run_at_once(provider, judge, fault):
    provider.fault = lambda heard: fault
    with pytest.raises(UserError, match=f"{fault} for the key \\[key\\]"):
        judge("hosted.concurrency=2")
    assert len(provider.heard) <= 2


def test_a_server_that_refuses_everything_stops_the_run(provider, judge):
    provider.fault = lambda heard: "bad request"
    with pytest.raises(UserError, match="20 requests in a row failed"):
        judge("hosted.concurrency=1", samples=4)
    assert len(provider.heard) == 20
    provider.fault = lambda heard: "bad request" if re.search(r"Line [0-5]\.", heard.text) else None
    assert (judge("hosted.concurrency=1", samples=4).error == "").tolist() == [False] * 6 + [True] * 6


@pytest.mark.parametrize("fault", ["no usage", "time-out"])
def test_the_cost_limit_holds_when_the_cost_is_unknown(provider, judge, fault):
    provider.fault = lambda heard: fault
    sizes = "hosted={max_output_tokens: 200, expected_output_tokens: 200, timeout_seconds: 2}"
    with pytest.raises(UserError, match="cost limit"):
        judge(sizes, PRICES, f"hosted.max_cost={3.5 * COST}")
    assert len(provider.heard) == 3


def test_unanswered_requests_count_towards_the_limit_of_the_next_stage(provider, pairs, name):
    provider.fault = lambda heard: "time-out"
    sizes = "hosted={max_output_tokens: 200, attempts: 1, timeout_seconds: 0.2}"
    config, bill = load_config(None, [sizes, PRICES, f"hosted.max_cost={3.5 * COST}"]), Usage()
    asked = pairs_of(read_pairs(pairs))
    config.judge(name, bill=bill).judge(asked[:2])
    provider.fault = lambda heard: None
    with pytest.raises(UserError, match=r"(?s)cost limit.*got no answer"):
        config.judge(name, bill=bill).judge(asked[2:])
    assert bill.requests <= 3 and bill.most_cost <= 3.5 * COST


def test_a_worker_that_was_taken_for_dead_loses_its_places_and_can_come_back(tmp_path, monkeypatch):
    async def story():
        door = gate.Gate(HostedSettings(concurrency=1), Store(str(tmp_path)), 0)
        await door.beat("slow")
        assert await door.enter("slow", "first", 3) == gate.Entry()
        monkeypatch.setattr(gate, "_DEAD_SECONDS", 0)
        assert (await door.enter("slow", "second", 1)).lapsed
        monkeypatch.undo()
        await door.beat("slow")
        assert await door.enter("slow", "second", 1) == gate.Entry()
        return (await door.report())[0].unconfirmed_cost

    assert asyncio.run(story()) == 3


def test_mistakes_with_secrets_are_named_without_them(judge, pairs, monkeypatch):
    for mistake, message in [
        (lambda: sc_ray.judge(pairs, "openai:m@http://me:hidden@127.0.0.1:9/v1"), "never in the URL"),
        (lambda: judge("labelers=openai:m@http://me:hidden@127.0.0.1:9/v1"), "'labelers' is"),
        (lambda: judge("hosted.prices={m: {input: 1}}"), "keys there are: text, audio, output"),
        (
            lambda: (monkeypatch.setenv("OPENAI_API_KEY", "hidden\N{ZERO WIDTH SPACE}"), judge()),
            "Copy the key",
        ),
    ]:
        with pytest.raises(UserError, match=message) as raised:
            mistake()
        assert "hidden" not in str(raised.value)


@each_protocol
def test_a_missing_key_is_named(judge, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(UserError, match=r"Set \w+_API_KEY"):
        judge()


def test_only_what_has_changed_is_asked_again(provider, judge, pairs, tmp_path):
    judge()
    write_audio(tmp_path / "0.wav", tone(0.7))
    (tmp_path / "2.wav").write_text("damaged")
    shutil.move(tmp_path / "b.flac", tmp_path / "moved.flac")
    pairs.write_text(pairs.read_text().replace("b.flac", "moved.flac").replace("Line 1.", "Another."))
    assert "2.wav is damaged" in judge().error.iloc[2]
    assert len(provider.heard) == PAIRS + 2
    sc_ray.judge(pairs, f"openai:{MODEL}-new")
    assert len(provider.heard) == 2 * PAIRS + 1


@each_protocol
def test_a_cost_limit_stops_cleanly_and_a_rerun_pays_only_for_the_rest(provider, pairs, name, tmp_path):
    sets = [PRICES, "hosted.max_output_tokens=200", "hosted.expected_output_tokens=200"]
    estimate = sc_ray.estimate(pairs, name, overrides=sets)
    assert (estimate.requests, estimate.audio_tokens, provider.heard) == (PAIRS, 32 * PAIRS, [])
    assert estimate.cost == pytest.approx(PAIRS * COST, rel=0.02)
    with pytest.raises(UserError, match="cost limit"):
        sc_ray.label(pairs, name, tmp_path / "l.jsonl", overrides=[*sets, f"hosted.max_cost={5.5 * COST}"])
    assert (len(provider.heard), sc_ray.estimate(pairs, name).stored) == (5, 5)
    usage = sc_ray.label(pairs, name, tmp_path / "l.jsonl", overrides=sets).summary.usage
    assert (usage.requests, usage.stored, usage.output_tokens) == (7, 5, 7 * 200)
    assert usage.cost == pytest.approx(7 * COST)
    assert len(read_labels(tmp_path / "l.jsonl", paper_rubric())) == PAIRS
    with pytest.raises(UserError, match="needs prices"):
        sc_ray.judge(pairs, name, overrides=["hosted.max_cost=1"])


def test_the_command_estimates_then_labels_and_shows_no_key(provider, pairs, name, tmp_path):
    arguments = ["label", pairs, "--judge", name, "--out", tmp_path / "l.jsonl", "--set", PRICES]
    assert "Estimate: 12 requests" in command(*arguments, "--dry-run").stdout
    assert not provider.heard and not (tmp_path / "l.jsonl").exists()
    provider.fault = lambda heard: "bad request" if "Line 3." in heard.text else None
    done = command(*arguments, "--max-cost", "100")
    assert "11 kept (92%), 1 rejected (error)" in done.stdout and "Used: 12 requests" in done.stdout
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY not in done.stdout + done.stderr and KEY.encode() not in written and b"[key]" in written


def test_hints_are_shown_for_the_dimensions_mirrored_with_the_pair_and_never_cited(
    provider, name, study, calibrated, tmp_path
):
    first = pd.read_csv(study / "pairs.csv").query("split == 'train'").iloc[0]
    provider.fault = lambda heard: "cites" if first.target_text in heard.text else None
    sets = ["label.both_orders=true"]
    labels = sc_ray.label(study / "pairs.csv", name, tmp_path / "l.jsonl", overrides=sets, hints=calibrated)
    assert (labels.summary.kept, labels.summary.rejected) == (10, {"cites hints": 10})
    hints = provider.heard[0].text.partition("never seen them.\n")[2].splitlines()
    assert [line.endswith("unknown") for line in hints[:5]] == [True, True, False, True, False]
    assert hints[5:] == ["Compare A and B."]
    votes = sc_ray.judge(study / "pairs.csv", name, split="train", hints=calibrated, both_orders=True)
    given, swapped = (
        rows.verdict.tolist() for _, rows in votes.query("dimension == 'timing'").groupby("rater")
    )
    assert given == swapped and {"A", "B"} <= set(given) and len(provider.heard) == 40
    with pytest.raises(UserError, match="--hints gives"):
        sc_ray.judge(study / "pairs.csv", calibrated, hints=calibrated)


def test_labels_that_turn_on_the_order_or_the_draw_are_rejected(provider, pairs, name, tmp_path):
    provider.fault = lambda heard: "first" if "Line 0." in heard.text else None
    labels = sc_ray.label(pairs, name, tmp_path / "l.jsonl", overrides=["label.both_orders=true"])
    assert [(row["pair_id"], row["reason"]) for row in labels.rejected] == [("p0", "orders disagree")]
    draws = iter(["first"] * 2)
    provider.fault = lambda heard: next(draws, None) if "Line 1." in heard.text else None
    labels = sc_ray.label(
        pairs, name, tmp_path / "l.jsonl", overrides=["label={samples: 3, min_confidence: 0.7}"]
    )
    assert [(row["pair_id"], row["reason"]) for row in labels.rejected] == [("p1", "low confidence")]


@pytest.mark.parametrize(
    ("text", "cites"),
    [
        ("As the hint suggests, B is rushed.", True),
        ("The given acoustic measures favour A.", True),
        ("A has the higher probability.", True),
        ("It leans one way (A 0.82).", True),
        ("The acoustic measures favour A.", True),
        ("The hint of 0.72 agrees.", True),
        ("B has a 0.25-second pause and a 10% faster pace. A 0.30-second gap follows.", False),
        ("A hint of breath, which hints at fear.", False),
        ("B pauses for 0.45 s, and A 0.20 s.", False),
    ],
)
def test_citing_hints_is_told_from_ordinary_words(text, cites):
    assert cites_hints(Judgment(summary=text)) == cites


def test_a_run_compares_labelers_on_dev_with_out_of_fold_hints_and_labels_with_one(
    provider, name, study, tmp_path
):
    sets = [QUICK, f"labelers=['{name}']", "stages=[measure, calibrate, label]", f"label.judge={name}"]
    arguments = ROOT / "configs" / "labelers.yaml", study / "pairs.csv", study / "votes.csv", tmp_path / "run"
    report = sc_ray.run(*arguments, overrides=sets)
    assert len(provider.heard) == 2 * 60 + 20 and report.labels.kept == 20
    labeler = report.labelers[name]
    assert labeler.hinted.against["dimension_macro_f1"].difference > 0.1
    hints = json.loads((tmp_path / "run" / "calibrate" / "dev-hints.json").read_text())
    fitted = sc_ray.judge(study / "pairs.csv", tmp_path / "run" / "judge", split="dev").query(
        "dimension == 'timing'"
    )
    held_out = fitted.pair_id.map(lambda pair_id: hints[pair_id]["timing"][0])
    assert held_out.corr(fitted.p_a) > 0.8 and (held_out - fitted.p_a).abs().max() > 0.01
    assert f"{name} with hints" in (tmp_path / "run" / "report.html").read_text()
    shutil.rmtree(tmp_path / "store")
    assert sc_ray.run(*arguments, overrides=sets) == report and len(provider.heard) == 140
