"""Starting and stopping the HTTP server."""

import logging
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sc_ray.judges.judge import Judge
from sc_ray.judges.saved import load_judge
from sc_ray.runtime.cluster import Cluster, cluster, has_cluster
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

_HOST = "127.0.0.1"
_APPLICATION = "sc-ray"
_MAX_THREADS = 8
Served = Judge | Location


@contextmanager
def serve(judges: Served | Mapping[str, Served], port: int = 8000) -> Iterator[str]:
    """Serve a judge, or several by name, for the length of a `with` block. Yields the server's URL."""
    if isinstance(judges, Mapping):
        loaded = {name: _opened(judge) for name, judge in judges.items()}
    else:
        judge = _opened(judges)
        loaded = {judge.name: judge}
    if not has_cluster():
        _require_free(port)
    with cluster() as resources:
        from ray import serve as ray_serve
        from ray.serve.context import _get_global_client

        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        ray_serve.start(http_options={"host": _HOST, "port": port})
        # A Serve that is already running keeps its own address, and only logs that it does.
        http = _get_global_client().http_config  # type: ignore[union-attr]
        if (http.host, http.port) != (_HOST, port):
            raise UserError(
                f"Ray Serve already listens on {http.host}:{http.port} here, not on {_HOST}:{port}. "
                "Use that port if it is on loopback, or stop it with `serve shutdown`."
            )
        if running := ray_serve.status().applications:
            raise UserError(f"This cluster already serves {', '.join(running)}. Stop that first.")
        try:
            _deploy(loaded, resources)
            yield f"http://{_HOST}:{port}"
        finally:
            if not resources.embedded:
                ray_serve.delete(_APPLICATION)


def _opened(judge: Served) -> Judge:
    return judge if isinstance(judge, Judge) else load_judge(judge)


def _deploy(judges: Mapping[str, Judge], resources: Cluster) -> None:
    from ray import serve as ray_serve

    from sc_ray.serving.deployments import application

    try:
        ray_serve.run(
            application(judges, min(resources.cpus, _MAX_THREADS), resources.gpus), name=_APPLICATION
        )
    except RuntimeError as error:
        deployments = ray_serve.status().applications[_APPLICATION].deployments.values()
        cause = "\n".join(item.message for item in deployments if item.message)
        if "UserError: " in cause:
            raise UserError(cause.rpartition("UserError: ")[2].strip()) from error
        error.add_note(cause)
        raise


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port}: {error}. Choose another --port.") from error
