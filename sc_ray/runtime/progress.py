"""Progress bars and notes, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(message: str) -> None:
    _console.print(message, soft_wrap=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it."""
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=_console, redirect_stdout=False, disable=total == 0) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)
