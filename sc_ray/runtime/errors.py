"""Errors that are the user's to fix. The command prints them without a traceback."""

from collections.abc import Callable


class UserError(Exception):
    """A mistake in the input or the setup. The message names the item, the value and the way out."""


class RowError(UserError):
    """One pair cannot be judged. In a batch it becomes that row's `error`, and the rest go on."""


def missing_extra(subject: str, extra: str) -> UserError:
    return UserError(f'{subject} needs an extra that is not installed. Run: pip install "sc-ray[{extra}]"')


def fault_of(work: Callable[..., object], *arguments: object) -> str:
    """The message of the `RowError` that the work raises, or an empty text."""
    try:
        work(*arguments)
    except RowError as error:
        return str(error)
    return ""
