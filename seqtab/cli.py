"""The `seqtab` command line: its arguments, its error messages and its exit codes."""

import argparse
import errno
import inspect
import io
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

from seqtab import commands
from seqtab.errors import IncompleteError, InputError, RunError
from seqtab.interpreter import collect_garbage_less_often
from seqtab.passwords import set_aside
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.locations import DEMO_FOLDER
from seqtab.tasks.cache.resources import reporting_exhaustion


def _location(given: str) -> Path:
    from seqtab.schemas.project.locations import location_of

    return location_of(given)


AddArgument = Callable[..., object]
_TABLE: dict[str, Any] = {"type": _location, "metavar": "FILE"}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
_DIR: dict[str, Any] = {"type": Path, "metavar": "DIR"}
_RESULTS_HELP = "Where to write the results. The default is {}, beside the project file NAME.yaml."
_MACHINE_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EIO)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    collect_garbage_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a column's letters
    try:
        with _interruptible():
            # Before any argument can reach a message, Prefect or W&B.
            given = map(set_aside, sys.argv[1:] if arguments is None else arguments)
            options = _parser().parse_args(list(given))
            written = (getattr(options, name, None) for name in ("out", "scores"))
            with reporting_exhaustion(*filter(None, written)):
                options.command(options)
    except InputError as error:
        return _fail(error, 2)
    except RunError as error:
        return _fail(error, 3 if isinstance(error, IncompleteError) else 1)
    except KeyboardInterrupt:
        return _fail("The command was interrupted.", 1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = io.StringIO()  # or Python's last flush would fail too
        return 1
    except OSError as error:
        if error.errno not in _MACHINE_ERRORS or not error.filename:
            raise
        return _fail(f"{error.filename} cannot be used: {error.strerror}.", 1)
    return 0


def _fail(message: object, code: int) -> int:
    print(f"seqtab: {message}", file=sys.stderr)
    return code


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM raise KeyboardInterrupt, whatever a library turns that into."""
    received = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)  # so that children are stopped
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a shell's background
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if received:
            raise KeyboardInterrupt from None
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "seqtab",
        description="Predict what the users of an event log will do, and embed them or integer "
        "sequences without labels. Start with `seqtab demo`, or with `seqtab init EVENTS` for your "
        "own data.",
        epilog="The exit code is 0 on success, 2 for bad input, 3 if results were written but a "
        "part of them is missing, and 1 for any other failure.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=metadata.version("seqtab"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[[argparse.Namespace], None]) -> AddArgument:
        """Add a command that has the function's name, and its docstring as help."""
        name, text = function.__name__, inspect.getdoc(function) or ""
        summary = text.partition("\n")[0]
        added = subparsers.add_parser(name, help=summary, description=text, allow_abbrev=False)
        added.set_defaults(command=function)
        return added.add_argument

    add = command(commands.init)
    _add_event_log(add, "By default, all events are read.")
    text = "Further event tables, such as visits beside orders."
    add("more", nargs="*", type=_location, metavar="more_events", help=text)
    add("--labels", **_TABLE, help="A table of labels, with one row for each user.")
    text = "Where to write the project file. The default is %(default)s."
    add("-o", **_FILE, dest="out", default=Path("project.yaml"), help=text)

    _add_project(command(commands.check))

    add = command(commands.run)
    _add_project(add)
    add("--out", **_DIR, help=_RESULTS_HELP.format("runs/NAME"))
    text = "Stop after this stage, which is one of: %(choices)s."
    add("--stage", choices=get_args(Stage), default="report", metavar="NAME", help=text)

    add = command(commands.sweep)
    _add_project(add)
    add("--out", **_DIR, help=_RESULTS_HELP.format("runs/NAME-sweep"))
    text = "The values to try for a key, such as 'train.batch=[16, 64]'. Repeat it for more keys."
    add("--vary", action="append", required=True, metavar="KEY=[A,B]", help=text)
    text = "How many trials run at the same time. The default is %(default)s."
    add("--jobs", type=int, default=1, metavar="N", help=text)

    add = command(commands.embed)
    add("model", type=Path, help="A model folder that was trained on an event log.")
    _add_event_log(add, "The default is the `as_of` that the model was trained with.")
    text = "Where to write the embeddings. The name ends in .parquet or .csv."
    add("-o", **_FILE, dest="out", required=True, help=text)
    add("--scores", **_FILE, help="Also write the predictions, reasons and bot flags to this file.")
    text = (
        "A table with the user id column and `as_of`. Each of its rows is embedded at its moment."
    )
    add("--at", **_TABLE, help=text)
    text = "A table of `more_events`, such as visits=visits.csv. Give each that the model has."
    add("--more", action="append", default=[], metavar="NAME=FILE", help=text)

    add = command(commands.lookalikes)
    add("embeddings", type=Path, help="The embeddings.parquet of a run, or of `seqtab embed`.")
    add("seeds", type=_location, help="A table with the user id column, which lists the seeds.")
    text = "How many users to find. The default is %(default)s."
    add("-k", type=int, default=1000, metavar="N", help=text)
    text = "Where to write the users. The name ends in .parquet or .csv."
    add("-o", **_FILE, dest="out", required=True, help=text)

    add = command(commands.api)
    add("model", type=Path, help="A model folder that was trained on an event log.")
    text = "The address to listen on. Any but a loopback address needs a token in SEQTAB_API_TOKEN."
    add("--host", default="127.0.0.1", help=f"{text} The default is %(default)s.")
    add("--port", type=int, default=4400, help="The port. The default is %(default)s.")

    add = command(commands.review)
    _add_project(add)
    add("--out", **_DIR, help="The folder with the results of its run. The default is runs/NAME.")
    text = "The port of the page, on 127.0.0.1. The default is %(default)s."
    add("--port", type=int, default=4300, help=text)

    add = command(commands.predict)
    add("model", type=Path, help="A model folder that was trained on integer sequences.")
    text = "A file with a sequence on each line. Without a `?`, a line asks for its next term."
    add("file", type=Path, help=text)
    add("-o", **_FILE, dest="out", required=True, help="Where to write the answers, one to a line.")
    text = "Write each answer as JSON, with its formula or reason and the terms that follow."
    add("--explain", action="store_true", help=text)

    add = command(commands.repeat)
    add("record", type=Path, help="The run.json of the earlier run, or its folder.")
    text = "Where to write the results. The default is the run's folder with -repeat added."
    add("--out", **_DIR, help=text)

    add = command(commands.cache)
    add("action", nargs="?", choices=["list", "prune"], default="list", help="The default is list.")
    add("--store", **_DIR, help="The cache's folder. The default is $SEQTAB_STORE, or .seqtab.")
    text = "Remove entries unused for this long, such as 7d. With neither flag, that is 30d."
    add("--older-than", metavar="AGE", help=text)
    text = "Remove the least recently used entries until the rest fit this size, such as 50GB or 0."
    add("--max-size", metavar="SIZE", help=text)

    text = "Where to write the data and the results. The default is %(default)s."
    command(commands.demo)("--out", **_DIR, default=Path(DEMO_FOLDER), help=text)

    text = "The port of the server, on 127.0.0.1. The default is %(default)s."
    command(commands.serve)("--port", type=int, default=4200, help=text)
    return parser


def _add_project(add: AddArgument) -> None:
    add("project", type=Path, help="The project file.")
    _add_overrides(add, "train.steps=500")


def _add_event_log(add: AddArgument, default_as_of: str) -> None:
    add("events", type=_location, help="The event log, as a file, a folder, a glob or a URL.")
    add("--users", **_TABLE, help="A table of attributes, with one row for each user.")
    text = f"Read only the events before this date or time, which may be `today`. {default_as_of}"
    add("--as-of", metavar="TIME", help=text)
    _add_overrides(add, "events.dates=dmy")


def _add_overrides(add: AddArgument, example: str) -> None:
    text = f"Set a key of the project file, such as {example}. Repeat it for more keys."
    add("--set", action="append", default=[], metavar="KEY=VALUE", help=text)
