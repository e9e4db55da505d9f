"""What a run shows while it works."""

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
    """On the terminal, and in Prefect's log."""
    from prefect.exceptions import MissingContextError
    from prefect.logging import get_run_logger

    say(line)
    with suppress(MissingContextError):
        get_run_logger().warning("%s", line)


@contextmanager
def progress_bar(name: str, steps: int) -> Iterator[Callable[[Progress], None]]:
    """A bar with the time left on a terminal, and a line now and then anywhere else."""
    console = Console()
    # The trials of a sweep run in threads, and their bars would overwrite each other.
    live = console.is_terminal and threading.current_thread() is threading.main_thread()
    columns = (
        *(bars.TextColumn(f"  {name}"), bars.BarColumn(), bars.MofNCompleteColumn()),
        *(bars.TextColumn("{task.description}"), bars.TimeRemainingColumn(), "left"),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task, said = bar.add_task("starting", total=steps), time.monotonic()
        started = False

        def show(point: Progress) -> None:
            nonlocal said, started
            if not started:  # steps before a checkpoint must not count towards the speed
                bar.reset(task, completed=point.step)
                started = True
            if point.split == "train":
                loss = f"loss {point.losses['total']:.3f}"
                bar.update(task, completed=point.step, description=loss)
                left = bar.tasks[0].time_remaining
                if not live and left and time.monotonic() - said > _LOG_SECONDS:
                    said = time.monotonic()
                    clock = timedelta(seconds=left)
                    say(f"  {name}: step {point.step}/{steps}, {loss}, {clock} left")

        yield show
