"""Errors that are the user's to fix. The command prints them without a traceback."""


class UserError(Exception):
    """A mistake in the input or the setup. The message names the item, the value and the way out."""


class RowError(UserError):
    """One pair cannot be judged. In a batch it becomes that row's `error`, and the rest go on."""
