"""The `seqtab` command line. Each command imports what it needs late, so `--help` is quick."""

import argparse
import inspect
import io
import os
import shlex
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

from seqtab.errors import IncompleteError, InputError, RunError
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.locations import DEMO_FOLDER, default_out, default_sweep_out, store_in


def _location(given: str) -> Path:
    from seqtab.schemas.project.locations import location_of

    return location_of(given)


AddArgument = Callable[..., object]
_TABLE: dict[str, Any] = {"type": _location, "metavar": "FILE"}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
_DIR: dict[str, Any] = {"type": Path, "metavar": "DIR"}
_RESULTS_HELP = "Where to write the results. The default is {}, beside the project file NAME.yaml."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a column's letters
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children are stopped
    try:
        options.command(options)
    except InputError as error:
        print(f"seqtab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("seqtab: The command was interrupted.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = io.StringIO()  # or Python's last flush would fail too
        return 1
    except RunError as error:
        print(f"seqtab: {error}", file=sys.stderr)
        return 3 if isinstance(error, IncompleteError) else 1
    return 0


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
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[[argparse.Namespace], None]) -> AddArgument:
        """Add a command that has the function's name, and its docstring as help."""
        name, text = function.__name__.lstrip("_"), inspect.getdoc(function) or ""
        summary = text.partition("\n")[0]
        added = commands.add_parser(name, help=summary, description=text, allow_abbrev=False)
        added.set_defaults(command=function)
        return added.add_argument

    add = command(_init)
    _add_event_log(add, "By default, all events are read.")
    text = "Further event tables, such as visits beside orders."
    add("more", nargs="*", type=_location, metavar="more_events", help=text)
    add("--labels", **_TABLE, help="A table of labels, with one row for each user.")
    text = "Where to write the project file. The default is %(default)s."
    add("-o", **_FILE, dest="out", default=Path("project.yaml"), help=text)

    _add_project(command(_check))

    add = command(_run)
    _add_project(add)
    add("--out", **_DIR, help=_RESULTS_HELP.format("runs/NAME"))
    text = "Stop after this stage, which is one of: %(choices)s."
    add("--stage", choices=get_args(Stage), default="report", metavar="NAME", help=text)

    add = command(_sweep)
    _add_project(add)
    add("--out", **_DIR, help=_RESULTS_HELP.format("runs/NAME-sweep"))
    text = "The values to try for a key, such as 'train.batch=[16, 64]'. Repeat it for more keys."
    add("--vary", action="append", required=True, metavar="KEY=[A,B]", help=text)
    text = "How many trials run at the same time. The default is %(default)s."
    add("--jobs", type=int, default=1, metavar="N", help=text)

    add = command(_embed)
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

    add = command(_lookalikes)
    add("embeddings", type=Path, help="The embeddings.parquet of a run, or of `seqtab embed`.")
    add("seeds", type=_location, help="A table with the user id column, which lists the seeds.")
    text = "How many users to find. The default is %(default)s."
    add("-k", type=int, default=1000, metavar="N", help=text)
    text = "Where to write the users. The name ends in .parquet or .csv."
    add("-o", **_FILE, dest="out", required=True, help=text)

    add = command(_api)
    add("model", type=Path, help="A model folder that was trained on an event log.")
    text = "The address to listen on. Any but a loopback address needs a token in SEQTAB_API_TOKEN."
    add("--host", default="127.0.0.1", help=f"{text} The default is %(default)s.")
    add("--port", type=int, default=4400, help="The port. The default is %(default)s.")

    add = command(_review)
    _add_project(add)
    add("--out", **_DIR, help="The folder with the results of its run. The default is runs/NAME.")
    text = "The port of the page, on 127.0.0.1. The default is %(default)s."
    add("--port", type=int, default=4300, help=text)

    add = command(_predict)
    add("model", type=Path, help="A model folder that was trained on integer sequences.")
    add("file", type=Path, help="A file with one sequence on each line, each with one `?`.")
    add("-o", **_FILE, dest="out", required=True, help="Where to write the answers, one to a line.")

    add = command(_repeat)
    add("record", type=Path, help="The run.json of the earlier run, or its folder.")
    text = "Where to write the results. The default is the run's folder with -repeat added."
    add("--out", **_DIR, help=text)

    add = command(_cache)
    add("action", nargs="?", choices=["list", "prune"], default="list", help="The default is list.")
    add("--store", **_DIR, help="The cache's folder. The default is $SEQTAB_STORE, or .seqtab.")
    text = "Remove entries unused for this long, such as 7d. With neither flag, that is 30d."
    add("--older-than", metavar="AGE", help=text)
    text = "Remove the least recently used entries until the rest fit this size, such as 50GB or 0."
    add("--max-size", metavar="SIZE", help=text)

    text = "Where to write the data and the results. The default is %(default)s."
    command(_demo)("--out", **_DIR, default=Path(DEMO_FOLDER), help=text)

    text = "The port of the server, on 127.0.0.1. The default is %(default)s."
    command(_serve)("--port", type=int, default=4200, help=text)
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


