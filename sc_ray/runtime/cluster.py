"""Reaching Ray: the cluster at `RAY_ADDRESS`, or an embedded one that is confined to this machine.

Ray reads some settings when it is imported, so modules that import it are imported inside `cluster()`.
"""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from sc_ray.runtime.errors import UserError

# Ray keeps the first token that a process sees, so every embedded start in this process shares one.
_TOKEN = secrets.token_hex(32)
_EMBEDDED = "sc_ray_embedded"
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@dataclass(frozen=True)
class Cluster:
    cpus: int
    gpus: int
    node_cpus: int
    """Of the largest node."""
    embedded: bool


@dataclass(frozen=True)
class Seats:
    """Where a pool's actors go."""

    bundles: tuple[int, ...]
    """Each actor's bundle in the placement group, if there is one."""
    gpus: float
    """For each actor."""


def has_cluster() -> bool:
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def cluster() -> Iterator[Cluster]:
    """Be connected to Ray. What this starts it also stops; a connection that was there is left alone."""
    with ExitStack() as stack:
        handlers = {number: signal.getsignal(number) for number in _INTERRUPTS}
        stack.callback(_handle, handlers)  # Ray and Ray Train install handlers and never take them off.
        stack.enter_context(_environment({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}))
        if not has_cluster():
            stack.enter_context(_environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}))
        with _interrupts_held():
            import ray

        if not ray.is_initialized():
            stack.enter_context(_connected() if has_cluster() else _embedded())
        resources = ray.cluster_resources()
        cpus = resources.get(_EMBEDDED) or resources.get("CPU", 0)
        node_cpus = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        yield Cluster(
            int(cpus), int(resources.get("GPU", 0)), int(node_cpus), embedded=_EMBEDDED in resources
        )


@contextmanager
def _connected() -> Iterator[None]:
    import ray

    address = os.environ["RAY_ADDRESS"]
    try:
        ray.init(**_QUIET)  # type: ignore[arg-type]
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot use the Ray cluster at RAY_ADDRESS={address}: {error}\n"
            "Correct the address or the token, or unset RAY_ADDRESS to run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded() -> Iterator[None]:
    import ray
    from ray._private import ray_constants, utils

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise UserError(
            "Ray was imported before sc-ray could confine it to this machine. Call ray.init() yourself, "
            "or set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing Ray."
        )
    cores = max(1, min(int(utils.get_num_cpus()), len(os.sched_getaffinity(0))))
    confined = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    real_home = {"HOME": str(Path.home())}
    earlier = _children()
    started: set[psutil.Process] | None = None
    with tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as home, _environment(confined):
        # Without this file in its home, Ray's head asks cloud metadata addresses at every start.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            with _interrupts_held(), _environment({"HOME": home, "PYTHONUSERBASE": site.getuserbase()}):
                ray.init(
                    address="local",
                    num_cpus=cores + 2,  # Ray Data and Train hang unless their own tasks find spare CPUs.
                    resources={_EMBEDDED: cores},
                    include_dashboard=False,
                    runtime_env={"env_vars": real_home},  # Workers need the model cache and credentials.
                    _temp_dir=home,
                    **_QUIET,  # type: ignore[arg-type]
                )
            started = _children() - earlier
            yield
        finally:
            _stop(_children() - earlier if started is None else started)


def _stop(started: set[psutil.Process]) -> None:
    """Shut Ray down, and end the workers and agents that would outlive it for a few seconds."""
    import ray

    _handle(dict.fromkeys(_INTERRUPTS, signal.SIG_IGN))  # Stopping is not interrupted.
    processes = set(started)
    for process in started:
        with suppress(psutil.NoSuchProcess):
            processes.update(process.children(recursive=True))
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(list(processes), timeout=3)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Act on Ctrl-C at the end of the block. Python drops one that arrives while it forks a process."""
    received = []

    def hold(number: int, _: object) -> None:
        received.append(number)

    handlers = {number: signal.getsignal(number) for number in _INTERRUPTS}
    _handle(dict.fromkeys(_INTERRUPTS, hold))
    try:
        yield
    finally:
        _handle({number: handler for number, handler in handlers.items() if signal.getsignal(number) is hold})
        for number in received:
            signal.raise_signal(number)


def _handle(handlers: Mapping[signal.Signals, Any]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _children() -> set[psutil.Process]:
    return set(psutil.Process().children())


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
