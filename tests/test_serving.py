"""The HTTP API and its client. tests/test_ray.py has what needs Ray."""

import asyncio
import pickle
import threading
import time
from dataclasses import replace

import httpx
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import sc_ray
from benchmarks.calls import exchange, write_call
from sc_ray import UserError
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair, read_pairs
from sc_ray.judges import remote
from sc_ray.judges.hosted.settings import HostedSettings
from sc_ray.judges.trained import TrainedJudge
from sc_ray.model.base import Weights
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.cluster import Cluster
from sc_ray.serving import desk
from sc_ray.serving.access import key_digest
from sc_ray.serving.batcher import Batcher
from sc_ray.serving.plan import plans_for
from sc_ray.serving.replica import Answer, Replica
from sc_ray.serving.settings import ServeSettings
from tests.helpers import SCALED, command, tone
from tests.island import CLIPS
from tests.served import KEY, served
from tests.stock import two_stage_judge

FILES = {name: path.read_bytes() for name, path in CLIPS.items()}


@pytest.fixture(scope="module")
def judges(calibrated, tiny, tmp_path_factory):
    two_stage_judge(tiny, trained := tmp_path_factory.mktemp("served") / "judge")
    return {"measured": calibrated, "trained é/1": trained, "calls": SCALED}


@pytest.fixture
def server(judges):
    with served(**{name: sc_ray.load_judge(folder) for name, folder in judges.items()}) as server:
        yield server


def client_of(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=60)


@pytest.mark.parametrize(
    ("name", "verdicts_only"), [("measured", False), *[("trained é/1", n) for n in (0, 1)]]
)
def test_a_table_judged_through_a_server_equals_one_judged_from_the_folder(
    server, judges, study, tmp_path, name, verdicts_only
):
    table = read_pairs(study / "pairs.csv").head(6).reset_index(drop=True)
    table.loc[1, "candidate_b"], table.loc[2, "candidate_a"] = str(study / "votes.csv"), "absent.wav"
    table.to_csv(tmp_path / "pairs.csv", index=False)
    here, there = (
        sc_ray.judge(tmp_path / "pairs.csv", judge, verdicts_only=verdicts_only)
        for judge in (judges[name], str(httpx.URL(server[0], params={"judge": name})))
    )
    assert set(there.rater) == {name}
    assert list(there.pair_id[there.error != ""].unique()) == list(table.pair_id[1:3])
    assert there.error.str.contains("candidate_b is damaged").any()
    pd.testing.assert_frame_equal(
        *(each.drop(columns=["rater", "error"]) for each in (here, there)), atol=1e-4
    )
    assert (set(there.rationale) == {""}) == verdicts_only


def test_a_pickled_client_takes_arrays_without_loss_and_scores_calls(server, calibrated, tmp_path):
    judge = pickle.loads(pickle.dumps(sc_ray.load_judge(f"{server[0]}/")))
    noisy = tone(rate=22_050) + np.random.default_rng(0).normal(0, 1e-5, (2, 22_050))
    clips = (noisy, 22_050), ((tone(2) * 2**15).astype(np.int16), 16_000), CLIPS["reference"]
    assert judge.compare(*clips) == sc_ray.load_judge(calibrated).compare(*clips)
    call, scorer = (
        write_call(tmp_path / "call.wav", *exchange()),
        sc_ray.load_judge(f"{server[0]}?judge=calls"),
    )
    assert scorer.score(call, agent_channel="right") == sc_ray.load_judge(SCALED).score(
        call, agent_channel="right"
    )
    for wrong, cause in [
        (lambda: scorer.compare(*clips), "cannot compare"),
        (lambda: judge.score(call), "cannot score"),
    ]:
        with pytest.raises(UserError, match=cause):
            wrong()


def test_the_client_waits_out_overload_and_notices_a_change_of_dimensions(server):
    url, pools = server
    judge, pool, refusals = sc_ray.load_judge(url), pools["measured"], [Answer(503, "Busy.")]
    answer = pool.answer

    async def busy_once(*arguments):
        return refusals.pop() if refusals else await answer(*arguments)

    pool.answer = busy_once
    assert judge.compare(*CLIPS.values()).verdicts
    assert not refusals
    pool.replica = pools["trained é/1"].replica
    with pytest.raises(UserError, match="other dimensions"):
        judge.compare(*CLIPS.values())


def test_a_table_is_by_one_judge_although_it_is_replaced_midway(calibrated, study):
    old, new = sc_ray.load_judge(calibrated), sc_ray.load_judge(calibrated)
    new._card = new._card.model_copy(update={"name": "new"})
    old.judge = lambda pairs: [each.without_prose() for each in new.judge(pairs)]
    with served(one=new, old=old) as (url, pools):
        turns, answer = [pools["old"].answer] * 3, pools["one"].answer
        pools["one"].answer = lambda *arguments: (turns.pop() if turns else answer)(*arguments)
        table = sc_ray.judge(study / "pairs.csv", url, split="test")
    assert not turns
    assert (table.rationale != "").all()


