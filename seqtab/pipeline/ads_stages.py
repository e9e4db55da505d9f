"""The stages of the ads flow: what each reads, and which library function builds it."""

import json
from contextlib import ExitStack
from pathlib import Path

from seqtab.data.model_folder import DESCRIPTION, ENCODING, SavedModel
from seqtab.data.prepare.sources import locations_of
from seqtab.data.read.files import file_warnings, traits_of, with_journals
from seqtab.data.read.reader import wanted_in_copy
from seqtab.data.tables import Tables
from seqtab.pipeline.runner import Entry, Runner, folder_of, stage
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import Baseline
from seqtab.schemas.tables import Source

PROBED, LEAKS = "probed.*", "leaks.json"


@stage
def ingest(run: Runner, name: str, source: Source) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.prepare.ingest import ingest

        ingest(source, files, out, run.capacity)

    with ExitStack() as stack:
        files = {
            part.section: stack.enter_context(run.files_at(part.location, wanted_in_copy(part)))
            for part in source.parts
        }
        kinds = [[traits_of(file) for file in own] for own in files.values()]
        every = with_journals(file for own in files.values() for file in own)
        return run.obtain("ingest", build, [kinds, source, run.capacity.memory], files=every)


def ingest_all(run: Runner, sources: dict[str, Source]) -> dict[str, Entry]:
    return run.ingest_together(lambda: {n: ingest(run, n, source) for n, source in sources.items()})


