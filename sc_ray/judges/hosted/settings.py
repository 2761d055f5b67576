"""The limits and prices of hosted judges, and what they have used."""

from pydantic import BaseModel, Field

from sc_ray.runtime.settings import Settings


class Prices(Settings):
    """For a million tokens, in any one currency."""

    text: float = Field(ge=0)
    audio: float = Field(ge=0)
    output: float = Field(ge=0)


class HostedSettings(Settings):
    concurrency: int = Field(16, ge=1, le=1000)
    """Requests at once, over all workers."""
    requests_per_minute: float | None = Field(None, gt=0)
    attempts: int = Field(5, ge=1)
    backoff_seconds: float = Field(1, gt=0)
    """The wait before the second attempt. It doubles for each later one."""
    timeout_seconds: float = Field(180, gt=0)
    max_output_tokens: int = Field(8192, ge=1)
    temperature: float | None = Field(None, ge=0)
    """By default the provider's, since some models accept no other."""
    part_seconds: float = Field(300, ge=10, le=600)
    """A longer recording is scored in parts."""
    max_workers: int = Field(8, ge=1)
    prices: dict[str, Prices] = {}
    """By the model's name."""
    max_cost: float | None = Field(None, gt=0)
    audio_tokens_per_second: float = Field(32, gt=0)
    expected_output_tokens: int = Field(1500, ge=1)
    """Thinking included. Only for estimates."""


class Usage(BaseModel):
    requests: int = 0
    stored: int = 0
    """Replies that came from the store, and cost nothing."""
    text_tokens: int = 0
    audio_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None without prices."""
    unconfirmed_cost: float = 0
    """The most that requests without an answer can have been billed. It counts towards `max_cost`."""

    @property
    def most_cost(self) -> float:
        return (self.cost or 0) + self.unconfirmed_cost

    def add(self, other: "Usage") -> None:
        for name, amount in other:
            if amount is not None:
                setattr(self, name, (getattr(self, name) or 0) + amount)

    def priced(self, prices: Prices | None) -> "Usage":
        if prices is None:
            return self
        inputs = self.text_tokens * prices.text + self.audio_tokens * prices.audio
        return self.model_copy(update={"cost": (inputs + self.output_tokens * prices.output) / 1e6})

    def __str__(self) -> str:
        cost = "no prices are set" if self.cost is None else f"cost {self.cost:,.4f}"
        if self.unconfirmed_cost:
            cost += f", and up to {self.unconfirmed_cost:,.4f} for requests that got no answer"
        return (
            f"{self.requests:,} requests and {self.stored:,} stored replies; {self.text_tokens:,} text, "
            f"{self.audio_tokens:,} audio and {self.output_tokens:,} output tokens; {cost}"
        )
