"""Labels on a cluster of one CPU that gains a second node, and prints how the pool's size changed."""

import json
import tempfile
import time
from itertools import groupby
from pathlib import Path

import psutil

from benchmarks.label import finish, is_asking, start, wait_until, workers
from benchmarks.provider import serving
from tests.island import add_node

PAIRS = 200


def main():
    with tempfile.TemporaryDirectory() as name, serving(latency=1) as provider:
        process = start(Path(name), provider, PAIRS, "openai", limit=2)
        wait_until(process, lambda: provider.heard)
        tests = psutil.Process().parent()  # Both nodes descend from it.
        sizes, _ = [len(workers(tests))], add_node("--num-cpus=1")
        while len(provider.heard) < PAIRS and process.poll() is None:
            sizes.append(len(pool := workers(tests)))
            if provider.latency == 1 and sum(is_asking(worker, provider) for worker in pool) > 1:
                provider.latency = 0.05
            if len(provider.heard) > PAIRS - 10:
                provider.latency = 1.5  # The last shard goes on while the other worker has nothing left.
            time.sleep(0.1)
        finish(process, Path(name), PAIRS)
    sizes = [size for size, _ in groupby(sizes)]
    print(
        json.dumps(
            {"pool sizes": sizes, "repeated": len(provider.heard) - PAIRS, "most at once": provider.most_open}
        )
    )


if __name__ == "__main__":
    main()