def _init(options: argparse.Namespace) -> None:
    """Write a project file for an event log.

    It guesses what each column holds, and gives its reasons in comments that you should read.
    """
    from seqtab.project.check import profile_lines
    from seqtab.project.init import init

    given = {"events": options.events, "users": options.users, "labels": options.labels}
    tables = {name: path for name, path in given.items() if path}
    profile = init(tables, options.as_of, options.set, options.out, options.more)
    print(*profile_lines(profile), sep="\n")
    command = f"seqtab run {shlex.quote(str(options.out))}"
    print(f"\nWrote {options.out}. Check the guesses in it, and then train with: {command}")


def _check(options: argparse.Namespace) -> None:
    """Validate a project and its data, and estimate the time and memory of a run."""
    from seqtab.project.check import check
    from seqtab.project.loading import load_project
    from seqtab.project.preflight import check_run

    path = options.project.absolute()
    project = load_project(path, options.set)
    check_run(project, path, "report", [])
    for line in check(project):
        print(line, flush=True)


def _run(options: argparse.Namespace) -> None:
    """Train a project's models, and write their embeddings, predictions and a report.

    A stage whose inputs have not changed since an earlier run is taken from the cache.
    """
    from seqtab.project.loading import load_project
    from seqtab.project.preflight import check_run

    path = options.project.absolute()
    out, store = options.out or default_out(path), store_in(path.parent)
    # The flow checks these too, but only after the wait for a server.
    check_run(load_project(path, options.set), path, options.stage, [out, store])
    from seqtab.flows.local import run_flow

    run_flow(store, project=str(path), out=str(out), stage=options.stage, overrides=options.set)


def _sweep(options: argparse.Namespace) -> None:
    """Train a project with every combination of some settings, and compare the trials."""
    from seqtab.project.preflight import check_run
    from seqtab.project.trials import plan_trials

    if options.jobs < 1:
        raise InputError(f"--jobs is {options.jobs}. Give 1 or more.")
    path = options.project.absolute()
    out, store = options.out or default_sweep_out(path), store_in(path.parent)
    for trial in plan_trials(path, options.vary, options.set):
        check_run(trial.project, path, "report", [out, store])
    from seqtab.flows.local import run_flow

    parameters = {"vary": options.vary, "overrides": options.set, "jobs": options.jobs}
    run_flow(store, sweep=True, project=str(path), out=str(out), **parameters)


def _embed(options: argparse.Namespace) -> None:
    """Embed and score the users of an event log with a trained model."""
    from seqtab.inference.files import embed_files

    inputs = options.model, options.events, options.users, options.as_of
    outputs = options.out, options.scores
    _summarise(*embed_files(*inputs, *outputs, options.set, options.at, options.more))


