"""The `seqtab` command. Heavy imports wait until a command needs them."""

import argparse
import io
import os
import shlex
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

from seqtab.errors import IncompleteError, InputError, RunError
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.locations import DEMO, default_out, default_sweep_out, store_in


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column name that the locale lacks
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children are stopped
    try:
        options.command(options)
    except InputError as error:
        print(f"seqtab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("seqtab: interrupted", file=sys.stderr)
        return 1
    except RunError as error:
        print(f"seqtab: {error}", file=sys.stderr)
        return 3 if isinstance(error, IncompleteError) else 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "seqtab",
        description="Embeddings of event logs and of integer sequences, learned without labels.",
        epilog="Exit codes: 0 done, 2 bad input, 3 written but incomplete, 1 anything else.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=metadata.version("seqtab"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, summary: str) -> argparse.ArgumentParser:
        name = function.__name__.lstrip("_")
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(command=function)
        return added

    def settable(added: argparse.ArgumentParser, example: str) -> argparse.ArgumentParser:
        text = f"set a key of the project file, such as {example}"
        added.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=text)
        return added

    def on_project(function: Any, summary: str, results: str = "") -> argparse.ArgumentParser:
        added = command(function, summary)
        added.add_argument("project", type=Path, help="the project file")
        if results:
            text = f"default: {results} beside the project"
            added.add_argument("--out", type=Path, metavar="DIR", help=text)
        return settable(added, "train.steps=500")

    def on_files(added: argparse.ArgumentParser, as_of: str) -> None:
        added.add_argument("events", type=Path, help="the event log: a file, a folder or a glob")
        added.add_argument("--users", type=Path, metavar="FILE", help="attributes, a row a user")
        text = f"read only events before it: a date, a time or `today`; default: {as_of}"
        added.add_argument("--as-of", metavar="TIME", help=text)
        settable(added, "events.dates=dmy")

    init = command(_init, "Write a project file for an event log.")
    on_files(init, "all")
    init.add_argument("--labels", type=Path, metavar="FILE", help="labels, a row a user")
    init.add_argument(
        "-o",
        dest="out",
        type=Path,
        default=Path("project.yaml"),
        metavar="FILE",
        help="default: %(default)s",
    )
    on_project(_check, "Validate a project, and estimate its time and memory.")
    on_project(_run, "Run a project's pipeline.", "runs/NAME").add_argument(
        "--stage",
        choices=get_args(Stage),
        default="report",
        metavar="NAME",
        help="stop after this stage: %(choices)s",
    )
    sweep = on_project(_sweep, "Train a project under many settings.", "runs/NAME-sweep")
    sweep.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="KEY=[A,B]",
        help="the values to try for a key; every combination is a trial",
    )
    sweep.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="trials at once; default: 1"
    )
    embed = command(_embed, "Embed new files with a model folder.")
    embed.add_argument("model", type=Path, help="a model folder of the ads flow")
    on_files(embed, "that of training")
    embed.add_argument(
        "-o", dest="out", type=Path, required=True, metavar="FILE", help=".parquet or .csv"
    )
    embed.add_argument(
        "--scores", type=Path, metavar="FILE", help="also write the probes' and bot scores"
    )
    predict = command(_predict, "Fill in the ? of integer sequences.")
    predict.add_argument("model", type=Path, help="a model folder of the bertis flow")
    predict.add_argument("file", type=Path, help="a sequence a line, each with one ?")
    predict.add_argument(
        "-o", dest="out", type=Path, required=True, metavar="FILE", help="gets an integer a line"
    )
    repeat = command(_repeat, "Run again what a record describes, and compare the results.")
    repeat.add_argument("record", type=Path, help="a run's run.json")
    repeat.add_argument(
        "--out", type=Path, metavar="DIR", help="default: its folder's name with -repeat"
    )
    cache = command(_cache, "List or prune the store of cached stages.")
    cache.add_argument("action", nargs="?", choices=["list", "prune"], default="list")
    cache.add_argument(
        "--store", type=Path, metavar="DIR", help="default: SEQTAB_STORE, or .seqtab"
    )
    cache.add_argument(
        "--older-than",
        metavar="AGE",
        help="prune what was last used before, such as 7d; default: 30d, without --max-size",
    )
    cache.add_argument(
        "--max-size", metavar="SIZE", help="prune the longest unused down to it, such as 50GB or 0"
    )
    demo = command(_demo, "Run both flows on simulated data.")
    demo.add_argument(
        "--out", type=Path, default=Path(DEMO), metavar="DIR", help=f"default: {DEMO}"
    )
    serve = command(_serve, "Start a local Prefect server, and serve the deployments.")
    serve.add_argument("--port", type=int, default=4200, help="default: %(default)s")
    return parser


