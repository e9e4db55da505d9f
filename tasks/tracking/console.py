"""Prints a run's messages, warnings and progress on the terminal."""

import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import IO, Self

from rich import progress as bars
from rich.console import Console

_LOG_SECONDS = 15


def say(line: str, file: IO[str] | None = None) -> None:
    print(f"{line}\n", end="", file=file, flush=True)  # in one piece, as threads share the terminal


def warn(line: str) -> None:
    """Print a warning, and add it to Prefect's log."""
    from prefect.exceptions import MissingContextError
    from prefect.logging import get_run_logger

    say(line)
    with suppress(MissingContextError):
        get_run_logger().warning("%s", line)


class ProgressBar:
    """Shows how far a stage has come: as a bar on a terminal, and as occasional lines elsewhere."""

    def __init__(self, name: str, stderr: bool = False) -> None:
        console = Console(stderr=stderr)
        # The trials of a sweep run in threads, and their bars would overwrite each other.
        self.live = console.is_terminal and threading.current_thread() is threading.main_thread()
        self.bar = bars.Progress(
            bars.TextColumn("  {task.description}", markup=False),
            bars.BarColumn(),
            bars.TimeRemainingColumn(),
            "left",
            console=console,
            transient=True,
            redirect_stdout=not stderr,
            disable=not self.live,
        )
        self.name, self.what, self.printed_at = name, "", time.monotonic()
        self.task = self.bar.add_task(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.stop()

    def show(self, what: str, done: int, total: int, remark: str = "") -> None:
        self.bar.start()  # only now, so that a stage with nothing to count shows no bar
        if what != self.what or not done:  # steps before a checkpoint say nothing about the speed
            self.bar.reset(self.task, total=total, completed=done)
            self.what = what
        position = f"{self.name}: {done:,} of {total:,} {what}{remark}"
        self.bar.update(self.task, completed=done, description=position)
        if not self.live and done and time.monotonic() - self.printed_at > _LOG_SECONDS:
            self.printed_at, left = time.monotonic(), self.bar.tasks[0].time_remaining
            line = f"  {position}, {timedelta(seconds=left)} left" if left else f"  {position}"
            say(line, self.bar.console.file)
        if done == total and self.bar.console.stderr:
            self.bar.stop()  # or it would be drawn over what the command prints next
