"""The server's figures, for Prometheus."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from sc_ray.judges.judge import Judgment
from sc_ray.serving.replica import Answer

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ours: dict = {"namespace": "sc_ray", "registry": self._registry}
        self.requests = Counter("requests", "Requests to judge.", ["judge", "route", "status"], **ours)
        self.seconds = Histogram("request_seconds", "To a 200.", ["judge", "route"], buckets=_SECONDS, **ours)
        self.open = Gauge("open_requests", "Waiting or being judged.", ["judge"], **ours)
        self._replicas = Gauge("replicas", "Replicas that are up.", ["judge"], **ours)
        self._batch = Histogram("batch_size", "Of each answer's batch.", ["judge"], buckets=_SIZES, **ours)
        self._verdicts = Counter("verdicts", "Verdicts given.", ["judge", "dimension", "verdict"], **ours)
        self._unfamiliar = Counter("unfamiliar_pairs", "Pairs unlike the dev pairs.", ["judge"], **ours)

    def count(self, judge: str, answer: Answer) -> None:
        self._batch.labels(judge).observe(answer.batch)
        if isinstance(judgment := answer.result, Judgment):
            for dimension, item in judgment.verdicts.items():
                self._verdicts.labels(judge, dimension, item.verdict).inc()
            self._unfamiliar.labels(judge).inc(any(item.unfamiliar for item in judgment.verdicts.values()))

    def text(self, replicas: Mapping[str, int]) -> bytes:
        for judge, count in replicas.items():
            self._replicas.labels(judge).set(count)
        return generate_latest(self._registry)
