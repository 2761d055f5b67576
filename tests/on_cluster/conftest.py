"""A head with no CPUs, two workers with one each and their own folders, and an S3 server, on an island."""

import shutil
import sys
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

import psutil
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.provider import KEY
from tests.helpers import ROOT
from tests.island import ADDRESS, RAY_START, ray_cluster, wait_for

S3 = {
    "AWS_ACCESS_KEY_ID": "only-for-tests",
    "AWS_SECRET_ACCESS_KEY": "only-for-these-tests",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "AWS_EC2_METADATA_DISABLED": "true",
}
WEED = [
    "weed",
    "server",
    "-ip=127.0.0.1",
    "-master.telemetry=false",
    "-master.volumeSizeLimitMB=200",
    "-volume.max=40",
]
MAKE_BUCKET = """
import fsspec, time
for _ in range(60):
    try:
        fsspec.filesystem("s3").mkdirs("bucket", exist_ok=True)
        break
    except Exception:
        time.sleep(1)
"""


class Site:
    def __init__(self, island, client, stack, folder):
        self.island, self.client, self._stack, self._folder, self.nodes = island, client, stack, folder, []

    def add_node(self):
        (own := self._folder / f"node-{len(self.nodes)}").mkdir()
        first = 30_000 + 1000 * len(self.nodes)
        options = [
            f"--address={ADDRESS}:6379",
            "--num-cpus=1",
            f"--min-worker-port={first}",
            f"--max-worker-port={first + 999}",
        ]
        # With one temporary folder, a node that is done with a job would delete the job's files for all.
        temporary = self._stack.enter_context(TemporaryDirectory(prefix="", ignore_cleanup_errors=True))
        options.append(f"--temp-dir={temporary}")
        node = self.island.start(
            *RAY_START, *options, cwd=own, XDG_CACHE_HOME=str(own), **self.client, HF_HUB_CACHE=HF_HUB_CACHE
        )
        self.nodes.append(self._stack.enter_context(node))
        wait_for(self.nodes[-1], "Ray runtime started")

    def kill_node_of(self, actor):
        """With all its processes at once. Returns whether any node runs such an actor."""
        for node in (node for node in reversed(self.nodes) if node.poll() is None):
            with suppress(psutil.NoSuchProcess):
                processes = psutil.Process(node.pid).children(recursive=True)
                if any(actor in " ".join(each.cmdline()) for each in processes):
                    node.kill()
                    for each in processes:
                        with suppress(psutil.NoSuchProcess):
                            each.kill()
                    return True
        return False

    def job(self, name, *arguments):
        """Submitted from a folder of its own, as a user would."""
        (desk := self._folder / "desk").mkdir(exist_ok=True)
        (desk / "config.yaml").write_text("{}")
        address = {"RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265"}
        return self.island.start(ROOT / "jobs" / name, *arguments, cwd=desk, **self.client, **address)

    def finished(self, name, *arguments):
        with self.job(name, *arguments) as process:
            output = process.communicate(timeout=1800)[0]
        assert process.returncode == 0, output
        return output

    def copy(self, verb, source, target):
        script = f"import fsspec, sys; fsspec.filesystem('s3').{verb}(*sys.argv[1:], recursive=True)"
        self.island.run(sys.executable, "-c", script, source, target)


@pytest.fixture
def site(island, study, tmp_path, monkeypatch):
    assert shutil.which("weed"), "Install SeaweedFS: micromamba create -p DIR -c conda-forge seaweedfs"
    for name, value in (S3 | {"OPENAI_API_KEY": KEY}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "s3").mkdir()
    with ExitStack() as stack:
        stack.enter_context(
            island.start("sh", "-c", 'exec "$@" >log 2>&1', "-", *WEED, "-s3", "-dir=.", cwd=tmp_path / "s3")
        )
        client = stack.enter_context(ray_cluster(island, "--num-cpus=0", dashboard=True))
        site = Site(island, client, stack, tmp_path)
        site.add_node()
        site.add_node()
        island.run(sys.executable, "-c", MAKE_BUCKET)
        site.copy("put", shutil.copytree(study, tmp_path / "data"), "bucket/data")
        yield site
