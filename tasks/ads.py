"""The stages of the ads flow.

Each imports its library code inside `build`. The cache reads those imports to know what the stage
depends on, and a cached run never loads them.
"""

from pathlib import Path
from typing import NamedTuple

from seqtab.ads.recipes import MODELS
from seqtab.data.files import find_tables
from seqtab.data.tables import Tables
from seqtab.schemas.bots import BotRule
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.settings import Train
from seqtab.schemas.tables import Source
from seqtab.tasks.reporting import post_artifact, track
from seqtab.tasks.stage import Run, stage
from seqtab.tasks.store import Entry, folder_of

_EVENT_ARRAYS = ["offsets.npy", "times.npy", "events.*"]


class Results(NamedTuple):
    """One model's stages."""

    views: Entry
    trained: Entry
    probe: Entry | None
    bots: Entry | None
    bundle: Entry


def arrays_read_by(model: str) -> list[str]:
    return [*_EVENT_ARRAYS, "static.*"] if MODELS[model].static else _EVENT_ARRAYS


@stage
def ingest(run: Run, name: str, source: Source) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.ingest import ingest

        ingest(source, files, out)

    files = find_tables(source.location)
    formats = [file.suffix for file in files]
    return run.store.obtain("ingest", build, [formats, source], files=files)


@stage
def validate(run: Run, tables: dict[str, Entry], sources: dict[str, Source]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.validate import validate

        validate(_folders(tables), {name: s.location for name, s in sources.items()}, out)

    return run.store.obtain("validate", build, tables)


@stage
def encode(run: Run, events: Entry, users: Entry | None, valid: Entry) -> Entry:
    """`valid` only has to come first: it covers the labels too, which must not touch this key."""

    def build(out: Path) -> None:
        from seqtab.data.encode import encode

        encode(events.folder, folder_of(users), out)

    return run.store.obtain("encode", build, [events, users])


@stage
def views(run: Run, name: str, arrays: Entry, train: Train) -> Entry:
    settings = train.model_dump(exclude={"processes"})

    def build(out: Path) -> None:
        from seqtab.ads.recipes import resolve
        from seqtab.ads.views import describe
        from seqtab.data.arrays import Arrays

        data = Arrays.open(arrays.folder)
        recipe = resolve(name, data.users, **settings)
        recipe.write(out / "recipe.json")
        describe(data, recipe).write(out / "views.json")

    return run.store.obtain("views", build, [arrays.only(*arrays_read_by(name)), name, settings])


@stage
def probe(run: Run, name: str, embeddings: Entry, arrays: Entry, labels: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.probe import probe

        probe(embeddings.folder / "embeddings.parquet", arrays.folder, labels.folder, out)

    return run.store.obtain("probe", build, [embeddings, arrays.only("ids.parquet"), labels])


@stage
def bots(
    run: Run,
    name: str,
    embeddings: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    rule: BotRule,
    id_column: str,
    seed: int,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.bots import find_bots

        file = embeddings.folder / "embeddings.parquet"
        find_bots(file, arrays.folder, _folders(tables), rule, id_column, seed, out)

    read_tables = [tables.get(table) for table in ("labels", "humans", "known_bots")]
    reads = [embeddings, arrays.only(*_EVENT_ARRAYS, "ids.parquet"), read_tables]
    return run.store.obtain("bots", build, [reads, rule, id_column, seed])


@stage
def bundle(
    run: Run,
    name: str,
    inputs: InputSchema,
    arrays: Entry,
    trained: Entry,
    probe: Entry | None,
    bots: Entry | None,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.ads.bundle import bundle

        bundle(
            inputs, arrays.folder, trained.folder, folder_of(probe), folder_of(bots), out / "model"
        )

    reads = [inputs, arrays.only("*.json"), trained.only("recipe.json", "weights.*"), probe, bots]
    return run.store.obtain("bundle", build, reads)


@stage
def report(run: Run, valid: Entry, arrays: Entry, models: dict[str, Results]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.arrays import layout_of
        from seqtab.evaluate.table import ModelRun, headline_figures
        from seqtab.report.ads import report
        from seqtab.schemas.tables import Profile

        runs = {
            name: ModelRun.read(
                r.views.folder, r.trained.folder, folder_of(r.probe), folder_of(r.bots)
            )
            for name, r in models.items()
        }
        profile = Profile.read(valid.folder / "profile.json")
        metrics = report(profile, layout_of(arrays.folder), runs, out)
        track(run, out, headline_figures(metrics), {n: r.bundle for n, r in models.items()})

    reads = [valid, arrays.only("*.layout.json"), models, run.tracker.settings]
    entry = run.store.obtain("report", build, reads)
    post_artifact(entry, "ads")
    return entry


def _folders(tables: dict[str, Entry]) -> Tables:
    return Tables(**{name: entry.folder for name, entry in tables.items()})
