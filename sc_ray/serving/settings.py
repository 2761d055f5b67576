"""How many replicas a served judge gets, and how much work may wait for them."""

from typing import Self

from pydantic import Field, model_validator

from sc_ray.runtime.settings import Settings


class ServeSettings(Settings):
    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    """Of each judge. By default, its share of the cluster as it is now."""
    cpus_per_replica: int | None = Field(None, ge=1)
    """A cluster reserves these, so it can grow when they run out. By default it reserves none."""
    gpus: int | None = Field(None, ge=1)
    """To plan for, on a cluster that grows. By default, those that it has."""
    max_waiting: int = Field(64, ge=1)
    """Requests that may wait for a judge whose replicas are full. The next gets a 503."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas must not be under min_replicas")
        return self