def _init(options: argparse.Namespace) -> None:
    from seqtab.project.check import profile_lines
    from seqtab.project.init import init

    given = {name: getattr(options, name) for name in ("events", "users", "labels")}
    tables = {name: path for name, path in given.items() if path}
    print(*profile_lines(init(tables, options.as_of, options.set, options.out)), sep="\n")
    print(f"\nWrote {options.out}. Read it, then: seqtab run {shlex.quote(str(options.out))}")


def _check(options: argparse.Namespace) -> None:
    from seqtab.project.check import check
    from seqtab.project.loading import check_run, load_project

    path = options.project.absolute()
    check_run(project := load_project(path, options.set), path, "report", [])
    for line in check(project):
        print(line, flush=True)


def _embed(options: argparse.Namespace) -> None:
    from seqtab.inference.files import embed_files

    names = ("model", "events", "users", "as_of", "out", "scores")
    *warnings, done = embed_files(**{n: getattr(options, n) for n in names}, overrides=options.set)
    print(*(f"Warning: {warning}" for warning in warnings), done, sep="\n", file=sys.stderr)


def _run(options: argparse.Namespace) -> None:
    from seqtab.project.loading import check_run, load_project

    path = options.project.absolute()
    out, store = options.out or default_out(path), store_in(path.parent)
    # The flow checks these too, but only after the wait for a server.
    check_run(load_project(path, options.set), path, options.stage, [out, store])
    from seqtab.flows.local import run_flow

    run_flow(store, project=str(path), out=str(out), stage=options.stage, overrides=options.set)


def _repeat(options: argparse.Namespace) -> None:
    from seqtab.schemas.results.record import RECORD
    from seqtab.tasks.tracking.records import differences, read_record, set_up

    record = options.record.absolute()
    record = record / RECORD if record.is_dir() else record
    out = options.out or record.parent.with_name(f"{record.parent.name}-repeat")
    project = set_up(old := read_record(record), out)
    # A store of its own, or it would only copy. Inside the usual one, which a cluster may share.
    (usual := Path(os.environ.get("SEQTAB_STORE") or out)).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".repeat-", dir=usual) as store:
        os.environ["SEQTAB_STORE"] = store
        _run(argparse.Namespace(project=project, out=out, stage=old.stage, set=[]))
    new = read_record(out / RECORD)
    if changed := [name for name, digest in old.outputs.items() if new.outputs.get(name) != digest]:
        causes = ", ".join(differences(old, new)) or "nothing that is recorded"
        raise RunError(f"the repeat differs in {', '.join(changed)}. What has changed: {causes}.")
    print(f"All {len(old.outputs)} files are the same as the record's, byte for byte.")


def _cache(options: argparse.Namespace) -> None:
    from seqtab.project.loading import validated
    from seqtab.schemas.project.settings import Pruning
    from seqtab.tasks.cache.pruning import listing, prune

    store = options.store.absolute() if options.store else store_in(Path())
    rule = validated(Pruning, {n: getattr(options, n) for n in Pruning.model_fields}, "the flags")
    if options.action == "list" and rule != Pruning():
        raise InputError("--older-than and --max-size belong to `seqtab cache prune`.")
    print(*(listing(store) if options.action == "list" else [prune(store, rule)]), sep="\n")


def _sweep(options: argparse.Namespace) -> None:
    from seqtab.project.loading import check_run, plan_trials

    if options.jobs < 1:
        raise InputError(f"--jobs is {options.jobs}. Give 1 or more.")
    path = options.project.absolute()
    out, store = options.out or default_sweep_out(path), store_in(path.parent)
    for trial in plan_trials(path, options.vary, options.set):
        check_run(trial.project, path, "report", [out, store])
    from seqtab.flows.local import run_flow

    parameters = {"vary": options.vary, "overrides": options.set, "jobs": options.jobs}
    run_flow(store, sweep=True, project=str(path), out=str(out), **parameters)


def _predict(options: argparse.Namespace) -> None:
    from seqtab.inference.sequences import predict_file

    answers = predict_file(options.model, options.file, options.out)
    sources = Counter(answer.source.split()[0] for answer in answers).most_common()
    counts = ", ".join(f"{source} {count:,}" for source, count in sources)
    print(f"Wrote {len(answers):,} answers to {options.out} (from {counts}).", file=sys.stderr)


def _demo(options: argparse.Namespace) -> None:
    from seqtab.flows.local import run_flow

    run_flow(store_in(options.out), out=str(options.out))


def _serve(options: argparse.Namespace) -> None:
    from seqtab.flows.local import serve

    serve(options.port)
