"""Prints a run's messages, warnings and training progress on the terminal."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from seqtab.schemas.training import Progress

_LOG_SECONDS = 15


def say(line: str) -> None:
    print(f"{line}\n", end="", flush=True)  # in one piece, as threads share the terminal


def warn(line: str) -> None:
    """Print a warning, and add it to Prefect's log."""
    from prefect.exceptions import MissingContextError
    from prefect.logging import get_run_logger

    say(line)
    with suppress(MissingContextError):
        get_run_logger().warning("%s", line)


@contextmanager
def progress_bar(name: str, steps: int) -> Iterator[Callable[[Progress], None]]:
    """Yield a function that shows progress: as a bar on a terminal, and as lines elsewhere."""
    console = Console()
    # The trials of a sweep run in threads, and their bars would overwrite each other.
    live = console.is_terminal and threading.current_thread() is threading.main_thread()
    columns = (
        *(bars.TextColumn(f"  {name}"), bars.BarColumn(), bars.MofNCompleteColumn()),
        *(bars.TextColumn("{task.description}"), bars.TimeRemainingColumn(), "left"),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("starting", total=steps)
        printed_at = time.monotonic()
        started = False

        def show(point: Progress) -> None:
            nonlocal printed_at, started
            if not started:  # steps before a checkpoint must not count towards the speed
                bar.reset(task, completed=point.step)
                started = True
            if point.split == "train":
                loss = f"loss {point.losses['total']:.3f}"
                bar.update(task, completed=point.step, description=loss)
                left = bar.tasks[0].time_remaining
                if not live and left and time.monotonic() - printed_at > _LOG_SECONDS:
                    printed_at = time.monotonic()
                    position = f"step {point.step:,} of {steps:,}"
                    say(f"  {name}: {position}, {loss}, {timedelta(seconds=left)} left")

        yield show
