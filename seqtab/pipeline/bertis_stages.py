"""The stages of the bertis flow: what each reads, and which library function builds it."""

from pathlib import Path

from seqtab.data.read.files import file_warnings, with_journals
from seqtab.data.read.formats.raw import Wanted
from seqtab.pipeline.runner import Entry, Runner, folder_of, stage
from seqtab.registry import MODELS
from seqtab.schemas.project.bertis import Cases, NamesFile, SourceFile
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.synthetic import Synthetic


@stage
def ingest(run: Runner, name: str, source: SourceFile) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.read.ingest import ingest

        ingest(source, files, out)

    reading = Reading() if isinstance(source, NamesFile) else Reading.of(source)
    with run.files_at(source.path, Wanted(name, [], reading)) as files:
        # A file's name may be a sequence's id, and tells its format.
        settings = [source.model_dump(exclude={"path"}), [file.name for file in files]]
        return run.obtain("ingest", build, settings, files=with_journals(files))


@stage
def ingest_synthetic(run: Runner, settings: Synthetic) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.synthetic import corpus_of

        corpus_of(settings).save(out)

    return run.obtain("ingest", build, settings)


@stage
def validate(run: Runner, tables: dict[str, Entry], sources: dict[str, str]) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.read.validate import validate

        validate({name: table.folder for name, table in tables.items()}, sources, out, of_files)

    of_files = file_warnings({name: Path(path) for name, path in sources.items()}, run.copies)
    return run.obtain("validate", build, [tables, list(sources), of_files])


@stage
def encode(run: Runner, corpus: Entry, valid: Entry) -> Entry:
    """Turn the sequences into arrays. `valid` only shows Prefect the order."""

    def build(out: Path) -> None:
        from seqtab.bertis.arrays import encode
        from seqtab.bertis.corpus import Corpus
        from seqtab.data.ids import write_text_ids

        encode(corpus.folder, out)
        write_text_ids(Corpus.load(corpus.folder).ids, out)

    return run.obtain("encode", build, corpus)


@stage
def index(run: Runner, corpus: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.corpus import Corpus
        from seqtab.bertis.rules.lookup import Lookup
        from seqtab.bertis.splits import corpus_of_split

        Lookup.build(corpus_of_split(Corpus.load(corpus.folder), "train")).save(out)

    return run.obtain("index", build, corpus)


@stage
def guide(run: Runner, index: Entry) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.answering.reasoner import prepare_search

        prepare_search(index.folder, out)

    return run.obtain("guide", build, index)


@stage
def propose(
    run: Runner, corpus: Entry, sample: Entry | None, index: Entry, guided: Entry, cases: Cases
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.bertis.answering.questions import write_cases
        from seqtab.bertis.answering.reasoner import Reasoner

        reasoner = Reasoner.load(index.folder, guided.folder)
        write_cases(corpus.folder, folder_of(sample), reasoner, cases, out)

    return run.obtain("propose", build, [corpus, sample, index, guided, cases])


@stage
def baselines(
    run: Runner, corpus: Entry, arrays: Entry, labels: Entry | None, cases: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.sequences.stages import EvaluationData, baselines

        baselines(
            EvaluationData(corpus.folder, arrays.folder, folder_of(labels)), cases.folder, out
        )

    return run.obtain("baselines", build, [corpus, arrays, labels, cases])


@stage
def rank(run: Runner, name: str, trained: Entry, cases: Entry) -> Entry:
    """Fit the rankings of the proposals, and the network's weight, on the validation split."""

    def build(out: Path) -> None:
        from seqtab.bertis.answering.questions import read_cases
        from seqtab.bertis.answering.solver import Solver, trained_network

        if fitting := read_cases(cases.folder / "ranking.jsonl"):
            Solver.fit(fitting, trained_network(trained.folder)).save(out)

    reads = [trained.only("recipe.json", "weights.*"), cases.only("ranking.jsonl")]
    return run.obtain("rank", build, reads, [MODELS[name].module])


@stage
def evaluate(
    run: Runner,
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
        from seqtab.evaluate.sequences.stages import EvaluationData, evaluate

        data = EvaluationData(corpus.folder, arrays.folder, folder_of(labels))
        vectors = embeddings.folder / "embeddings.parquet"
        evaluate(data, cases.folder, trained.folder, folder_of(ranked), vectors, count, out)

    weights = trained.only("recipe.json", "weights.*")
    reads = [corpus, arrays, labels, cases, weights, ranked, embeddings, count]
    return run.obtain("evaluate", build, reads, [MODELS[name].module])


@stage
def bundle(
    run: Runner,
    name: str,
    arrays: Entry,
    index: Entry,
    guided: Entry,
    names: Entry | None,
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
            guided.folder,
            folder_of(names),
            vectors,
            folder_of(ranked),
            folder_of(evaluated),
            out / "model",
        )

    weights = trained.only("recipe.json", "weights.*")
    reads = [arrays, index, guided, names, weights, ranked, embeddings, evaluated]
    return run.obtain("bundle", build, reads)
