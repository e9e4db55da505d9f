"""The stages of the ads flow.

Each imports its library code inside `build`. The cache reads those imports to know what the stage
depends on, and a cached run never loads them.
"""

import json
from pathlib import Path
from typing import NamedTuple

from seqtab.ads.paper.recipe import MODELS, settings_for
from seqtab.data.model_folder import DESCRIPTION, POPULARITY, PROJECTIONS, VOCABULARIES, SavedModel
from seqtab.data.prepare.sources import locations_of
from seqtab.data.read.files import file_warnings, with_journals
from seqtab.data.tables import Tables
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.project.settings import Train
from seqtab.schemas.recipes import RecipeSettings
from seqtab.schemas.results.ads import Baseline
from seqtab.schemas.tables import Source
from seqtab.tasks.cache.store import Entry, folder_of
from seqtab.tasks.launch.launcher import gpu_in_sight
from seqtab.tasks.stages.inputs import files_at
from seqtab.tasks.stages.reporting import obtain_report, track
from seqtab.tasks.stages.runner import Run, stage

_EVENT_ARRAYS = ["offsets.npy", "times.npy", "clock.json", "events.*"]
_PROBED, _LEAKS = "probed.*", "leaks.json"


class AdsResults(NamedTuple):
    """One model's stages."""

    views: Entry
    trained: Entry
    embeddings: Entry
    probe: Entry | None
    bots: Entry | None
    bundle: Entry


class Comparisons(NamedTuple):
    """What the probes are set beside. Whatever has failed is absent."""

    baselines: dict[Baseline, Entry]
    untrained: Entry | None  # its probe
    leaks: Entry | None


def arrays_read_by(model: str) -> list[str]:
    return (
        [*_EVENT_ARRAYS, "static.*"]
        if model not in MODELS or MODELS[model].static
        else _EVENT_ARRAYS
    )


@stage
def ingest(run: Run, name: str, source: Source) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.prepare.ingest import ingest

        ingest(source, files, out, run.capacity)

    with files_at(run.store, source.location) as files:
        reads = [[file.suffixes[-2:] for file in files], source, run.capacity.memory]
        return run.store.obtain("ingest", build, reads, files=with_journals(files))


