"""The server's figures, for Prometheus."""

from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from sc_ray.judges.judge import Judgment
from sc_ray.serving.replica import State

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self._states: Mapping[str, Sequence[State]] = {}
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        self.requests = Counter(
            "sc_ray_requests", "Requests to judge.", ["judge", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "sc_ray_request_seconds",
            "Time to a 200.",
            ["judge", "route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.open = Gauge("sc_ray_open_requests", "Waiting or being judged.", ["judge"], registry=registry)
        self._verdicts = Counter(
            "sc_ray_verdicts", "Verdicts given.", ["judge", "dimension", "verdict"], registry=registry
        )
        self._unfamiliar = Counter(
            "sc_ray_unfamiliar_pairs", "Pairs unlike the judge's dev pairs.", ["judge"], registry=registry
        )

    def count(self, judge: str, judgment: Judgment) -> None:
        for dimension, item in judgment.verdicts.items():
            self._verdicts.labels(judge, dimension, item.verdict).inc()
        self._unfamiliar.labels(judge).inc(any(item.unfamiliar for item in judgment.verdicts.values()))

    def text(self, states: Mapping[str, Sequence[State]]) -> bytes:
        self._states = states
        return generate_latest(self._registry)

    def collect(self) -> list[Metric]:
        replicas = GaugeMetricFamily("sc_ray_replicas", "Replicas that answer.", labels=["judge", "version"])
        batches = CounterMetricFamily("sc_ray_batches", "Batches that live replicas ran.", labels=["judge"])
        rows = CounterMetricFamily("sc_ray_batched_requests", "Requests in those batches.", labels=["judge"])
        for judge, states in self._states.items():
            versions = [state.profile.version for state in states]
            for version in set(versions) or {""}:
                replicas.add_metric([judge, version], versions.count(version))
            batches.add_metric([judge], sum(state.batches for state in states))
            rows.add_metric([judge], sum(state.rows for state in states))
        return [replicas, batches, rows]
