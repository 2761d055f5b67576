"""The listening test: its server, its page in headless Chromium, and the way from folders to a judge."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import sc_ray
from sc_ray import UserError
from sc_ray.collection.listening.outcome import sign_test
from sc_ray.collection.listening.overview import overview_grids, overview_lines
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import read_pairs
from sc_ray.data.scores import read_scores
from sc_ray.data.votes import read_votes
from tests.helpers import COMMAND, QUICK, command, tone, write_audio

MARKUP = "<img src=x onerror=alert(1)>"
RUBRIC = """
dimensions: [{name: artifacts, title: Artifacts, question: "Which is cleaner?"}]
raters:
  es:
    instructions: Escuche las dos grabaciones.
    words: {start: Empezar, tie: Empate}
    dimensions: {overall: {question: "¿Cuál es mejor?"}, artifacts: {title: Ruido}}
"""
client = httpx.Client(trust_env=False, timeout=60)


@pytest.fixture
def table(tmp_path):
    """Pairs of a quiet and a hissing system, each saying 30 lines."""
    random = np.random.default_rng(0)
    for system, noise in {"secret-quiet": 0.001, "secret-hissing": 0.05}.items():
        (tmp_path / system).mkdir()
        for line in range(30):
            samples = np.pad(tone(0.1, hz=200 + line), 800) + random.normal(0, noise, 3200)
            write_audio(tmp_path / system / f"hidden{line}.wav", samples)
            (tmp_path / system / f"hidden{line}.txt").write_text(f"{MARKUP} {line}")
    folders = [tmp_path / "secret-quiet", tmp_path / "secret-hissing"]
    sc_ray.pairs(folders, tmp_path / "pairs.csv", overrides=["pairs.shares=[0, 5, 1]"])
    return tmp_path / "pairs.csv"


def cleaner(url):
    """The side that a careful rater would pick."""
    hiss = [Clip("", client.get(f"{url}/{place}").content).samples()[:700].std() for place in (0, 1)]
    return "AB"[int(np.argmin(hiss))]


def turns_of(link):
    return [f"{link}/turns/{turn['key']}" for turn in client.get(f"{link}/turns").json()["turns"]]


def vote(url, side):
    return client.put(
        url, json={"answers": dict.fromkeys(["overall", "timing", "pronunciation", "artifacts"], side)}
    )


def winners(votes, table):
    rows = read_votes(votes).merge(read_pairs(table))
    return rows.assign(winner=rows.system_a.where(rows.verdict == "A", rows.system_b))


@contextmanager
def started(*arguments):
    """Yields the process and each link."""
    with subprocess.Popen(
        [*COMMAND, "annotate", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            links = {}
            while match := re.fullmatch(r"(.*): (http\S+)\n", process.stdout.readline()):
                links[match[1]] = match[2]
            yield process, links
        finally:
            process.kill()


def test_from_folders_through_votes_in_a_browser_to_a_calibrated_judge(page, table, tmp_path):
    (tmp_path / "rubric.yaml").write_text(RUBRIC)
    sets, seen = [f"rubric={tmp_path / 'rubric.yaml'}", "annotate.raters_per_pair=1"], []
    page.on("response", lambda response: seen.append(response))
    with (
        sc_ray.annotate(table, tmp_path / "test", overrides=sets) as test,
        test.serve(0) as (organiser, links),
    ):
        [link] = links.values()
        page.goto(link)
        expect(page.locator("#instructions")).to_have_text("Escuche las dos grabaciones.")
        page.get_by_text("Empezar").click()
        for done, url in enumerate(turns := turns_of(link)):
            expect(page.locator("#progress")).to_have_text(f"{done} of 30 done")
            expect(page.locator(".sound:not(.heard)")).to_have_count(2)
            key = {"A": "1", "B": "3"}[cleaner(url)]
            for heard, play in enumerate("qw", 1):
                page.keyboard.press(key)  # Too early to count.
                if done:
                    page.keyboard.press(play)
                else:
                    page.locator("audio").nth(heard - 1).click(position={"x": 26, "y": 27})
                page.wait_for_selector(f".heard >> nth={heard - 1}")
            if not done:
                expect(page.locator("legend:visible")).to_have_text(["Overall ¿Cuál es mejor?"])
                expect(page.locator("#questions :checked")).to_have_count(0)
                assert (page.get_by_text(MARKUP).count(), page.locator("img").count()) == (2, 0)
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
                page.keyboard.press("2")  # Overall has no Tie.
                page.keyboard.press("Enter")
                expect(page.locator("#problem")).to_have_text("Answer every question first.")
            page.keyboard.type(f"{key}{key}\n")
        expect(page.locator("#finished")).to_be_visible()

        page.keyboard.press("Backspace")
        expect(page.locator("#questions :checked")).to_have_count(2)
        page.get_by_text("Empate").click()
        page.fill("#comment", "=1+1 qw")
        page.route("**/turns/*", lambda route: route.abort(), times=1)
        page.click("#next")
        expect(page.locator("#problem")).to_contain_text("was not saved")
        page.click("#next")
        expect(page.locator("#finished")).to_be_visible()
        sent = [each.url + str(each.headers) for each in seen] + [
            client.get(url).text for url in (f"{link}/turns", *turns)
        ]
        assert not re.search("secret|hidden\\d", "".join(sent))
        page.goto(organiser)
        expect(page.locator(".verdict")).to_contain_text("30 of 30 pairs have all their answers")

    votes = winners(tmp_path / "test" / "votes.csv", table)
    assert set(votes.winner[votes.verdict != "Tie"]) == {"secret-quiet"}
    assert (len(votes), sum(votes.verdict == "Tie"), set(votes.comment)) == (60, 1, {"", "=1+1 qw"})
    sc_ray.calibrate(table, tmp_path / "test" / "votes.csv", tmp_path / "judge", overrides=[QUICK, sets[0]])
    judged = sc_ray.judge(table, tmp_path / "judge", tmp_path / "judged.csv", split="test")
    assert (len(judged), set(winners(tmp_path / "judged.csv", table).winner)) == (10, {"secret-quiet"})


def test_fifty_raters_at_once_lose_no_acknowledged_vote_to_a_kill(table, tmp_path):
    out, acknowledged, enough = tmp_path / "test", [], threading.Event()

    def rate(name, link):
        with suppress(httpx.TransportError):
            for url in turns_of(link):
                assert vote(url, "A").status_code == 204
                acknowledged.append((name, url.rpartition("/")[2]))
                if len(acknowledged) >= 150:
                    enough.set()

    options = ["--raters", 50, "--port", 0, "--set", "annotate.raters_per_pair=20"]
    with started(table, "--out", out, *options) as (process, links), ThreadPoolExecutor(50) as raters:
        rating = [raters.submit(rate, *each) for each in links.items() if each[0] != "Organiser"]
        assert enough.wait(120)
        process.kill()
    assert (len(rating), [each.result() for each in rating]) == (50, [None] * 50)
    with sc_ray.annotate(None, out) as test, test.serve(0) as (_, again):
        assert [link.rpartition("/")[2] for link in again.values()] == [
            link.rpartition("/")[2] for link in links.values()
        ][:50]
        listed = {name: client.get(f"{link}/turns").json()["turns"] for name, link in again.items()}
    done = {(name, turn["key"]) for name, turns in listed.items() for turn in turns if turn["is_done"]}
    assert set(acknowledged) <= done
    assert 4 * len(done) == len(read_votes(out / "votes.csv")) < 4 * sum(map(len, listed.values()))


def test_each_pair_gets_three_raters_in_both_orders_and_a_leavers_work_is_dealt_again(table, tmp_path):
    out, names = tmp_path / "test", ["careful", "exact", "sound", "contrary", "leaver"]
    with sc_ray.annotate(table, out, names) as test, test.serve(0) as (organiser, links):
        assert {len(turns_of(link)) for link in links.values()} == {19, 20}
        first = turns_of(links["leaver"])[0]
        assert vote(first, cleaner(first)).status_code == 204
        assert vote(first, "Tie").status_code == 422
        assert vote(first.replace(links["leaver"], links["exact"]), "A").status_code == 404
        assert client.get(links["exact"].replace("/rate/", "/organise/")).status_code == 404
        assert "leaver" in client.get(f"{organiser}/votes.csv").text
    with sc_ray.annotate(table, out, names[:4]) as test, test.serve(0) as (_, now):
        assert (
            client.get(f"{now['exact'].rpartition('/')[0]}/{links['leaver'].rpartition('/')[2]}").status_code
            == 404
        )
        for name, link in now.items():
            for url in turns_of(link):
                vote(url, "AB"[(cleaner(url) == "A") == (name == "contrary")])
    outcome = json.loads(command("annotate", "--out", out, "--json").stdout)
    assert (outcome["complete"], outcome["raters"]["leaver"]["done"]) == (30, 1)
    assert [outcome["raters"][name]["agreement"] for name in ("careful", "contrary")] == [1, 0]
    votes = winners(out / "votes.csv", out / "pairs.csv").query("dimension == 'overall'")
    assert ((votes.winner == "secret-quiet") == (votes.rater != "contrary")).all()
    assert sorted(votes.groupby("pair_id").size())[:27] == [3] * 27
    assert (votes.groupby("pair_id").size() >= 4).sum() == 3
    assert pd.crosstab(votes.pair_id, votes.heard_first).diff(axis=1).B.abs().max() == 1
    with sc_ray.annotate(None, out, names) as test, test.serve(0) as (_, again):
        assert again["leaver"].rpartition("/")[2] == links["leaver"].rpartition("/")[2]
        assert test.outcome().complete < 30


def test_a_test_refuses_other_rows_and_never_overwrites_an_edit(table, tmp_path):
    (tmp_path / "secret-quiet" / "hidden3.wav").write_text("damaged")
    with sc_ray.annotate(table, out := tmp_path / "test") as test:
        assert test.outcome().tasks == 29
    (tmp_path / "rubric.yaml").write_text(RUBRIC.replace("tie:", "tye:"))
    refusals = [
        ("other rows", (table, out), ["annotate.seed=1"]),
        ("has 'tye'", (table, tmp_path / "new"), [f"rubric={tmp_path / 'rubric.yaml'}"]),
        ("name those who stay", (table, out, 2), []),
        ("not a test folder", (table, tmp_path), []),
        ("name of their own", (table, out, "a,a"), []),
    ]
    for cause, arguments, sets in refusals:
        with pytest.raises(UserError, match=cause), sc_ray.annotate(*arguments, overrides=sets):
            pass
    table.write_text(table.read_text().replace("candidate_a,candidate_b", "candidate_b,candidate_a"))
    with pytest.raises(UserError, match="other rows, audio"), sc_ray.annotate(table, out):
        pass
    (out / "votes.csv").write_text("mine")
    with pytest.raises(UserError, match="has changed"), sc_ray.annotate(None, out):
        pass
    assert (out / "votes.csv").read_text() == "mine"


def test_recordings_are_scored_by_keyboard_into_a_table_for_the_audit(page, tmp_path):
    (tmp_path / "calls").mkdir()
    for side, hz in {"agent": 200, "caller": 300}.items():
        write_audio(tmp_path / "calls" / f"one-{side}.wav", tone(0.3, hz=hz))
    with (
        sc_ray.annotate(tmp_path / "calls", tmp_path / "test", 1) as test,
        test.serve(0) as (_, links),
    ):
        [(heard, _), *_] = Clip("", client.get(f"{turns_of(links['rater-1'])[0]}/0").content).pieces(1)
        assert heard[:100, 1] == pytest.approx(tone(hz=200)[:100], abs=1e-3)
        page.goto(links["rater-1"])
        page.get_by_text("Start").click()
        expect(page.locator(".sound")).to_contain_text("right ear")
        page.keyboard.press("q")
        page.wait_for_selector(".heard")
        page.keyboard.type("n1234554\n")
        expect(page.locator("#finished")).to_be_visible()
    scores = read_scores([tmp_path / "test" / "scores.csv"])
    assert scores.score.fillna(0).tolist() == [0, 1, 2, 3, 4, 5, 5, 4]
    assert (set(scores.item_id), scores.dimension[0], scores.by_judge.any()) == (
        {"one"},
        "entity_pronunciation",
        False,
    )


def test_eleven_against_one_is_the_papers_p():
    assert (round(sign_test(1, 11, 16).p, 3), sign_test(4, 4, 0).p, sign_test(0, 0, 9).p) == (0.006, 1, 1)


def test_a_study_of_rationales_is_stratified_blind_and_tested_without_its_repeats(page, table, tmp_path):
    ids = list(read_pairs(table).pair_id)

    def written(name, overall, timing, prose=""):
        verdicts = {"overall": overall, "timing": timing}
        rows = [
            (pair, name, key, each[n], prose) for key, each in verdicts.items() for n, pair in enumerate(ids)
        ]
        pd.DataFrame(rows, columns=["pair_id", "rater", "dimension", "verdict", "rationale"]).to_csv(
            path := tmp_path / f"{name}.csv"
        )
        return path

    votes = written("listener", "A" * 30, "A" * 30)
    plain = written("secret-plain", "A" * 14 + "B" * 16, "A" * 30, "It is fine.")
    vivid = written("secret-vivid", "A" * 14 + "B" * 10 + "A" * 6, "A" * 6 + "B" * 24, MARKUP)
    study = sc_ray.annotate(table, tmp_path / "test", 3, rationales=[plain, vivid], votes=votes)
    with study as test, test.serve(0) as (_, links):
        places = []
        for url in (url for link in links.values() for url in turns_of(link)):
            shown = client.get(url)
            assert "secret" not in shown.text
            places.append("AB"[shown.json()["rationales"][1][0][2] == MARKUP])
            answers = dict.fromkeys(["overall", "communication", "consistency", "hygiene"], "both_good")
            client.put(url, json={"answers": answers | {"grounding": places[-1]}}).raise_for_status()
        assert (len(places), set(places)) == (26, {"A", "B"})
        page.goto(links["rater-1"])
        page.locator("#finished").wait_for()
        page.keyboard.press("Backspace")
        expect(page.locator("#rationales")).to_contain_text(MARKUP)
        outcome = test.outcome()
    grounding = {name: tests["grounding"] for name, tests in outcome.preferences.items()}
    assert {name: (each.first, each.second) for name, each in grounding.items()} == {
        "all": (0, 24),
        "right": (0, 6),
        "partly right": (0, 8),
        "wrong": (0, 10),
    }
    assert (outcome.repeats, outcome.repeat_agreement["grounding"]) == (2, 1)
    assert overview_grids(outcome)[1].rows[3][:4] == [
        "wrong",
        "0/0/10 p=1.000",
        "0/0/10 p=1.000",
        "0/10/0 p=0.002",
    ]
    assert "Persuasive and wrong: raters prefer secret-vivid on grounding" in overview_lines(outcome)[1]
    assert set(pd.read_csv(tmp_path / "test" / "preferences.csv").better) == {"both_good", "secret-vivid"}
