from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_ray.runtime.cluster import Cluster
from sc_ray.training.placement import plan, plan_after_loss, ways_out
from sc_ray.training.settings import OpdSettings, PlacementSettings, SftSettings

ONE, TWO = OpdSettings(), OpdSettings(teachers=[{"replicas": 2}, {"model": "base"}])
OPD = "1 actor of teacher 1"


def planned(gpus, /, settings, vllm="never", **placement):
    return plan(Cluster(16, gpus, 8, False), settings, PlacementSettings(**placement), vllm)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (planned(8, SftSettings(), "if_room"), "8 training workers on 8 GPUs"),
        (planned(8, SftSettings(workers=6), "if_room"), "6 training workers, 2 vLLM actors on 8 GPUs"),
        (planned(8, SftSettings(), "if_room", share_gpus=True), "8 training workers on 8 GPUs"),
        (planned(8, ONE), f"7 training workers, {OPD} on 8 GPUs"),
        (planned(8, ONE, "if_room"), f"5 training workers, {OPD}, 2 vLLM actors on 8 GPUs"),
        (planned(8, ONE, "if_room", vllm_actors=3), f"4 training workers, {OPD}, 3 vLLM actors on 8 GPUs"),
        (planned(2, ONE, "if_room"), f"1 training worker, {OPD} on 2 GPUs"),
        (planned(2, ONE, "always"), f"1 training worker, {OPD}, 1 vLLM actor on 3 GPUs"),
        (planned(0, ONE, gpus=4), f"3 training workers, {OPD} on 4 GPUs"),
        (planned(0, ONE, "if_room"), f"1 training worker, {OPD} on CPUs"),
        (
            planned(1, ONE, "if_room", share_gpus=True),
            f"1 training worker, {OPD}, 1 vLLM actor on 1 shared GPU",
        ),
        (planned(4, TWO), "1 training worker, 2 actors of teacher 1, 1 actor of teacher 2 on 4 GPUs"),
    ],
)
def test_helpers_come_first_and_the_workers_take_the_rest(result, expected):
    assert str(result) == expected


def test_a_plan_says_what_is_missing():
    assert planned(1, TWO).missing(cpus=16, gpus=1) == "3 more GPUs"
    assert planned(8, SftSettings()).missing(cpus=7, gpus=7) == "1 more GPU and 1 more CPU"
    assert planned(8, TWO).missing(cpus=5, gpus=8) == ""
    ways = ways_out(planned(1, TWO), TWO, PlacementSettings())
    assert ways == "Add nodes, or lower the teachers' replicas, or set placement.share_gpus=true."


@given(
    st.integers(1, 20),
    st.lists(st.integers(1, 3), min_size=1, max_size=2),
    st.none() | st.integers(1, 9),
    st.sampled_from(["never", "if_room", "always"]),
    st.booleans(),
)
def test_no_gpu_is_overfilled_or_left_idle_and_each_has_room_for_one_worker(
    gpus, replicas, workers, vllm, share
):
    settings = OpdSettings(teachers=[{"replicas": count} for count in replicas], workers=workers)
    result, load = planned(gpus, settings, vllm, share_gpus=share), Counter()
    for seats in (*result.teachers, result.generation):
        load.update(dict.fromkeys(seats.bundles, seats.gpus))
    assert dict(load) == pytest.approx(dict(enumerate(result.bundles)))
    assert result.workers == (workers or result.workers) >= 1
    assert vllm == "if_room" or bool(result.generation.bundles) == (vllm == "always")
    if share:
        assert all(17 * part > 16 and part + result.worker_gpus == 1 for part in result.bundles)
        assert result.gpus == max(gpus, result.workers)
    elif not workers:
        assert result.gpus == max(gpus, sum(replicas) + 1 + (vllm == "always"))


@pytest.mark.parametrize(
    ("left", "settings", "placement", "expected"),
    [
        (4, SftSettings(workers=8), {}, "4 training workers on 4 GPUs"),
        (4, ONE, {"gpus": 8}, f"3 training workers, {OPD} on 4 GPUs"),
        (0, SftSettings(), {"gpus": 8}, "8 training workers on 8 GPUs"),
    ],
)
def test_after_a_loss_a_plan_takes_the_gpus_that_are_left_and_never_cpus(left, settings, placement, expected):
    assert (
        str(plan_after_loss(Cluster(16, left, 8, False), settings, PlacementSettings(**placement), "never"))
        == expected
    )
