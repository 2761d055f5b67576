"""The server's page, in headless Chromium."""

import base64

import numpy as np
import pytest
from playwright.sync_api import expect

import sc_ray
from benchmarks.calls import exchange, write_call
from tests.helpers import SCALED
from tests.island import CLIPS
from tests.served import KEY, served

MARKUP = "<img src=x onerror=alert(1)>😀"
DROP = """(clip, [name, data]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), (each) => each.charCodeAt(0))], name));
    clip.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
IS_DRAWN = """() => [...document.querySelectorAll(".filled canvas")].every(
    (canvas) => canvas.getContext("2d").getImageData(0, 70, 1200, 1).data.some(Boolean))"""


def tab_to(page, selector):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"The Tab key does not reach {selector}.")


def test_a_pair_is_judged_by_keyboard_on_a_phone_and_a_cited_time_plays(page, calibrated):
    judge = sc_ray.load_judge(calibrated)
    expected = judge.compare(*CLIPS.values())
    expected.verdicts["timing"].rationale = f"{MARKUP} Only B clicks at 1.2 s."
    pairs = []
    judge.judge = lambda batch: pairs.extend(batch) or [expected]
    with served(**{MARKUP: judge}) as (url, _):
        page.on("filechooser", lambda each: each.set_files(CLIPS[each.element.get_attribute("name")]))
        page.goto(url)
        data = base64.b64encode(CLIPS["reference"].read_bytes()).decode()
        page.locator("audio-clip[name=reference]:visible").evaluate(DROP, [f"{MARKUP}.ogg", data])
        for name in ("candidate_a", "candidate_b"):
            tab_to(page, f"input[name={name}]")
            page.keyboard.press("Space")
            expect(page.locator(f"audio-clip[name={name}] .hint")).to_have_text(CLIPS[name].name)
        while not page.evaluate(IS_DRAWN):
            page.wait_for_timeout(50)
        tab_to(page, "[name=target_text]")
        page.keyboard.type("Good morning.\n")
        overall = expected.verdicts["overall"]
        expect(page.locator("h2")).to_have_text(f"{overall.verdict} is better")
        assert {name: clip.source for name, clip in pairs[0].clips.items()} == {
            name: path.read_bytes() for name, path in CLIPS.items()
        }
        assert pairs[0].texts["text_b"] == "Good morning."
        expect(page.locator(".overall .labels span")).to_have_text(
            [f"A {overall.p_a:.0%}", f"B {overall.p_b:.0%}"]
        )
        timing = page.locator("article", has_text="Timing")
        expect(timing.locator("p")).to_have_text(expected.verdicts["timing"].rationale)
        expect(timing.locator("button")).to_have_text("1.2 s")
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        tab_to(page, "[title='Play B at 1.2 s']")
        page.keyboard.press("Enter")
        played = page.locator("[name=candidate_b] audio")
        while not played.evaluate("audio => audio.played.length"):
            page.wait_for_timeout(50)
        assert 0.8 < played.evaluate("audio => audio.played.start(0)") <= 1.2

        page.get_by_label("Remove Candidate A").click()
        expect(page.locator("article")).to_have_count(0)


def test_a_call_is_scored_behind_a_key_with_its_errors_and_faults_shown(page, tmp_path):
    caller, agent = exchange()
    call = write_call(tmp_path / "call.wav", caller, np.clip(20 * agent, -0.9, 0.9))
    card = sc_ray.load_judge(SCALED).score(call, agent_channel="right")
    with served(KEY, calls=sc_ray.load_judge(SCALED)) as (url, _):
        page.goto(url)
        for key, notice in {"wrong": "That key is wrong.", KEY: ""}.items():
            page.locator("[name=key]").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#notice")).to_have_text(notice)
        page.set_input_files("input[name=audio]", call)
        page.click("#score .main")
        expect(page.locator("#score .error")).to_contain_text("which channel is the agent")
        page.select_option("[name=agent_channel]", "right")
        page.click("#score .main")
        expect(page.locator("#score .chip")).to_have_text(
            [f"{each.score:g} of 5" for each in card.scores.values()]
        )
        expect(page.locator(".flags button").first).to_contain_text(f"clipping at {card.flags[0].start:.1f}")
        page.get_by_text("Compare two").click()
        expect(page.locator("#notice")).to_have_text("No judge on this server can compare recordings.")

        page.goto(f"{url}/docs")
        expect(page.locator(".opblock-summary-path").first).to_have_text("/v1/compare")
