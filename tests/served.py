"""The server's routes and replicas in this process, without Ray."""

from contextlib import contextmanager

from sc_ray.runtime.store import digest
from sc_ray.runtime.web import running
from sc_ray.serving.api import build_api
from sc_ray.serving.replica import Replica

KEY = "only-for-these-tests"


class LocalPool:
    def __init__(self, judge):
        self.replica, self.profile, self.is_up = Replica(judge, batch=8, threads=1), judge.profile, True

    async def answer(self, row, verdicts_only):
        return await self.replica.answer(row, verdicts_only)

    async def replicas(self):
        return int(self.is_up)


@contextmanager
def served(key="", **judges):
    """Yields the URL and the pools."""
    pools = {name: LocalPool(judge) for name, judge in judges.items()}
    with running(build_api(pools, key and digest(key.encode()))) as url:
        yield url, pools
