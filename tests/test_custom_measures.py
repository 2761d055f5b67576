import json

import pytest

import sc_ray
from sc_ray.runtime.errors import UserError
from tests.helpers import command, speech

MINE = "measure.measures=[tests.my_measures:hiss, tests.my_measures:length, tests.my_measures:nothing]"


def test_a_function_gives_a_value_a_distance_from_the_reference_or_nothing(study):
    table = sc_ray.measure(study / "pairs.csv", overrides=[MINE])
    expected = (table.seconds_a - table.seconds_reference).abs()
    assert table["tests.my_measures:length_a"].tolist() == pytest.approx(expected.tolist())
    assert table["tests.my_measures:nothing_a"].isna().all()


def test_a_judge_with_a_users_measure_works_in_another_process(study, tmp_path):
    calibration = sc_ray.calibrate(
        study / "pairs.csv", study / "votes.csv", tmp_path / "judge", overrides=[MINE]
    )
    assert calibration.dimensions["artifacts"].mappings[0].measures[0] == "tests.my_measures:hiss"
    a, b, reference = map(speech, ("line18-0", "line18-1", "line18"))
    result = command("compare", a, b, "--reference", reference, "--judge", tmp_path / "judge", "--json")
    assert "hiss" in json.loads(result.stdout)["verdicts"]["artifacts"]["rationale"]


@pytest.mark.parametrize(
    ("name", "message"), [("absent:hiss", "PYTHONPATH"), ("math:sqrt", "is not a measure")]
)
def test_only_a_marked_function_is_a_measure(study, name, message):
    with pytest.raises(UserError, match=message):
        sc_ray.measure(study / "pairs.csv", overrides=[f"measure.measures={name}"])
