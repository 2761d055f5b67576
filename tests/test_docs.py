"""The manual's commands and links. Commands run as written, but with measures that load no model."""

import re
import shlex
import shutil
import sys
from inspect import signature

import pandas as pd
import pytest

import sc_ray
from benchmarks.provider import MODEL
from benchmarks.study import write_study
from sc_ray.cli.commands import app
from sc_ray.recipe.config import load_config
from sc_ray.rubric.scales import call_rubric
from tests.helpers import COMMAND, QUICK, ROOT
from tests.island import press_ctrl_c, wait_for
from tests.voices import piper_files

PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
ONLY_PARSED = re.compile(
    r"sc-ray (demo|serve) "  # They take Ray.
    r"|7b|run small|fetch recipe"  # They take GPUs or hours.
    r"|TEST/|\.parquet|mushra\.csv|past/|calibration\.jsonl"  # They take other people's files.
)
CHEAP = ["--set", QUICK, "--set", "synthesize.takes=2", "--set", "degrade.dead_air_seconds=0.3"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].replace("MODEL", MODEL), re.S)


def commands_in(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    return re.findall(r"(?m)(?:^|&& |^\w+=\S+ )(sc-ray .*)", text)


def arguments_of(line):
    return shlex.split(line, comments=True)[1:]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The files that the manual speaks of."""
    write_study(folder := tmp_path_factory.mktemp("desk"), pairs=250, voted=210)
    for ours, theirs in {"system0": "old", "system1": "new", "reference": "originals"}.items():
        (folder / theirs).symlink_to(ours)
        (folder / f"{theirs.removesuffix('s')}.wav").symlink_to(f"{ours}/0.wav")
    as_calls = {"item_id": {r"system(.*)\.wav": r"v\1"}, "dimension": {"clarity": "audio_clarity"}}
    items = pd.read_csv(folder / "items.csv").replace(as_calls, regex=True).assign(stratum="phone")
    for item in items.itertuples():
        (call := folder / "calls" / f"{item.item_id}.wav").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / item.audio, call)
    people = pd.read_csv(folder / "scores.csv").replace(as_calls, regex=True)
    votes, lines = pd.read_csv(folder / "votes.csv"), pd.read_csv(folder / "lines.csv")
    tables = {"items": items, "calls": items[:3], "people": people, "lines": lines[:3]}
    tables["few"] = pd.read_csv(folder / "pairs.csv")[:5]
    tables["judge"] = people[people.rater == "r0"].assign(rater="my-judge")
    for number, name in enumerate(["seed1", "seed2", "seed3", "other", "predictions"]):
        tables[name] = votes[votes.rater == f"r{number}"]
    for name, rater in {"sft": "r0", "rl": "r1"}.items():
        tables[name] = votes[votes.rater == rater].assign(rationale=f"The prose of {name}.")
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "scores.csv").unlink()
    (folder / "prices.yaml").write_text(blocks("docs/hosted.md", "yaml")[0])
    sc_ray.calibrate(folder / "pairs.csv", folder / "votes.csv", folder / "my-judge", overrides=[QUICK])
    for path in piper_files():
        (folder / path.rpartition("/")[2]).symlink_to(path)
    return folder


@pytest.fixture
def desk(template, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(template, tmp_path / "desk", symlinks=True))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delattr("sc_ray.runtime.cluster._embedded")  # Only an island may start Ray.
    for page in PAGES:
        for text in blocks(page, "(?:python|yaml)"):
            if name := re.match(r"# (\w+\.\w+)\n", text):
                (folder / name[1]).write_text(text)
    yield folder
    sys.modules.pop("voices", None)


def answer_as_raters(test):
    """People would fill these in."""
    if (test / "pairs.csv").exists():
        pairs = pd.read_csv(test / "pairs.csv")
        votes = pairs[["pair_id"]].assign(rater="r", dimension="overall")
        votes["verdict"] = ["AB"[system != "new"] for system in pairs.system_a]
        votes.to_csv(test / "votes.csv", index=False)
    else:
        cells = pd.MultiIndex.from_product(
            [pd.read_csv(test / "items.csv").item_id, list("xyz"), list(call_rubric().scales)],
            names=["item_id", "rater", "dimension"],
        )
        pd.DataFrame({"score": [1 + n % 5 for n in range(len(cells))]}, cells).to_csv(test / "scores.csv")


def run(line, desk):
    arguments = arguments_of(line.replace("pairs.csv --judge J", f"few.csv --judge openai:{MODEL}"))
    command, bound, _ = app.parse_args(arguments)
    if (out := desk / bound.arguments.get("out", "")).suffix == ".csv":
        out.unlink(missing_ok=True)  # The template has it for another page.
    more = CHEAP * ("overrides" in signature(command).parameters) + ["--report"] * (
        arguments[0] == "annotate"
    )
    if "my_measures" in line:
        arguments, more = [word.replace("compact", "noise_margin") for word in arguments], []
    if arguments[0] == "pairs":
        more += ["--set", "pairs.shares=[0, 1, 1]"]
    with pytest.raises(SystemExit) as ending:
        app([*arguments, *more])
    assert ending.value.code in ((0, 3, 4) if arguments[0] == "monitor" else (0,)), line
    if arguments[0] == "annotate":
        answer_as_raters(out)


@pytest.mark.parametrize("page", sorted(filter(commands_in, PAGES)))
def test_a_pages_commands_run_in_order(page, desk, provider):
    for line in commands_in(page):
        if not ONLY_PARSED.search(line):
            run(line, desk)
            continue
        given = app.parse_args(arguments_of(line), exit_on_error=False)[1].arguments
        load_config(given.get("config"), given.get("overrides", ()))


def test_the_python_example_runs_and_its_judge_is_served_as_the_guide_says(desk, island, monkeypatch, capsys):
    whole = sc_ray.run
    monkeypatch.setattr(sc_ray, "run", lambda *given: whole(*given, overrides=[QUICK]), raising=False)
    exec(blocks("docs/python.md", "python")[0], {})
    serve, _, curl = blocks("docs/guides/first-judge.md", "sh")[-1].splitlines()
    with island.start(*COMMAND, *arguments_of(serve), cwd=desk) as server:
        wait_for(server, "Serving")
        with island.start("sh", "-c", curl, cwd=desk, no_proxy="*") as client:
            assert capsys.readouterr().out.strip().partition(" ")[2] in client.communicate()[0]
        press_ctrl_c(server)


def test_each_command_has_an_example_and_each_public_name_is_in_the_manual():
    for name in (name for name in app if not name.startswith("-")):
        [example] = re.findall("Example: (.*)", app[name].help)
        assert app.parse_args(arguments_of(example), exit_on_error=False)[0] is app[name].default_command
        assert f"`sc-ray {name} " in PAGES["docs/commands.md"]
    assert [name for name in sc_ray.__all__ if f"{name}`" not in PAGES["docs/python.md"]] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = ((ROOT / page).parent / path if path else ROOT / page).resolve()
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
