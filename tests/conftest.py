import os
import shutil
from unittest import mock

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import sc_ray
from benchmarks.provider import KEY, MODEL, serving
from sc_ray.recipe.demo import DATA
from tests.helpers import COMMAND, QUICK
from tests.island import Island

# Two tests run at a time, and torch's threads would spin while they wait for each other.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    if not any("with_cuda" in path for path in config.args):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The other tests compare exact results on the CPU.


@pytest.fixture(scope="session", autouse=True)
def private_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SC_RAY_CACHE", str(tmp_path_factory.mktemp("store")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture
def island():
    island = Island()
    yield island
    island.close()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.tiny import write_tiny

    return write_tiny(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def qwen3(tiny, tmp_path_factory):
    from tests.qwen3 import write_qwen3

    return write_qwen3(tmp_path_factory.mktemp("models") / "qwen3", tiny)


@pytest.fixture(scope="session")
def lone_group(tmp_path_factory):
    """Its environment. DeepSpeed remembers a process's first group, so there is only one."""
    from benchmarks.steps import join

    before = os.environ.copy()
    join(0, 1, tmp_path_factory.mktemp("group"))
    return {name: os.environ.pop(name) for name in os.environ.keys() - before.keys()}


@pytest.fixture
def one_worker(lone_group, monkeypatch):
    for name, value in lone_group.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def guesser(tiny, lone_group, tmp_path_factory):
    from tests.jobs import train_guesser

    with mock.patch.dict(os.environ, lone_group):
        return train_guesser(tmp_path_factory.mktemp("guesser") / "sft", tiny)


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A folder with part of the demo's tables: two dimensions, and 20 train, 60 dev and 10 test pairs."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "audio").symlink_to(DATA / "audio")
    pairs, votes = pd.read_csv(DATA / "pairs.csv"), pd.read_csv(DATA / "votes.csv")
    pairs = pairs[pairs.group_id.isin([f"line{n:02}" for n in (0, 1, *range(12, 19))])]
    votes = votes[
        votes.pair_id.isin(pairs.pair_id) & votes.dimension.isin(["timing", "artifacts", "overall"])
    ]
    pairs.to_csv(folder / "pairs.csv", index=False)
    votes.to_csv(folder / "votes.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def calibrated(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("judges") / "calibrated"
    sc_ray.calibrate(study / "pairs.csv", study / "votes.csv", folder, overrides=[QUICK])
    return folder


@pytest.fixture
def run_command(study, tiny, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        f"model: {{base: {tiny}}}\n"
        "sft: {epochs: 3, batch_size: 4, learning_rate: 0.002, lora_rank: 8, evaluations: 2}"
    )
    tables = ["--pairs", study / "pairs.csv", "--votes", study / "votes.csv"]
    return [*COMMAND, "run", config, *tables, "--out", tmp_path / "run", "--set", QUICK]


@pytest.fixture
def provider(monkeypatch, tmp_path):
    with serving() as provider:
        variables = {"OPENAI_API_KEY": KEY, "GOOGLE_API_KEY": KEY, "SC_RAY_CACHE": str(tmp_path / "store")}
        urls = dict.fromkeys(
            ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"), provider.url
        )
        for key, value in (variables | urls).items():
            monkeypatch.setenv(key, value)
        yield provider


@pytest.fixture
def name(request, provider):
    return f"{getattr(request, 'param', 'openai')}:{MODEL}"


@pytest.fixture
def page():
    """Afterwards, it must have had no error in a script and asked no other host."""
    from playwright.sync_api import expect, sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("Install chromium to test the pages.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        closed = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[closed])
        page, errors, urls = browser.new_page(viewport={"width": 360, "height": 640}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    assert all(url.removeprefix("blob:").startswith("http://127.0.0.1:") for url in urls)