@stage
def validate(run: Run, tables: dict[str, Entry], sources: dict[str, Source]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.prepare.validate import validate

        places = {name: source.location for name, source in sources.items()}
        validate(folders_of(tables), places, out, run.capacity, of_files)

    of_files = file_warnings(locations_of(sources))  # they name files, which `ingest` never does
    return run.store.obtain("validate", build, [tables, run.capacity.sampled_users, of_files])


@stage
def encode(
    run: Run,
    events: Entry,
    users: Entry | None,
    valid: Entry,
    text_model: str | None,
    start: Path | None,
) -> Entry:
    """`valid` only has to come first: it covers the labels too, which must not touch this key."""

    def build(out: Path) -> None:
        from seqtab.data.encode.stage import encode

        encode(
            events.folder,
            folder_of(users),
            out,
            text_model,
            SavedModel.open(start) if start else None,
            run.capacity,
        )

    fitted = (DESCRIPTION, VOCABULARIES, POPULARITY, PROJECTIONS)
    files = [file for name in fitted for file in start.glob(name)] if start else []
    return run.store.obtain(
        "encode", build, [events, users, text_model, run.capacity.memory], files=files
    )


@stage
def views(
    run: Run, name: str, arrays: Entry, train: Train, recipe: RecipeSettings, start: Path | None
) -> Entry:
    settings = settings_for(name, train, recipe, gpu_in_sight(run.cluster))
    earlier = SavedModel.open(start).description.recipe if start else None

    def build(out: Path) -> None:
        from seqtab.ads.plan import plan

        plan(arrays.folder, name, settings, out, earlier)

    reads = [arrays.only(*arrays_read_by(name)), name, settings, earlier]
    return run.store.obtain("views", build, reads)


@stage
def blank(run: Run, name: str, views: Entry) -> Entry:
    """The same recipe with no steps, so that `pretrain` gives the model as it is at step 0."""

    def build(out: Path) -> None:
        from seqtab.schemas.recipes import Recipe

        recipe = Recipe.read(views.folder / "recipe.json")
        plan = recipe.optimisation.model_copy(update={"steps": 0})
        recipe.model_copy(update={"optimisation": plan}).write(out / "recipe.json")

    return run.store.obtain("blank", build, views.only("recipe.json"))


@stage
def probe(
    run: Run, name: str, embeddings: Entry, arrays: Entry, tables: dict[str, Entry], valid: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.probe import probe

        probe(
            embeddings.folder / "embeddings.parquet",
            arrays.folder,
            folders_of(tables),
            few,
            out,
            valid.folder,
        )

    few = name == "seqtab"  # it takes many fits, and the other models are only there to compare
    reads = [embeddings, arrays.only("ids.parquet"), _labels_in(tables), few, valid.only(_PROBED)]
    return run.store.obtain("probe", build, reads)


@stage
def baseline(
    run: Run, name: Baseline, arrays: Entry, tables: dict[str, Entry], valid: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.baselines.stage import baseline

        baseline(name, arrays.folder, folders_of(tables), out, valid.folder, run.capacity.memory)

    inputs = [arrays.only("ids.parquet"), tables["compare"]] if name == "own-features" else arrays
    reads = [name, inputs, _labels_in(tables), valid.only(_PROBED), run.capacity.memory]
    return run.store.obtain("baseline", build, reads)


@stage
def leaks(run: Run, arrays: Entry, tables: dict[str, Entry], valid: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.baselines.stage import leaks

        found = list(leaks(arrays.folder, folders_of(tables), valid.folder))
        (out / _LEAKS).write_text(json.dumps(found), encoding="utf-8")

    return run.store.obtain("leaks", build, [arrays, _labels_in(tables), valid.only(_PROBED)])


@stage
def bots(
    run: Run,
    name: str,
    embeddings: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    valid: Entry,
    rule: BotRule,
    id_column: str,
    seed: int,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bots.stage import find_bots

        file = embeddings.folder / "embeddings.parquet"
        find_bots(file, arrays.folder, folders_of(tables), rule, id_column, seed, out, valid.folder)

    read_tables = [tables.get(table) for table in ("labels", "humans", "known_bots")]
    samples = valid.only("judged.*", "caught.*")
    return run.store.obtain(
        "bots", build, [embeddings, arrays, read_tables, samples, rule, id_column, seed]
    )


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

    reads = [
        inputs,
        arrays.only(
            "*.layout.json",
            "vocabularies.json",
            "popularity.*",
            PROJECTIONS,
            "offsets.npy",
            "times.npy",
            "clock.json",
        ),
        trained.only("recipe.json", "weights.*"),
        probe,
        bots,
    ]
    return run.store.obtain("bundle", build, reads)


@stage
def report(
    run: Run,
    valid: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    models: dict[str, AdsResults],
    rivals: Comparisons | None,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.encode.arrays import layout_of
        from seqtab.data.prepare.labels import read_labels
        from seqtab.data.prepare.samples import sample_of
        from seqtab.evaluate.table import ModelRun, Rivals, headline_figures
        from seqtab.report.ads import report
        from seqtab.schemas.tables import Profile

        runs = {
            name: ModelRun.read(
                r.views.folder,
                r.trained.folder,
                r.embeddings.folder,
                folder_of(r.probe),
                folder_of(r.bots),
            )
            for name, r in models.items()
        }
        folders, others = folders_of(tables), None
        if rivals:
            ids = sample_of(arrays.folder, valid.folder).ids
            labels = read_labels(ids, folders.labels, folders.outcomes)
            others = Rivals(
                labels,
                {name: entry.folder for name, entry in rivals.baselines.items()},
                folder_of(rivals.untrained),
                json.loads((rivals.leaks.folder / _LEAKS).read_bytes()) if rivals.leaks else [],
            )
        profile = Profile.read(valid.folder / "profile.json")
        metrics = report(profile, layout_of(arrays.folder), runs, others, out)
        track(run, out, headline_figures(metrics), {n: r.bundle for n, r in models.items()})

    return obtain_report(run, "ads", build, [valid, arrays, tables, models, rivals])


def samples_of(valid: Entry) -> Path | None:
    """If the probe reads only some of the users."""
    return valid.folder if valid.only(_PROBED) else None


def folders_of(tables: dict[str, Entry]) -> Tables:
    return Tables(**{name: entry.folder for name, entry in tables.items()})


def _labels_in(tables: dict[str, Entry]) -> list[Entry | None]:
    return [tables.get("labels"), tables.get("outcomes")]
