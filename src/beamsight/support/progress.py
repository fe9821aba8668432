"""Progress bars, on standard error and only on a terminal, so that piped output stays clean."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from beamsight.support.cluster import cluster


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Give a function that advances the bar by a number of steps."""
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter) or cluster().rank > 0
    with Progress(console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


def with_progress[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with progress_bar(description, total) as advance:
        for item in items:
            yield item
            advance(1)
