import pytest
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.judges import remote
from sc_ray.serving import forms

CLIPS = [("candidate_a", ("system-one.wav", b"aaa")), ("candidate_b", ("system-two.wav", b"bbb"))]
app = FastAPI()


@app.post("/")
async def echo(request: Request):
    pair = await forms.read_pair(request, hold=lambda size: None)
    return [{clip.name: clip.source for clip in pair.clips.values()}, pair.texts, pair.metrics]


@app.post("/item")
async def echo_item(request: Request):
    item = await forms.read_item(request, hold=lambda size: None)
    return [item.audio.name, item.agent_channel, item.text]


def test_a_form_becomes_a_pair_without_names_of_files_or_systems():
    cells = {"target_text": "Hi", "system_a": "one", "metric_x_a": "1", "metric_x_b": "2.5", "reference": ""}
    assert TestClient(app).post("/", files=CLIPS, data=cells).json() == [
        {"candidate_a": "aaa", "candidate_b": "bbb"},
        {"text_a": "Hi", "text_b": "Hi"},
        {"metric_x": [1, 2.5]},
    ]


def test_a_form_becomes_an_item_whose_audio_cannot_be_a_path():
    client, call = TestClient(app), [("audio", ("v2.wav", b"aaa"))]
    cells = {"agent_channel": "Right", "system": "v2", "text": " Hi "}
    assert client.post("/item", files=call, data=cells).json() == ["audio", "right", "Hi"]
    for name, cause in {"caller_audio": "must be an uploaded file", "agent_channel": "left, right"}.items():
        response = client.post("/item", files=call, data={name: "clips/private.wav"})
        assert (response.status_code, cause in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("files", "cells", "cause"),
    [
        (CLIPS[:1], {}, "Upload candidate_b"),
        (CLIPS, {"reference": "clips/private.wav"}, "reference must be an uploaded file"),
        (CLIPS, {"refrence": "x"}, "Unknown field 'refrence'"),
        (CLIPS, {"verdicts_only": "true"}, "goes in the URL"),
        (CLIPS * 2, {}, "more than once"),
        (CLIPS, {"metric_x_a": "1"}, "metric_x_b is ''"),
    ],
)
def test_a_wrong_form_names_the_cause(files, cells, cause):
    response = TestClient(app).post("/", files=files, data=cells)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_a_form_that_is_cut_short_is_refused_and_a_file_field_left_empty_is_ignored():
    client = TestClient(app)
    request = client.build_request("POST", "/", files=[*CLIPS, ("reference", ("EMPTY", b""))])
    body, kind = request.read().replace(b"EMPTY", b""), {"content-type": request.headers["content-type"]}
    assert list(client.post("/", content=body, headers=kind).json()[0]) == ["candidate_a", "candidate_b"]
    assert "cut short" in client.post("/", content=body[:-20], headers=kind).json()["detail"]


def test_a_pair_of_the_users_own_numbers_needs_no_audio():
    pair = Pair("", {name: Clip(name, "") for name in dict(CLIPS)}, metrics={"metric_x": (1, 0.1 + 0.2)})
    assert TestClient(app).post("/", data=remote.pair_form(pair)).json()[2] == {"metric_x": [1, 0.1 + 0.2]}


def test_an_oversized_upload_is_refused_with_or_without_a_stated_length(monkeypatch):
    monkeypatch.setattr(remote, "MAX_UPLOAD_BYTES", 100)
    client = TestClient(app)
    request = client.build_request("POST", "/", files=CLIPS)
    kind = {"content-type": request.headers["content-type"]}
    assert client.post("/", content=iter([request.read()]), headers=kind).status_code == 413
    assert client.send(request).status_code == 413