@stage
def validate(run: Runner, tables: dict[str, Entry], sources: dict[str, Source]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.prepare.validate import validate

        places = {name: source.location for name, source in sources.items()}
        validate(folders_of(tables), places, out, run.capacity, of_files)

    of_files = file_warnings(locations_of(sources), run.copies)  # `ingest` never names files
    return run.obtain("validate", build, [tables, run.capacity.sampled_users, of_files])


@stage
def encode(
    run: Runner,
    tables: dict[str, Entry],
    text_model: str | None,
    saved: SavedModel | None,
    valid: Entry | None = None,
) -> Entry:
    """Turn the events and attributes into arrays, with the vocabularies of `saved` if it is given.

    `valid` only shows Prefect the order. It covers the labels too, which must not touch this key.
    """

    def build(out: Path) -> None:
        from seqtab.data.encode.stage import encode

        encode(events.folder, folder_of(users), out, text_model, saved, run.capacity, folder_of(at))

    events, users, at = tables["events"], tables.get("users"), tables.get("at")
    fitted = (DESCRIPTION, *ENCODING)
    files = [saved.folder / name for name in fitted if name in saved.files] if saved else []
    return run.obtain(
        "encode", build, [events, users, at, text_model, run.capacity.memory], files=files
    )


@stage
def blank(run: Runner, name: str, views: Entry) -> Entry:
    """Write the same recipe with no steps, so that `pretrain` gives the model at step 0."""

    def build(out: Path) -> None:
        from seqtab.schemas.recipes import Recipe

        recipe = Recipe.read(views.folder / "recipe.json")
        plan = recipe.optimisation.model_copy(update={"steps": 0})
        recipe.model_copy(update={"optimisation": plan}).write(out / "recipe.json")

    return run.obtain("blank", build, views.only("recipe.json"))


@stage
def probe(
    run: Runner,
    name: str,
    embeddings: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    valid: Entry,
    few_labels: bool,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.probe import probe

        file = embeddings.folder / "embeddings.parquet"
        probe(file, arrays.folder, folders_of(tables), few_labels, out, valid.folder)

    reads = [
        embeddings,
        arrays.only("ids.*"),
        labels_in(tables),
        few_labels,
        valid.only(PROBED),
    ]
    return run.obtain("probe", build, reads)


@stage
def baseline(
    run: Runner, name: Baseline, arrays: Entry, tables: dict[str, Entry], valid: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.baselines.stage import baseline

        baseline(name, arrays.folder, folders_of(tables), out, valid.folder, run.capacity.memory)

    inputs = [arrays.only("ids.*"), tables["compare"]] if name == "own-features" else arrays
    reads = [name, inputs, labels_in(tables), valid.only(PROBED), run.capacity.memory]
    return run.obtain("baseline", build, reads)


@stage
def leaks(run: Runner, arrays: Entry, tables: dict[str, Entry], valid: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.baselines.stage import leaks

        found = list(leaks(arrays.folder, folders_of(tables), valid.folder))
        (out / LEAKS).write_text(json.dumps(found), encoding="utf-8")

    return run.obtain("leaks", build, [arrays, labels_in(tables), valid.only(PROBED)])


@stage
def segments(
    run: Runner, name: str, embeddings: Entry, arrays: Entry, count: int, id_column: str
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.segments.stage import find_segments

        file = embeddings.folder / "embeddings.parquet"
        find_segments(file, arrays.folder, count, id_column, most_users, out)

    most_users = run.capacity.sampled_users
    return run.obtain("segments", build, [embeddings, arrays, count, id_column, most_users])


@stage
def bots(
    run: Runner,
    name: str,
    embeddings: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    valid: Entry,
    rule: BotRule,
    id_column: str,
    seed: int,
    verdicts: Path | None,
    hidden: str | None,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bots.stage import find_bots

        file = embeddings.folder / "embeddings.parquet"
        data = file, arrays.folder, folders_of(tables)
        find_bots(*data, rule, id_column, seed, out, valid.folder, verdicts, hidden)

    read_tables = [tables.get(table) for table in ("labels", "humans", "known_bots")]
    samples = valid.only("judged.*", "caught.*")
    reads = [embeddings, arrays, read_tables, samples, rule, id_column, seed, hidden]
    files = [verdicts] if verdicts and verdicts.exists() else []
    return run.obtain("bots", build, [reads, verdicts and verdicts.name], files=files)


@stage
def encode_without(
    run: Runner,
    name: str,
    where: str,
    source: Source,
    tables: dict[str, Entry],
    inputs: InputSchema,
    arrays: Entry,
) -> Entry:
    """Encode the log as `arrays` did, without the events that define the known humans."""

    def build(out: Path) -> None:
        from seqtab.bots.hiding import encode_without
        from seqtab.data.encode.stage import encoding_in

        saved = encoding_in(arrays.folder, inputs)
        encode_without(where, source, folders_of(tables), arrays.folder, saved, out, run.capacity)

    fitted = arrays.only("*.json", "*.safetensors", "ids.*")
    reads = [
        where,
        source,
        tables["events"],
        tables.get("users"),
        inputs,
        fitted,
        run.capacity.memory,
    ]
    return run.obtain("encode", build, reads)


@stage
def bundle(
    run: Runner,
    name: str,
    inputs: InputSchema,
    arrays: Entry,
    trained: Entry,
    probe: Entry | None,
    bots: Entry | None,
    segments: Entry | None,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.ads.bundle import bundle

        fitted = folder_of(probe), folder_of(bots), folder_of(segments)
        bundle(inputs, arrays.folder, trained.folder, *fitted, out / "model")

    reads = [inputs, arrays, trained.only("recipe.json", "weights.*"), probe, bots, segments]
    return run.obtain("bundle", build, reads)


@stage
def bundle_predictors(
    run: Runner, name: str, bundle: Entry, arrays: Entry, predicted: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.ads.bundle import add_predictors

        add_predictors(bundle.folder / "model", arrays.folder, predicted.folder, out / "model")

    return run.obtain(
        "bundle", build, [bundle, arrays.only("popularity.*"), predicted.only("blends.*")]
    )


def folders_of(tables: dict[str, Entry]) -> Tables:
    return Tables(**{name: entry.folder for name, entry in tables.items()})


def labels_in(tables: dict[str, Entry]) -> list[Entry | None]:
    return [tables.get("labels"), tables.get("outcomes")]
