"""The `seqtab` command. Heavy imports wait until a command needs them."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

from seqtab.errors import InputError, ServerError
from seqtab.schemas.stages import Stage
from seqtab.tasks.locations import DEMO, default_out, store_in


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
    except ServerError as error:
        print(f"seqtab: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "seqtab",
        description="User embeddings, a probe and bot clusters from an event log.",
        epilog="Exit codes: 0 done, 2 bad input, 1 anything else.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=metadata.version("seqtab"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, summary: str) -> argparse.ArgumentParser:
        name = function.__name__.lstrip("_")
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(command=function)
        return added

    run = command(_run, "Run a project's pipeline.")
    run.add_argument("project", type=Path, help="the project file")
    run.add_argument(
        "--out", type=Path, metavar="DIR", help="default: runs/NAME beside the project"
    )
    run.add_argument(
        "--stage",
        choices=get_args(Stage),
        default="report",
        metavar="NAME",
        help="stop after this stage: %(choices)s",
    )
    run.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of the project file, such as bots.fpr=0.05",
    )
    demo = command(_demo, "Run on simulated data.")
    demo.add_argument(
        "--out", type=Path, default=Path(DEMO), metavar="DIR", help=f"default: {DEMO}"
    )
    serve = command(_serve, "Start a local Prefect server, and serve the deployments.")
    serve.add_argument("--port", type=int, default=4200, help="default: %(default)s")
    return parser


def _run(options: argparse.Namespace) -> None:
    from seqtab.project import check_run, load_project

    path = options.project.absolute()
    out, store = options.out or default_out(path), store_in(path.parent)
    # The flow checks these too, but only after the wait for a server.
    check_run(load_project(path, options.set), path, options.stage, [out, store])
    from seqtab.flows.local import run_flow

    run_flow(store, project=str(path), out=str(out), stage=options.stage, overrides=options.set)


def _demo(options: argparse.Namespace) -> None:
    from seqtab.flows.local import run_flow

    run_flow(store_in(options.out), out=str(options.out))


def _serve(options: argparse.Namespace) -> None:
    from seqtab.flows.local import serve

    serve(options.port)
