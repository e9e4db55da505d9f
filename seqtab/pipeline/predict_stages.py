"""The stages of the ads flow that answer questions, predict labels and back-test the answers."""

from datetime import datetime
from pathlib import Path

from seqtab.pipeline.ads_stages import PROBED, folders_of, labels_in
from seqtab.pipeline.runner import Entry, Runner, folder_of, stage
from seqtab.registry import MODELS
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project.questions import UserQuestion
from seqtab.schemas.results.questions import PLAN, PREDICTIONS
from seqtab.schemas.tables import Source

_BLENDS, _WEIGHTS = "blends.*", ("recipe.json", "weights.*")
_PLANNED = (PLAN, "matches-*", "shard-*")  # all but the dates of the back-tests


@stage
def questions(
    run: Runner, events: Entry, source: Source, asked: dict[str, UserQuestion], backtests: int
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.predict.questions.plan import plan_questions

        plan_questions(events.folder, source, asked, backtests, run.capacity, out)

    # A list, because the order of the questions is that of the outputs.
    reads = [events, source, list(asked.items()), backtests, run.capacity.memory]
    return run.obtain("questions", build, reads)


@stage
def encode_rows(
    run: Runner, name: str, tables: dict[str, Entry], inputs: InputSchema, arrays: Entry, at: Entry
) -> Entry:
    """Encode the log as `arrays` did, for the users and moments in the table `at`.

    `arrays` may lack some of those users, such as the ones who have left before `lookback` starts.
    """

    def build(out: Path) -> None:
        from seqtab.data.encode.stage import encode, encoding_in

        saved = encoding_in(arrays.folder, inputs)
        encode(events.folder, folder_of(users), out, None, saved, run.capacity, at.folder)

    events, users = tables["events"], tables.get("users")
    fitted = arrays.only("*.json", "*.safetensors")
    reads = [events, users, inputs, fitted, at.only("shard-*"), run.capacity.memory]
    return run.obtain("encode", build, reads)


@stage
def blend_questions(
    run: Runner, name: str, model: str, arrays: Entry, trained: Entry, plan: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.predict.questions.fit import fit_questions

        fit_questions(arrays.folder, trained.folder, plan.folder, out)

    reads = [arrays, trained.only(*_WEIGHTS), plan.only(*_PLANNED)]
    return run.obtain("blend", build, reads, [MODELS[model].module])


@stage
def blend_labels(
    run: Runner,
    name: str,
    model: str,
    trained: Entry,
    embeddings: Entry | None,
    trees: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    valid: Entry,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.predict.labels import fit_labels

        file = embeddings.folder / "embeddings.parquet" if embeddings else None
        fit_labels(
            arrays.folder, trained.folder, file, folders_of(tables), valid.folder, trees.folder, out
        )

    reads = [
        arrays,
        trained.only(*_WEIGHTS),
        embeddings,
        trees,
        labels_in(tables),
        valid.only(PROBED),
    ]
    return run.obtain("blend", build, reads, [MODELS[model].module])


@stage
def predict(
    run: Runner,
    name: str,
    arrays: Entry,
    trained: Entry,
    plan: Entry | None,
    of_questions: Entry | None,
    of_labels: Entry | None,
    embeddings: Entry | None,
    id_column: str,
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.predict.stage import predict

        folders = folder_of(plan), folder_of(of_questions), folder_of(of_labels)
        file = embeddings.folder / "embeddings.parquet" if embeddings else None
        predict(arrays.folder, trained.folder, *folders, file, id_column, out)

    planned = plan and plan.only(*_PLANNED)
    reads = [
        arrays,
        trained.only(*_WEIGHTS),
        planned,
        of_questions,
        of_labels,
        embeddings,
        id_column,
    ]
    return run.obtain("predict", build, reads, [MODELS[name].module])


@stage
def predict_for_backtest(
    run: Runner, name: str, arrays: Entry, trained: Entry, plan: Entry, blends: Entry
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.predict.stage import predict_for_backtest

        predict_for_backtest(arrays.folder, trained.folder, plan.folder, blends.folder, out)

    reads = [arrays, trained.only(*_WEIGHTS), plan.only(*_PLANNED), blends.only(_BLENDS)]
    return run.obtain("predict", build, reads, [MODELS[name].module])


@stage
def backtest(
    run: Runner, arrays: Entry, plan: Entry, predicted: dict[datetime, Entry], id_column: str
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.predict.questions.backtest import score_backtests

        folders, most = (
            {date: each.folder for date, each in predicted.items()},
            run.capacity.sampled_users,
        )
        score_backtests(arrays.folder, plan.folder, folders, id_column, most, out)

    earlier = [(date, entry.only(PREDICTIONS)) for date, entry in predicted.items()]
    reads = [
        arrays.only("clock.json"),
        plan.only(*_PLANNED),
        earlier,
        id_column,
        run.capacity.memory,
    ]
    return run.obtain("backtest", build, reads)