def _lookalikes(options: argparse.Namespace) -> None:
    """List the users who are most like a set of seed users, such as your best customers."""
    from seqtab.inference.lookalikes import lookalikes_file

    _summarise(*lookalikes_file(options.embeddings, options.seeds, options.k, options.out))


def _summarise(warnings: Sequence[str], summary: str) -> None:
    print(*(f"Warning: {warning}" for warning in warnings), summary, sep="\n", file=sys.stderr)


def _api(options: argparse.Namespace) -> None:
    """Serve a trained model over HTTP, with the routes POST /embed and POST /score."""
    from seqtab.service.server import serve

    serve(options.model, options.host, options.port)


def _review(options: argparse.Namespace) -> None:
    """Serve a page on which you judge users to be bots or humans.

    The verdicts go to the file `bots.verdicts`, and the next run learns from them.
    """
    from seqtab.review.server import serve

    path = options.project.absolute()
    serve(path, options.set, options.out or default_out(path), options.port)


def _predict(options: argparse.Namespace) -> None:
    """Fill in the missing term of each integer sequence in a file."""
    from seqtab.inference.sequences import predict_file

    answers = predict_file(options.model, options.file, options.out)
    sources = Counter(answer.source.split()[0] for answer in answers).most_common()
    counts = ", ".join(f"{source} {count:,}" for source, count in sources)
    summary = f"Wrote {len(answers):,} answers to {options.out}. Their sources were: {counts}."
    print(summary, file=sys.stderr)


def _repeat(options: argparse.Namespace) -> None:
    """Repeat an earlier run without the cache, and check that it gives the same files."""
    from seqtab.schemas.results.record import RECORD
    from seqtab.tasks.tracking.records import differences, prepare_repeat, read_record

    record = options.record.absolute()
    record = record / RECORD if record.is_dir() else record
    out = options.out or record.parent.with_name(f"{record.parent.name}-repeat")
    old = read_record(record)
    project = prepare_repeat(old, out)
    # The repeat needs an empty store, or it would only copy the cached results. That store goes
    # inside the usual one, which may be the only folder that a cluster's nodes share.
    usual = Path(os.environ.get("SEQTAB_STORE") or out)
    usual.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".repeat-", dir=usual) as store:
        os.environ["SEQTAB_STORE"] = store
        _run(argparse.Namespace(project=project, out=out, stage=old.stage, set=[]))
    new = read_record(out / RECORD)
    if changed := [name for name, digest in old.outputs.items() if new.outputs.get(name) != digest]:
        causes = ", ".join(differences(old, new)) or "nothing that run.json records"
        raise RunError(
            f"The repeat differs from the original run in {', '.join(changed)}. "
            f"What has changed since then: {causes}."
        )
    print(f"All {len(old.outputs)} files are the same as in the original run, byte for byte.")


def _cache(options: argparse.Namespace) -> None:
    """List the cached results of stages, or remove old ones.

    Entries that a running flow uses are never removed.
    """
    from seqtab.project.validation import validate_settings
    from seqtab.schemas.project.settings import Pruning
    from seqtab.tasks.cache.pruning import list_store, prune_store

    store = options.store.absolute() if options.store else store_in(Path())
    flags = {"older_than": options.older_than, "max_size": options.max_size}
    rule = validate_settings(Pruning, flags, "the flags")
    if options.action == "prune":
        print(prune_store(store, rule))
    elif rule != Pruning():
        raise InputError("--older-than and --max-size work only with `seqtab cache prune`.")
    else:
        print(*list_store(store), sep="\n")


def _demo(options: argparse.Namespace) -> None:
    """Run both pipelines on simulated data: a shop, ad clicks, and integer sequences."""
    from seqtab.flows.local import run_flow

    run_flow(store_in(options.out), out=str(options.out))


def _serve(options: argparse.Namespace) -> None:
    """Start a local Prefect server with its web interface, and serve seqtab's deployments.

    While PREFECT_API_URL points to it, runs skip the wait for a server of their own.
    """
    from seqtab.flows.local import serve

    serve(options.port)
