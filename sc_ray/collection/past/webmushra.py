"""webMUSHRA's mushra.csv, lms.csv and lss.csv, as its service/write.php writes them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import yaml

from sc_ray.collection.past.results import Results, ratings
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location
from sc_ray.runtime.text import read_text

KEY = "session_test_id"
# webMUSHRA takes a colon inside unquoted prose, as its own default.yaml has. YAML does not.
_PROSE = re.compile(r"^([ -]*(?:content|name|label|testname):) +[^\s\"'|>].*: .*$", re.MULTILINE)
_COLUMNS = (("rating_stimulus", "rating_score"), ("stimuli", "stimuli_rating"))


def read_webmushra(table: pd.DataFrame, path: Location, setups: Sequence[Location]) -> Results:
    """`setups` are the tests' YAML files. Without them, clips are found by trial and stimulus."""
    if not (columns := next((each for each in _COLUMNS if {"trial_id", *each} <= set(table)), None)):
        raise UserError(
            f"{path} is not webMUSHRA's mushra.csv, or an lms.csv or lss.csv with one scale. Its paired "
            "comparisons and BS.1116 trials ask which clip is the reference, and not which is better."
        )
    stimulus, score = (table[name] for name in columns)
    trials = list(zip(table[KEY], table.trial_id, strict=True))
    # Only mushra.csv has had a session's id, and only since 2022. A session rates each stimulus once.
    numbers = table.groupby([KEY, "trial_id", stimulus]).cumcount() + 1
    rater = table.get("session_uuid", f"{path} session " + numbers.astype(str))
    cells = pd.DataFrame({"rater": rater, "line": table.trial_id, "system": stimulus, "score": score})
    notes = []
    if setups:
        files = dict(trial for setup in setups for trial in _trials(setup))
        missing = sorted(set(trials) - set(files))
        if len(missing) == len(set(trials)):
            raise UserError("No --setup has the trial {1!r} of the test {0!r}.".format(*missing[0]))
        notes += [f"The trial {trial} is left out, since no --setup has it." for _, trial in missing]
        stimuli = [files.get(trial, {}) for trial in trials]
        cells["audio"] = [each.get(name, "") for each, name in zip(stimuli, stimulus, strict=True)]
        cells["reference"] = [each.get("reference", "") for each in stimuli]
        cells["line"] = table[KEY] + "/" + cells.line if len(setups) > 1 else cells.line
        cells = cells[list(map(bool, stimuli))]
    return Results("webMUSHRA", ratings(cells, path), notes=tuple(notes))


def _trials(setup: Location) -> Iterator[tuple[tuple[str, str], dict[str, str]]]:
    """By test and trial, each stimulus's file."""

    def pages(node: Any) -> Iterator[dict[str, Any]]:  # A list inside the list is shuffled.
        for each in node:
            yield from pages(each) if isinstance(each, list) else [each] * isinstance(each, dict)

    try:
        test = yaml.load(_PROSE.sub(r"\1 prose", read_text(setup)), yaml.BaseLoader)  # It keeps ids as text.
        for page in (page for page in pages(test["pages"]) if "stimuli" in page):
            yield (test["testId"], page["id"]), page["stimuli"] | {"reference": page.get("reference", "")}
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UserError(f"{setup} is not a webMUSHRA test, with a testId and pages: {error}") from error