def test_a_served_hosted_judge_keeps_its_pace_and_its_providers_failure_is_a_502(name, provider):
    settings = HostedSettings(requests_per_minute=120, attempts=1)
    with served(hosted=sc_ray.load_judge(name, hosted=settings)) as (url, pools):
        client, began = client_of(url), time.time()
        assert client.post("/v1/compare", files=FILES).status_code == 200
        assert pools["hosted"].replica._judge._comparer.opens_at >= began + 0.5
        assert client.post("/v1/compare", files=FILES | {"reference": b"text"}).status_code == 422
        provider.fault = lambda heard: "server error"
        assert client.post("/v1/compare", files=FILES).status_code == 502


def test_a_wrong_address_names_its_cause(server, monkeypatch):
    monkeypatch.setattr(remote, "_PATIENCE", False)
    with served(calls=sc_ray.load_judge(SCALED)) as (stopped, _):
        pass
    causes = {
        f"{server[0]}/?judge=other": "Its judges are: measured",
        f"{server[0]}/elsewhere": "Not Found",
        server[0].replace("//", "//me:secret@"): "Its key goes in SC_RAY_API_KEY",
        stopped: "Cannot reach",
    }
    for url, cause in causes.items():
        with pytest.raises(UserError, match=cause) as error:
            sc_ray.load_judge(url)
        assert "secret" not in str(error.value)


def test_the_list_health_and_metrics_follow_the_replicas(server, calibrated):
    url, pools = server
    client = client_of(url)
    measured, trained, calls = client.get("/v1/judges").json()["judges"]
    assert measured["dev"] == sc_ray.load_judge(calibrated).profile.dev.model_dump()
    assert [item["name"] for item in trained["rubric"]["dimensions"]] == ["timing"]
    assert (calls["rubric"], set(calls["scales_dev"])) == (None, {"pace", "clean"})
    good = client.post("/v1/compare", files=FILES, params={"verdicts_only": True})
    assert good.headers["judge-version"] == measured["version"] != trained["version"]
    assert {item["rationale"] for item in good.json()["verdicts"].values()} == {""}
    assert client.post("/v1/compare", files=FILES | {"reference": b"text"}).status_code == 422
    assert client.post("/v1/compare", headers={"content-type": "multipart/form-data"}).status_code == 400
    assert "verdicts_only is 'maybe'" in client.post("/v1/compare?verdicts_only=maybe").json()["detail"]
    assert client.get("/healthz").json()["status"] == "ok"
    pools["calls"].is_up = False
    health = client.get("/healthz")
    assert (health.status_code, health.json()["loading"]) == (503, ["calls"])
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    expected = {
        ("sc_ray_requests_total", "measured", "/v1/compare", "200"): 1,
        ("sc_ray_requests_total", "measured", "/v1/compare", "422"): 1,
        ("sc_ray_request_seconds_count", "measured", "/v1/compare"): 1,
        ("sc_ray_verdicts_total", "overall", "measured", good.json()["verdicts"]["overall"]["verdict"]): 1,
        ("sc_ray_requests_total", "measured", "/v1/compare", "400"): 1,
        ("sc_ray_batch_size_sum", "measured"): 1,
        ("sc_ray_open_requests", "measured"): 0,
        ("sc_ray_replicas", "measured"): 1,
        ("sc_ray_replicas", "calls"): 0,
    }
    assert {key: values[key] for key in expected} == expected


def test_openapi_describes_the_forms_and_the_answers(server, tmp_path):
    client, call = client_of(server[0]), write_call(tmp_path / "call.wav", exchange()[1]).read_bytes()
    schema = client.get("/openapi.json").json()
    for route, query, files, model in [
        ("/v1/compare", "", FILES, "Compared"),
        ("/v1/score", "&judge=calls", {"audio": call}, "Scored"),
    ]:
        form = schema["paths"][route]["post"]["requestBody"]["content"]["multipart/form-data"]["schema"]
        assert set(form["required"]) <= set(files) <= set(form["properties"])
        answer = client.post(f"{route}?citations=true{query}", files=files).json()
        assert set(answer) == set(schema["components"]["schemas"][model]["properties"])


def test_a_key_guards_all_but_health_and_the_page(calibrated, monkeypatch):
    with served(KEY, private=sc_ray.load_judge(calibrated)) as (url, _):
        client = client_of(url)
        for method, route in [
            ("POST", "/v1/compare"),
            ("POST", "/v1/score"),
            ("GET", "/v1/judges"),
            ("GET", "/metrics"),
        ]:
            for headers in ({}, {"Authorization": f"Bearer {KEY}x"}):
                assert client.request(method, route, headers=headers).status_code == 401
        assert (client.get("/healthz").json(), client.get("/").status_code) == ({"status": "ok"}, 200)
        with pytest.raises(UserError, match="SC_RAY_API_KEY"):
            sc_ray.load_judge(url)
        monkeypatch.setenv("SC_RAY_API_KEY", f"{KEY}\n")
        judge = sc_ray.load_judge(url)
        assert judge.compare(*CLIPS.values()).verdicts
        assert KEY not in repr(judge)


