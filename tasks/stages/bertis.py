"""The stages of the bertis flow. Each imports its code inside `build`."""

from pathlib import Path
from typing import NamedTuple

from seqtab.bertis.recipes import settings_for
from seqtab.data.read.files import file_warnings, with_journals
from seqtab.schemas.bertis_recipes import ThesisSettings
from seqtab.schemas.project.bertis import Cases, CategoryFile, SequenceFiles
from seqtab.schemas.project.settings import Train
from seqtab.schemas.project.synthetic import Synthetic
from seqtab.tasks.cache.store import Entry, folder_of
from seqtab.tasks.stages.inputs import files_at
from seqtab.tasks.stages.reporting import obtain_report, track
from seqtab.tasks.stages.runner import Run, stage

ARRAYS = ["*.npy"]


class BertisResults(NamedTuple):
    """One model's stages."""

    views: Entry
    trained: Entry
    evaluated: Entry | None
    bundle: Entry


@stage
def ingest(run: Run, name: str, source: SequenceFiles | CategoryFile) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.read.ingest import ingest

        ingest(source, files, out)

    with files_at(run.store, source.path) as files:
        # A file's name may be a sequence's id, and tells its format.
        settings = [source.model_dump(exclude={"path"}), [file.name for file in files]]
        return run.store.obtain("ingest", build, settings, files=with_journals(files))


@stage
def ingest_synthetic(run: Run, settings: Synthetic) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.synthetic import corpus_of

        corpus_of(settings).save(out)

    return run.store.obtain("ingest", build, settings)


@stage
def validate(run: Run, tables: dict[str, Entry], sources: dict[str, str]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.read.validate import validate

        validate({name: table.folder for name, table in tables.items()}, sources, out, of_files)

    of_files = file_warnings({name: Path(path) for name, path in sources.items()})
    return run.store.obtain("validate", build, [tables, list(sources), of_files])


@stage
def encode(run: Run, corpus: Entry, valid: Entry) -> Entry:
    """`valid` only has to come first."""

    def build(out: Path) -> None:
        from seqtab.bertis.arrays import encode
        from seqtab.bertis.corpus import Corpus
        from seqtab.data.ids import write_text_ids

        encode(corpus.folder, out)
        write_text_ids(Corpus.load(corpus.folder).ids, out)

    return run.store.obtain("encode", build, corpus)


@stage
def views(run: Run, name: str, arrays: Entry, train: Train, thesis: ThesisSettings) -> Entry:
    settings = settings_for(name, train, thesis)

    def build(out: Path) -> None:
        from seqtab.bertis.arrays import SequenceArrays
        from seqtab.bertis.plan import describe
        from seqtab.bertis.recipes import resolve

        data = SequenceArrays.open(arrays.folder)
        describe(data, resolve(name, len(data.rows("train")), **settings), out)

    return run.store.obtain("views", build, [arrays.only(*ARRAYS), name, settings])


@stage
def index(run: Run, corpus: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.corpus import Corpus
        from seqtab.bertis.rules.lookup import Lookup
        from seqtab.bertis.splits import part_of

        Lookup.build(part_of(Corpus.load(corpus.folder), "train")).save(out)

    return run.store.obtain("index", build, corpus)


@stage
def propose(run: Run, corpus: Entry, sample: Entry | None, index: Entry, cases: Cases) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.answering.questions import ask_all

        ask_all(corpus.folder, folder_of(sample), index.folder, cases, out)

    return run.store.obtain("propose", build, [corpus, sample, index, cases])


@stage
def baselines(run: Run, corpus: Entry, arrays: Entry, labels: Entry | None, cases: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.sequences.stages import Data, baselines

        baselines(Data(corpus.folder, arrays.folder, folder_of(labels)), cases.folder, out)

    return run.store.obtain("baselines", build, [corpus, arrays, labels, cases])


@stage
def rank(run: Run, name: str, trained: Entry, cases: Entry) -> Entry:
    """Reads the validation split's cases alone."""

    def build(out: Path) -> None:
        from seqtab.bertis.answering.questions import read_cases
        from seqtab.bertis.answering.solver import RANKING, fit_on, trained_network

        if fitting := read_cases(cases.folder / "ranking.jsonl"):
            fit_on(fitting, trained_network(trained.folder)).save(out / RANKING)

    reads = [trained.only("recipe.json", "weights.*"), cases.only("ranking.jsonl")]
    return run.store.obtain("rank", build, reads)


@stage
def evaluate(
    run: Run,
    name: str,
    corpus: Entry,
    arrays: Entry,
    labels: Entry | None,
    cases: Entry,
    trained: Entry,
    ranked: Entry | None,
    embeddings: Entry,
    count: int,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.sequences.stages import Data, evaluate

        data = Data(corpus.folder, arrays.folder, folder_of(labels))
        vectors = embeddings.folder / "embeddings.parquet"
        evaluate(data, cases.folder, trained.folder, folder_of(ranked), vectors, count, out)

    weights = trained.only("recipe.json", "weights.*")
    reads = [corpus, arrays, labels, cases, weights, ranked, embeddings, count]
    return run.store.obtain("evaluate", build, reads)


@stage
def bundle(
    run: Run,
    name: str,
    arrays: Entry,
    index: Entry,
    trained: Entry,
    ranked: Entry | None,
    embeddings: Entry,
    evaluated: Entry | None,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.arrays import SequenceArrays
        from seqtab.bertis.bundle import bundle
        from seqtab.data.outputs import read_embeddings

        rows = SequenceArrays.open(arrays.folder).rows("train")
        vectors = read_embeddings(embeddings.folder / "embeddings.parquet")[rows]
        bundle(
            trained.folder,
            index.folder,
            vectors,
            folder_of(ranked),
            folder_of(evaluated),
            out / "model",
        )

    weights = trained.only("recipe.json", "weights.*")
    return run.store.obtain(
        "bundle", build, [arrays, index, weights, ranked, embeddings, evaluated]
    )


@stage
def report(
    run: Run, valid: Entry, baselines: Entry | None, models: dict[str, BertisResults]
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.report.bertis import headline_figures, report

        folders = {
            n: (r.views.folder, r.trained.folder, folder_of(r.evaluated)) for n, r in models.items()
        }
        metrics = report(valid.folder, folder_of(baselines), folders, out)
        track(run, out, headline_figures(metrics), {n: r.bundle for n, r in models.items()})

    return obtain_report(run, "bertis", build, [valid, baselines, models])
