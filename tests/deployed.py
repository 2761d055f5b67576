"""Inside an island: `serve deploy`, then growth, a replacement and a kill under load, then overload."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
import yaml

import sc_ray
from benchmarks.calls import line
from sc_ray.data.audio import RATE, encode_audio
from tests.helpers import ROOT
from tests.island import ADDRESS, CLIPS
from tests.served import KEY

SERVE = str(Path(sys.executable).with_name("serve"))
LONG = encode_audio(np.resize(line(0), 30 * RATE), RATE, "wav", "pcm_s16le")
"""So that the judge is slower than the front, and requests queue for it."""
client = httpx.Client(
    base_url=f"http://{ADDRESS}:8000",
    headers={"Authorization": f"Bearer {KEY}"},
    timeout=200,
    trust_env=False,
)


def deploy(folder, judge, **environment):
    config = yaml.safe_load((ROOT / "cluster" / "serve.yaml").read_text())
    del config["http_options"]  # Serve then listens on every address.
    [application] = config["applications"]
    application["args"] = {"judges": {"one": judge}, "serve": {"max_replicas": 2, "max_waiting": 16}}
    application["runtime_env"] = {"env_vars": environment}
    (path := Path(folder, "serve.yaml")).write_text(yaml.safe_dump(config))
    subprocess.run([SERVE, "deploy", path], check=True, capture_output=True)


def until(condition):
    end = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < end, subprocess.run(
            [SERVE, "status"], capture_output=True, text=True
        ).stdout
        time.sleep(0.5)


def post():
    return client.post("/v1/compare", files=dict.fromkeys(CLIPS, LONG))


@contextmanager
def load(clients, pause=0):
    """Yields the list of each answer's status and version."""
    answers, done = [], threading.Event()

    def ask():
        while not done.wait(pause):
            response = post()
            answers.append((response.status_code, response.headers.get("judge-version", response.text)))

    with ThreadPoolExecutor(clients) as threads:
        running = [threads.submit(ask) for _ in range(clients)]
        try:
            yield answers
        finally:
            done.set()
    for each in running:
        each.result()
    assert {status for status, _ in answers} == {200}, set(answers)


def replicas():
    """Those on this island."""
    here = os.readlink("/proc/self/ns/net")
    named = [
        each
        for each in psutil.process_iter(["cmdline"])
        if "judge-one" in " ".join(each.info["cmdline"] or ())
    ]
    return [each for each in named if os.readlink(f"/proc/{each.pid}/ns/net") == here]


def main(folder, old, new):
    versions = [sc_ray.load_judge(judge).profile.version for judge in (old, new)]
    deploy(folder, old)
    details = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    until(
        lambda: (
            "set SC_RAY_API_KEY"
            in client.get("http://127.0.0.1:8265/api/serve/applications/", headers=details).text
        )
    )
    deploy(folder, old, SC_RAY_API_KEY=KEY)
    until(lambda: client.get("/healthz").status_code == 200)
    assert client.get("/v1/judges", headers={"Authorization": ""}).status_code == 401

    with load(3, pause=0.2) as answers:
        until(lambda: answers)
        deploy(folder, new, SC_RAY_API_KEY=KEY)
        until(lambda: answers[-1][1] == versions[1] and len(replicas()) == 1)
        assert answers[0][1] == versions[0]
        until(lambda: client.get("/v1/judges").json()["judges"][0]["version"] == versions[1])
        replicas()[0].kill()
        until(lambda: client.get("/healthz").status_code == 503)
        until(lambda: client.get("/healthz").status_code == 200)

    [replica] = replicas()
    replica.suspend()  # Whatever is answered now was refused without the judge.
    with ThreadPoolExecutor(30) as threads:
        flood = [threads.submit(post) for _ in range(30)]
        refused = next(as_completed(flood)).result()
        replica.resume()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    assert {each.result().status_code for each in flood} == {200, 503}

    with load(14):
        until(lambda: 'replicas{judge="one"} 2.0' in client.get("/metrics").text)


if __name__ == "__main__":
    main(*sys.argv[1:])
