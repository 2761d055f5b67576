"""Starting and stopping the HTTP server, and replacing its judges."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from sc_ray.judges.judge import Judge
from sc_ray.runtime.cluster import Cluster, cluster, has_cluster
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.web import listener, url_of
from sc_ray.serving.access import key_digest
from sc_ray.serving.settings import ServeSettings

_APPLICATION = "sc-ray"


@contextmanager
def serving(judges: Mapping[str, Judge], host: str, port: int, settings: ServeSettings) -> Iterator[str]:
    """Yields the server's URL."""
    key_digest(host)  # Refuses before Ray starts.
    if not has_cluster():
        listener(host, port).close()
    with cluster() as resources:
        from ray import serve

        from sc_ray.serving.deployments import address

        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        serve.start(http_options={"host": host, "port": port})
        # A Serve that is already running keeps its own address, and only logs that it does.
        if address() != (host, port):
            raise UserError(
                "Ray Serve already listens on {}:{} here. ".format(*address())
                + "Give that --host and --port, or stop it with `serve shutdown`."
            )
        if running := serve.status().applications:
            raise UserError(f"This cluster already serves {', '.join(running)}. Stop that first.")
        try:
            deploy(judges, resources, settings)
            yield url_of(host, port)
        finally:
            if not resources.embedded:
                with suppress(TimeoutError):  # Serve goes on finishing the open requests.
                    serve.delete(_APPLICATION)


def deploy(judges: Mapping[str, Judge], resources: Cluster, settings: ServeSettings) -> None:
    """Returns when these judges answer."""
    from ray import serve

    from sc_ray.serving.deployments import application

    try:
        serve.run(application(judges, resources, settings), name=_APPLICATION)
    except RuntimeError as error:
        deployments = serve.status().applications[_APPLICATION].deployments.values()
        cause = "\n".join(item.message for item in deployments if item.message)
        if "UserError: " in cause:
            raise UserError(cause.rpartition("UserError: ")[2].strip()) from error
        error.add_note(cause)
        raise
