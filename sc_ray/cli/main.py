"""The entry point: a user's mistake becomes one message and a non-zero exit, with no traceback."""

import gc
import os
import signal
import sys

from sc_ray.cli.commands import app
from sc_ray.runtime.errors import UserError


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that what was started is stopped.
    gc.set_threshold(100_000)  # Imports make many objects that all stay, so collecting often only costs time.
    try:
        app()
    except UserError as error:
        print(f"sc-ray: {error}", file=sys.stderr)
        sys.exit(1)
    except BrokenPipeError:  # As with `| head`. The flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
