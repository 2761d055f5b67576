"""The functions behind `serve`, and the application that a `serve deploy` config names."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import Field

from sc_ray.judges.hosted.endpoint import is_hosted
from sc_ray.judges.judge import Judge
from sc_ray.judges.remote import is_remote
from sc_ray.recipe.config import Config, load_config
from sc_ray.runtime.cluster import cluster
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder, Manifest
from sc_ray.runtime.progress import note
from sc_ray.runtime.settings import validated
from sc_ray.runtime.storage import Location
from sc_ray.runtime.web import LOOPBACK
from sc_ray.serving.server import deploy, serving

_WATCH_SECONDS = 2
Served = Judge | Location


@contextmanager
def serve(
    judges: Served | Mapping[str, Served],
    port: int = 8000,
    *,
    host: str = LOOPBACK,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Iterator[str]:
    """Serve a judge, or several by name, for the length of a `with` block. Yields the server's URL."""
    settings = load_config(config, overrides)
    named = list(judges.items()) if isinstance(judges, Mapping) else [("", judges)]
    with serving(_opened(named, settings), host, port, settings.serve) as url:
        yield url


def serve_forever(
    named: Sequence[tuple[str, str]],
    address: tuple[str, int],
    config: Config,
    verdicts_only: bool,
    watch: bool,
    announce: Callable[[str], None],
) -> None:
    """A judge with a blank name keeps its own. With `watch`, a folder's new judge replaces its old one."""
    folders = [source for _, source in named if watch and not (is_hosted(source) or is_remote(source))]
    seen, judges = _manifests(folders), _opened(named, config, verdicts_only)
    named = [(name, source) for name, (_, source) in zip(judges, named, strict=True)]  # Clients use these.
    with serving(judges, *address, config.serve) as url:
        announce(f"Serving {', '.join(judges)} at {url}")
        complaint = ""
        while True:
            time.sleep(_WATCH_SECONDS)
            try:
                if (now := _manifests(folders)) == seen:
                    continue
                new = _opened(named, config, verdicts_only)
            except UserError as error:  # It may be half written, so it is tried again.
                if complaint != (complaint := str(error)):
                    note(f"Keeping the judges as they are. {error}")
                continue
            seen, complaint = now, ""
            if _replace(judges, new, config):
                judges = new
                announce(f"Replaced {', '.join(judges)}")


def _replace(old: Mapping[str, Judge], new: Mapping[str, Judge], config: Config) -> bool:
    with cluster() as resources:
        try:
            deploy(new, resources, config.serve)
        except (UserError, RuntimeError) as error:
            deploy(old, resources, config.serve)  # Else Serve would never start a replica of them again.
            note(f"Keeping the judges as they are, since a new one failed to load. {error}")
            return False
    return True


def _manifests(folders: Sequence[str]) -> list[Manifest | None]:
    return [Folder(folder, "judge").manifest() for folder in folders]


def _opened(
    named: Sequence[tuple[str, Served]], config: Config, verdicts_only: bool = False
) -> dict[str, Judge]:
    judges = {}
    for given, source in named:
        judge = source if isinstance(source, Judge) else config.judge(source)
        if (name := given or judge.name) in judges:
            raise UserError(f"Two judges are named {name!r}. Give each a name, as in new={source}.")
        judges[name] = judge.verdicts_only() if verdicts_only else judge
    if not judges:
        raise UserError("Name at least one judge to serve.")
    return judges


class Deployed(Config):
    judges: dict[str, str] = Field(min_length=1)


def serve_application(args: dict[str, Any]) -> Any:
    """For Ray Serve's `import_path`. The `args` are `judges`, by name, and any sections of a config."""
    settings = validated(Deployed, args, "The application's args")
    judges = _opened(list(settings.judges.items()), settings)
    with cluster() as resources:
        from sc_ray.serving.deployments import application

        return application(judges, resources, settings.serve)
