"""The stages of the ads flow.

Each imports its library code inside `build`. The cache reads those imports to know what the stage
depends on, and a cached run never loads them.
"""

from pathlib import Path
from typing import NamedTuple

from seqtab.ads.recipes import MODELS, settings_for
from seqtab.data.files import with_journals
from seqtab.data.saved import DESCRIPTION, POPULARITY, PROJECTIONS, VOCABULARIES, SavedModel
from seqtab.data.tables import Tables
from seqtab.schemas.bots import BotRule
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.recipes import RecipeSettings
from seqtab.schemas.settings import Train
from seqtab.schemas.tables import Source
from seqtab.tasks.inputs import files_at
from seqtab.tasks.launcher import gpu_in_sight
from seqtab.tasks.reporting import post_artifact, track
from seqtab.tasks.stage import Run, stage
from seqtab.tasks.store import Entry, folder_of

_EVENT_ARRAYS = ["offsets.npy", "times.npy", "clock.json", "events.*"]
_PROBED = "probed.*"


class Results(NamedTuple):
    """One model's stages."""

    views: Entry
    trained: Entry
    embeddings: Entry
    probe: Entry | None
    bots: Entry | None
    bundle: Entry


def arrays_read_by(model: str) -> list[str]:
    return (
        [*_EVENT_ARRAYS, "static.*"]
        if model not in MODELS or MODELS[model].static
        else _EVENT_ARRAYS
    )


@stage
def ingest(run: Run, name: str, source: Source) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.ingest import ingest

        ingest(source, files, out, run.capacity)

    with files_at(run.store, source.location) as files:
        reads = [[file.suffixes[-2:] for file in files], source, run.capacity.memory]
        return run.store.obtain("ingest", build, reads, files=with_journals(files))


@stage
def validate(run: Run, tables: dict[str, Entry], sources: dict[str, Source]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.validate import validate

        places = {name: source.location for name, source in sources.items()}
        validate(folders_of(tables), places, out, run.capacity)

    return run.store.obtain("validate", build, [tables, run.capacity.sampled_users])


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
        from seqtab.data.encode import encode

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
    """The same recipe with no steps, so that `pretrain` gives the untrained encoder."""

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
    labels = [tables.get("labels"), tables.get("outcomes")]
    return run.store.obtain(
        "probe", build, [embeddings, arrays.only("ids.parquet"), labels, few, valid.only(_PROBED)]
    )


@stage
def baselines(run: Run, arrays: Entry, tables: dict[str, Entry], valid: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.baselines import baselines

        baselines(arrays.folder, folders_of(tables), out, valid.folder)

    read_tables = [tables.get(table) for table in ("labels", "outcomes", "compare")]
    return run.store.obtain("baselines", build, [arrays, read_tables, valid.only(_PROBED)])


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
        from seqtab.evaluate.bots.stage import find_bots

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
    models: dict[str, Results],
    rivals: tuple[Entry, Entry] | None,
) -> Entry:
    """`rivals` are the baselines, and the probe of the untrained encoder."""

    def build(out: Path) -> None:
        from seqtab.data.arrays import layout_of
        from seqtab.data.labels import read_labels
        from seqtab.data.samples import sample_of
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
            others = Rivals(labels, rivals[0].folder, rivals[1].folder)
        profile = Profile.read(valid.folder / "profile.json")
        metrics = report(profile, layout_of(arrays.folder), runs, others, out)
        track(run, out, headline_figures(metrics), {n: r.bundle for n, r in models.items()})

    reads = [valid, arrays, tables, models, rivals, run.tracker.settings]
    entry = run.store.obtain("report", build, reads)
    post_artifact(entry, "ads")
    return entry


def samples_of(valid: Entry) -> Path | None:
    """If the probe reads only some of the users."""
    return valid.folder if valid.only(_PROBED) else None


def folders_of(tables: dict[str, Entry]) -> Tables:
    return Tables(**{name: entry.folder for name, entry in tables.items()})
