"""Defines `seqtab.run`, which runs the command `seqtab run` in a process of its own.

There the flow meets no running event loop, and none of the caller's Prefect settings, threads or
random state. So it writes the same bytes as in a terminal, and stopping it frees all that it holds.
"""

import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from seqtab.data.read.frames import scratch, with_frame_names
from seqtab.errors import InputError, RunError, bad_input
from seqtab.notebook.results import RunResult
from seqtab.notebook.settings import NAME, write_project

_DEFAULT_NAME = "notebook"  # of the results' folder, for a project that has no file
_CHILD_SETTINGS = {
    "PYTHONIOENCODING": "utf-8",
    "PYTHONUNBUFFERED": "1",
    "TTY_COMPATIBLE": "0",  # Jupyter sets FORCE_COLOR, which makes a file pass for a terminal
}


def run(
    project: str | PathLike[str] | Mapping[str, Any], out: str | PathLike[str] | None = None
) -> RunResult:
    """Train a project's models as `seqtab run` does, and return the results.

    `project` is the path of a project file, or a dict with its keys, in which any `path` may be a
    Polars, pandas or Arrow frame. The results are also written to `out`. By default that is
    runs/NAME beside the file NAME.yaml, or runs/notebook for a dict.
    """
    # `seqtab.tasks` sets variables such as WANDB_SILENT, which are not meant for the caller.
    theirs = set(os.environ)
    from seqtab.tasks.cache.locations import default_out, store_in
    from seqtab.tasks.launch.processes import child_process

    for name in os.environ.keys() - theirs:
        del os.environ[name]

    with scratch() as folder:
        if isinstance(project, Mapping):
            path, home = write_project(project, folder), Path(_DEFAULT_NAME).absolute()
        elif isinstance(project, str | PathLike):
            path = home = Path(project).expanduser().absolute()
        else:
            cure = 'Give a project file, or a dict such as {"flow": "ads", "events": {"path": df}}'
            raise bad_input(NAME, f"expected settings, got {type(project).__name__}", cure)
        results = default_out(home) if out is None else Path(out).expanduser().absolute()
        log, errors = folder / "output.log", folder / "errors.log"
        errors.touch()
        command = [sys.executable, "-P", "-m", "seqtab.notebook.command", str(errors)]
        command += ["run", str(path), "--out", str(results)]
        environment = os.environ | _CHILD_SETTINGS | {"SEQTAB_STORE": str(store_in(home.parent))}
        with child_process(command, environment, log) as process:
            for text in _output_of(process, log):
                print(with_frame_names(text, folder), end="", flush=True)
        said = errors.read_text("utf-8", errors="replace")
        _pass_on(process.returncode, with_frame_names(said, folder))
    return RunResult.read(results)


def _output_of(process: "subprocess.Popen[bytes]", log: Path) -> Iterator[str]:
    """Yield what the process prints, as it comes, until it ends."""
    with log.open(encoding="utf-8", errors="replace") as output:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
            if text := output.read():
                yield text


def _pass_on(code: int, errors: str) -> None:
    """Raise or warn of the command's failure, and print whatever else it has complained of."""
    other, *messages = re.split(r"(?m)^seqtab: ", errors, maxsplit=1)
    print(other, end="", file=sys.stderr)
    message = "".join(messages).strip()
    if code == 2 and message:
        raise InputError(message)
    if code == 3:
        warnings.warn(message[:1].upper() + message[1:], RuntimeWarning, stacklevel=3)
    elif code < 0:
        raise RunError(f"The run was ended by signal {-code}, as happens when memory runs out.")
    elif code:
        raise RunError(message or "The run has failed. The output above says why.")
