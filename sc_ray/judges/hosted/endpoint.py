"""Which model a judge's name stands for, where it is, and the credentials that travel to the workers."""

import os
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType

from sc_ray.judges.hosted.protocol import Send
from sc_ray.runtime.errors import UserError, missing_extra

_VARIABLES = {
    "gemini": r"GEMINI_API_KEY|GOOGLE_(API_KEY|GENAI_\w+|CLOUD_PROJECT|CLOUD_LOCATION|\w+_BASE_URL)",
    "openai": r"OPENAI_(API_KEY|ORG_ID|PROJECT_ID)",
}
_URL = r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?"


def is_hosted(name: object) -> bool:
    return isinstance(name, str) and name.startswith(tuple(f"{provider}:" for provider in _VARIABLES))


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    url: str = field(repr=False)
    environment: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, name: str) -> "Endpoint":
        provider, _, rest = name.partition(":")
        model, _, url = rest.partition("@")
        if provider == "openai":
            url = url or os.environ.get("OPENAI_BASE_URL", "")
        if not model or (url and not re.fullmatch(_URL, url)):
            raise UserError(
                f"Write {provider}:MODEL, or {provider}:MODEL@http://HOST:PORT/v1 for another server. "
                "A key goes in the environment, and never in the URL."
            )
        variables = {
            key: value.strip() for key, value in os.environ.items() if re.fullmatch(_VARIABLES[provider], key)
        }
        for key, value in variables.items():
            if key.endswith("_KEY") and not re.fullmatch(r"[ -~]*", value):
                raise UserError(f"{key} holds a character that no key has. Copy the key again.")
        return cls(provider, model, url.rstrip("/"), variables)

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def identity(self) -> list[object]:
        """What decides who answers. A change of key does not."""
        bases = sorted(value for key, value in self.environment.items() if key.endswith("_BASE_URL"))
        return [self.name, self.url, bases]

    def sdk(self) -> ModuleType:
        try:
            return import_module(f"sc_ray.judges.hosted.{self.provider}")
        except ImportError as error:
            raise missing_extra(self.name, "hosted") from error

    def connect(self) -> AbstractAsyncContextManager[Send]:
        os.environ.update(self.environment)  # A cluster's workers do not have the user's.
        return self.sdk().connect(self.url)

    def redacted(self, message: str) -> str:
        """Servers repeat a wrong key in their errors."""
        keys = [value for key, value in self.environment.items() if key.endswith("_KEY")]
        for secret in filter(None, keys):
            message = message.replace(secret, "[key]")
        return " ".join(message.split())[:500]
