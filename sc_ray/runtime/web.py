"""Running a small web application in this process."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sc_ray.runtime.errors import UserError

LOOPBACK = "127.0.0.1"


def listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port."
        ) from error


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def running(app: Any, host: str = LOOPBACK, port: int = 0) -> Iterator[str]:
    """On a thread, by default on a free port. Yields its URL. It logs no request, as a URL may be secret."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=5))
    with listener(host, port) as bound:
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each answer waits 40 ms.
        (thread := threading.Thread(target=server.run, args=[[bound]], daemon=True)).start()
        try:
            yield url_of(host, bound.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()
