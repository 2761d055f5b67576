"""A network namespace for Ray's tests, from which nothing can leave.

It has an address and a default route, like a machine on a network, but its cable leads nowhere. So Ray
behaves as it would on a real machine, and each packet that it tries to send out is counted.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HUB_CACHE

from tests.helpers import speech

URL = "http://127.0.0.1:8000"
CLIPS = {"candidate_a": speech("line18-0"), "candidate_b": speech("line18-1"), "reference": speech("line18")}
RAY_START = [
    sys.executable,
    "-m",
    "ray.scripts.scripts",
    "start",
    "--block",
    "--object-store-memory=200000000",
]
ADDRESS = "198.51.100.2"  # Reserved for documentation.
_SETUP = f"""
echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
ip link set lo up
ip link add out type veth peer name nowhere
ip address add {ADDRESS}/24 dev out
ip link set out arp off up
ip link set nowhere up
ip route add default dev out
echo ready
exec cat
"""


class Island:
    def __init__(self):
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--net", "sh", "-ec", _SETUP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n", (
            "These tests need `unshare --map-root-user --net`."
        )
        self._enter = ["nsenter", f"--target={self._holder.pid}", "--user", "--net", "--preserve-credentials"]

    @contextmanager
    def start(self, *arguments, cwd=None, **environment):
        """A process in its own group, as a terminal starts it."""
        with subprocess.Popen(
            ["nice", *self._enter, *map(str, arguments)],  # Tests beside it keep their pace.
            # Ray refuses to declare a GPU while GPUs are hidden.
            env={key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"}
            | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=cwd,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, **environment):
        with self.start(*arguments, **environment) as process:
            output = process.communicate(timeout=400)[0]
        assert process.returncode == 0, output
        return output

    def packets_sent(self):
        return json.loads(self.run("ip", "-json", "-stats", "link", "show", "out"))[0]["stats64"]["tx"][
            "packets"
        ]

    def open_ports(self):
        """The ports that listen on more than loopback."""
        sockets = [line.split()[4] for line in self.run("ss", "-Hltun").splitlines()]
        assert sockets
        return [
            int(name.rpartition(":")[2])
            for name in sockets
            if "127.0.0.1" not in name and "[::1]" not in name
        ]

    def processes(self):
        here, found = os.readlink(f"/proc/{self._holder.pid}/ns/net"), []
        for process in psutil.process_iter():
            with suppress(OSError):
                if process.pid != self._holder.pid and os.readlink(f"/proc/{process.pid}/ns/net") == here:
                    found.append(process)
        return found

    def close(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._holder.communicate()


def wait_for(process, text):
    seen = ""
    while text not in seen:
        line = process.stdout.readline()
        assert line, seen
        seen += line


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate(timeout=90)[0]
    assert process.returncode == 130, output
    assert "Traceback" not in output, output


def post(island, query="", **clips):
    return send(island, f"compare{query}", *(f"{name}=@{path}" for name, path in (CLIPS | clips).items()))


def send(island, route, *fields):
    options = ["-sS", "--noproxy", "*", "-w", "%{http_code}", *(f"-F{field}" for field in fields)]
    output = island.run("curl", *options, f"{URL}/v1/{route}")
    return int(output[-3:]), json.loads(output[:-3])


@contextmanager
def ray_cluster(island, *resources, dashboard=False):
    """A head node from `ray start`. Yields the environment of its clients and of more nodes."""
    confined = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": b"only for this test".hex(),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    with tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        options = ["--head", f"--include-dashboard={dashboard}", *resources, f"--temp-dir={home}"]
        with island.start(*RAY_START, *options, HOME=home, HF_HUB_CACHE=HF_HUB_CACHE, **confined) as head:
            wait_for(head, "Ray runtime started")
            yield confined | {"RAY_ADDRESS": f"{ADDRESS}:6379"}
            assert head.poll() is None


def add_node(*resources):
    """From inside the island, whose end stops it. Its workers get ports apart from the head's."""
    options = [
        f"--address={ADDRESS}:6379",
        *resources,
        "--min-worker-port=30000",
        "--max-worker-port=30999",
    ]
    node = subprocess.Popen(
        [*RAY_START, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    wait_for(node, "Ray runtime started")
    return node