def test_without_a_key_only_loopback_and_its_own_pages_are_served(server, calibrated, monkeypatch):
    client = client_of(server[0])
    for origin, status in {
        server[0]: 200,
        "https://site.example": 403,
        "http://127.0.0.1.example": 403,
    }.items():
        assert client.post("/v1/compare", files=FILES, headers={"Origin": origin}).status_code == status
    assert key_digest("::1") == key_digest("localhost") == ""
    refused = command("serve", calibrated, "--host", "0.0.0.0")
    assert (refused.returncode, "set SC_RAY_API_KEY" in refused.stderr) == (1, True)
    monkeypatch.setenv("SC_RAY_API_KEY", "short")
    with pytest.raises(UserError, match="16 or more"):
        key_digest("127.0.0.1")


def test_uploads_past_the_servers_room_get_a_503_and_the_room_comes_back(server, monkeypatch):
    client, size = client_of(server[0]), sum(map(len, FILES.values()))
    monkeypatch.setattr(desk, "HELD_BYTES", size + 1000)
    refused = client.post("/v1/compare", files=FILES | {"target_reference": FILES["reference"]})
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    assert [client.post("/v1/compare", files=FILES).status_code for _ in range(2)] == [200, 200]


def test_waiting_requests_of_one_kind_form_a_batch_and_a_crash_fails_only_its_own():
    batches, gate = [], threading.Event()

    def inverse(rows):
        gate.wait()
        results = [1 / row for row in rows]
        batches.append(rows)
        return results

    async def scenario():
        batcher = Batcher(4)
        work = [(inverse, 1), (sorted, 9), *((inverse, n) for n in (2, 0, 4, 5, 8, 10))]
        tasks = [asyncio.create_task(batcher.run(*each)) for each in work]
        await asyncio.sleep(0.01)
        tasks[2].cancel()  # It is being judged, and the other only waits.
        tasks[6].cancel()
        gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    results = asyncio.run(scenario())
    assert [each[0] for each in results if not isinstance(each, BaseException)] == [1, 9, 0.25, 0.2, 0.1]
    assert isinstance(results[3], ZeroDivisionError)
    assert batches == [[1, 2], [4], [5, 10]]


def test_a_replica_that_keeps_crashing_is_unhealthy_and_a_stopped_provider_is_a_502(calibrated):
    judge, pair = sc_ray.load_judge(calibrated), Pair("", {name: Clip(name, FILES[name]) for name in FILES})
    replica = Replica(judge, 4, 1)

    async def status_with(error):
        def fail(pairs):
            raise error

        judge.judge = fail
        await replica.check_health()
        return (await replica.answer(pair, False)).status

    async def scenario():
        assert [await status_with(each) for each in [UserError("No quota."), *[OSError()] * 5]] == [
            502,
            *[500] * 5,
        ]
        with pytest.raises(RuntimeError, match="5 requests in a row"):
            await replica.check_health()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("gpus", "free", "count", "settings", "expected"),
    [
        (0, 0, 1, {}, ((1, 1), 0, True)),
        (1, 0, 1, {}, ((1, 1), 1, False)),
        (8, 2, 2, {}, ((1, 3), 1, True)),
        (4, 3, 1, {"max_replicas": 4}, ((1, 4), 1, True)),
        (0, 0, 1, {"gpus": 4}, ((1, 3), 1, True)),
        (2, 0, 3, {}, ((1, 1), 0.5, False)),
    ],
)
def test_trained_judges_fit_the_gpus_and_overlap_only_where_one_is_spare(
    judges, name, gpus, free, count, settings, expected
):
    card = sc_ray.load_judge(judges["trained é/1"]).card
    trained = {str(n): TrainedJudge(card, Weights(card.base), GenerationSettings()) for n in range(count)}
    cluster, others = Cluster(64, gpus, 32, False), {"hosted": name, "measured": judges["measured"]}
    plans = plans_for(
        trained | {k: sc_ray.load_judge(v) for k, v in others.items()},
        cluster,
        ServeSettings(**settings),
        free,
    )
    assert (plans["0"].replicas, plans["0"].gpus, plans["0"].overlaps) == expected
    assert (plans["0"].judge.generation.engine == "transformers") == (expected[1] == 0.5)
    assert plans["hosted"].replicas == (1, 1)
    assert (plans["measured"].gpus, plans["measured"].replicas[1] > 1) == (0, True)
    assert (
        plans_for(trained, replace(cluster, embedded=True), ServeSettings(cpus_per_replica=2), free)["0"].cpus
        == 0
    )
