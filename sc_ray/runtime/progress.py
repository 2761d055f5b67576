"""Progress bars and notes, on standard error."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

Item = TypeVar("Item")
Result = TypeVar("Result")
_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(message: str) -> None:
    _console.print(message, soft_wrap=True)


def threaded(description: str, work: Callable[[Item], Result], items: Collection[Item]) -> list[Result]:
    """For decoding and the like, which let other threads run."""
    results = []
    with progress(description, len(items)) as advance, ThreadPoolExecutor(4) as pool:
        for result in pool.map(work, items):
            results.append(result)
            advance(1)
    return results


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
