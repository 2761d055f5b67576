"""The files in cluster/ and jobs/, against the schemas and parsers that will read them."""

import json
import os
import shlex
import signal
import subprocess
from importlib.metadata import distribution, version
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from sc_ray.cli.commands import app
from sc_ray.recipe.config import load_config
from sc_ray.recipe.serving import Deployed
from tests.helpers import ROOT

MANIFESTS = {path.stem: yaml.safe_load(path.read_text()) for path in (ROOT / "cluster").glob("ray-*.yaml")}


def parsed(words):
    """The function and the arguments of an sc-ray command line."""
    assert words[0] == "sc-ray"
    command, bound, _ = app.parse_args(words[1:], exit_on_error=False)
    return command.__name__, bound.arguments


def with_programs(folder, **scripts):
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}


def test_every_pod_is_valid_and_runs_the_pinned_ray():
    for spec in (MANIFESTS["ray-cluster"]["spec"], MANIFESTS["ray-service"]["spec"]["rayClusterConfig"]):
        assert spec["rayVersion"] == version("ray")
        for group in [spec["headGroupSpec"], *spec.get("workerGroupSpecs", [])]:
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]}
            kubernetes_validate.validate(pod, kubernetes_validate.utils.latest_version(), strict=True)


@pytest.mark.skipif(
    "KUBERAY_CRDS" not in os.environ, reason="KUBERAY_CRDS names no folder of KubeRay's CRDs."
)
@pytest.mark.parametrize("name", sorted(MANIFESTS))
def test_a_manifest_has_only_what_kuberay_knows(name):
    def closed(node):
        """Kubernetes drops unknown fields without a word."""
        if not isinstance(node, dict):
            return node
        is_fixed = node.get("type") == "object" and "properties" in node
        return {key: closed(each) for key, each in node.items()} | (
            {"additionalProperties": False} if is_fixed else {}
        )

    file = Path(os.environ["KUBERAY_CRDS"], f"ray.io_{MANIFESTS[name]['kind'].lower()}s.yaml")
    [schema] = [
        each["schema"]
        for each in yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]["versions"]
        if each["name"] == "v1"
    ]
    jsonschema.validate(MANIFESTS[name], closed(schema["openAPIV3Schema"]))


def test_the_launchers_config_and_the_commands_in_the_manifests_parse():
    schema = json.loads(distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load((ROOT / "cluster" / "aws.yaml").read_text()), schema)
    _, arguments = parsed(shlex.split(MANIFESTS["ray-job"]["spec"]["entrypoint"]))
    gpus = MANIFESTS["ray-cluster"]["spec"]["workerGroupSpecs"][1]["template"]["spec"]["containers"][0][
        "resources"
    ]
    planned = load_config(arguments["config"], arguments["overrides"]).placement.gpus
    assert planned == int(gpus["limits"]["nvidia.com/gpu"])
    for text in (
        MANIFESTS["ray-service"]["spec"]["serveConfigV2"],
        (ROOT / "cluster" / "serve.yaml").read_text(),
    ):
        assert Deployed(**yaml.safe_load(text)["applications"][0]["args"]).judges


@pytest.mark.parametrize(
    ("job", "command", "expected"),
    [
        ("run c.yaml 'my data' out", "run", {"config": "c.yaml", "pairs": "my data/pairs.csv", "out": "out"}),
        (
            "train opd c.yaml d out --set a=1",
            "run",
            {"only": "opd", "overrides": ["a=1"], "votes": "d/votes.csv"},
        ),
        (
            "label gemini:x d l.jsonl",
            "label",
            {"judge": "gemini:x", "pairs": "d/pairs.csv", "out": "l.jsonl"},
        ),
        ("deploy a=j --port 9", "serve", {"judges": ["a=j"], "watch": True, "port": 9}),
    ],
)
def test_a_job_submits_one_sc_ray_command(job, command, expected, tmp_path):
    name, *arguments = shlex.split(job)
    environment = with_programs(tmp_path, ray=r'printf "%s\n" "$@"')
    words = subprocess.check_output(
        [ROOT / "jobs" / name, *arguments], env=environment, text=True
    ).splitlines()
    called, given = parsed(words[words.index("--") + 1 :])
    assert (called, {key: given[key] for key in expected}) == (command, expected)


@pytest.mark.parametrize(("is_late", "output", "status"), [(True, "stopped\nrequeue 7\n", 0), (False, "", 3)])
def test_slurm_stops_the_command_and_requeues_only_at_the_time_limit(is_late, output, status, tmp_path):
    work = "trap 'echo stopped; exit 130' TERM; sleep 1; echo started; sleep 2; exit 3"
    environment = with_programs(tmp_path, **{"sc-ray": work, "scontrol": 'echo "$@"'})
    with subprocess.Popen(
        ["bash", ROOT / "cluster" / "slurm.sh"], env=environment, stdout=subprocess.PIPE, text=True
    ) as job:
        assert job.stdout.readline() == "started\n"
        if is_late:
            job.send_signal(signal.SIGUSR1)
        assert (job.stdout.read(), job.wait()) == (output, status)
