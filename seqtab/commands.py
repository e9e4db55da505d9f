"""What each command does. Its docstring is its help. Imports are late, so `--help` is quick."""

import argparse
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from seqtab.errors import InputError, RunError
from seqtab.progress import watched_by
from seqtab.tasks.cache.locations import default_out, default_sweep_out, store_in


def init(options: argparse.Namespace) -> None:
    """Write a project file for an event log.

    It guesses what each column holds, and gives its reasons in comments that you should read.
    """
    from seqtab.project.check import profile_lines
    from seqtab.project.init import init as write_project

    given = {"events": options.events, "users": options.users, "labels": options.labels}
    tables = {name: path for name, path in given.items() if path}
    with _showing_progress("init"):
        roles, profile = write_project(
            tables, options.as_of, options.set, options.out, options.more
        )
    print(*roles, *profile_lines(profile), sep="\n")
    command = f"seqtab run {shlex.quote(str(options.out))}"
    print(f"\nWrote {options.out}. Check the guesses in it, and then train with: {command}")


def check(options: argparse.Namespace) -> None:
    """Validate a project and its data, and estimate the time and memory of a run."""
    from seqtab.project.check import check as check_project
    from seqtab.project.loading import load_project
    from seqtab.project.preflight import check_run

    path = options.project.absolute()
    project = load_project(path, options.set)
    with _showing_progress("check"):
        check_run(project, path, "report", [])
        for line in check_project(project):
            print(line, flush=True)


def run(options: argparse.Namespace) -> None:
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


def sweep(options: argparse.Namespace) -> None:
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


def embed(options: argparse.Namespace) -> None:
    """Embed and score the users of an event log with a trained model."""
    from seqtab.inference.files import embed_files

    inputs = options.model, options.events, options.users, options.as_of
    outputs = options.out, options.scores
    with _showing_progress("embed"):
        said = embed_files(*inputs, *outputs, options.set, options.at, options.more)
    _summarise(*said)


def lookalikes(options: argparse.Namespace) -> None:
    """List the users who are most like a set of seed users, such as your best customers."""
    from seqtab.inference.search.lookalikes import lookalikes_file

    _summarise(*lookalikes_file(options.embeddings, options.seeds, options.k, options.out))


def _summarise(warnings: Sequence[str], summary: str) -> None:
    print(*(f"Warning: {warning}" for warning in warnings), summary, sep="\n", file=sys.stderr)


def api(options: argparse.Namespace) -> None:
    """Serve a trained model over HTTP, with the routes POST /embed and POST /score."""
    from seqtab.service.server import serve as serve_model

    serve_model(options.model, options.host, options.port)


def review(options: argparse.Namespace) -> None:
    """Serve a page on which you judge users to be bots or humans.

    The verdicts go to the file `bots.verdicts`, and the next run learns from them.
    """
    from seqtab.review.server import serve as serve_review

    path = options.project.absolute()
    serve_review(path, options.set, options.out or default_out(path), options.port)


def predict(options: argparse.Namespace) -> None:
    """Fill in the missing term of each integer sequence in a file."""
    from seqtab.inference.sequences import predict_file

    answers = predict_file(options.model, options.file, options.out, options.explain)
    sources = Counter(answer.source.split()[0] for answer in answers).most_common()
    counts = ", ".join(f"{source} {count:,}" for source, count in sources)
    summary = f"Wrote {len(answers):,} answers to {options.out}. Their sources were: {counts}."
    summary += f" A formula confirms {sum(answer.confirmed for answer in answers):,} of them."
    print(summary, file=sys.stderr)


def repeat(options: argparse.Namespace) -> None:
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
        run(argparse.Namespace(project=project, out=out, stage=old.stage, set=[]))
    new = read_record(out / RECORD)
    if changed := [name for name, digest in old.outputs.items() if new.outputs.get(name) != digest]:
        causes = ", ".join(differences(old, new)) or "nothing that run.json records"
        raise RunError(
            f"The repeat differs from the original run in {', '.join(changed)}. "
            f"What has changed since then: {causes}."
        )
    print(f"All {len(old.outputs)} files are the same as in the original run, byte for byte.")


def cache(options: argparse.Namespace) -> None:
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


def demo(options: argparse.Namespace) -> None:
    """Run both pipelines on simulated data: a shop, ad clicks, and integer sequences."""
    from seqtab.flows.local import run_flow

    run_flow(store_in(options.out), out=str(options.out))


def serve(options: argparse.Namespace) -> None:
    """Start a local Prefect server with its web interface, and serve seqtab's deployments.

    While PREFECT_API_URL points to it, runs skip the wait for a server of their own.
    """
    from seqtab.flows.local import serve as serve_flows

    serve_flows(options.port)


@contextmanager
def _showing_progress(name: str) -> Iterator[None]:
    from seqtab.tasks.tracking.console import ProgressBar

    with ProgressBar(name, stderr=True) as bar, watched_by(bar.show):
        yield
