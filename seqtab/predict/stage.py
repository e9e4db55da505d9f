"""The predict stage: writes every user's predictions and reasons, and the predictors' files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqtab.data.ids import id_batches, text_ids
from seqtab.data.model_folder import BLENDS, NETWORKS
from seqtab.data.outputs import Columns, read_embeddings, write_columns
from seqtab.data.ragged import Ints
from seqtab.evaluate.threads import in_threads
from seqtab.predict.apply import AppliedPredictor, applied, predict_rows
from seqtab.predict.context import EncodedLog
from seqtab.predict.fitting import write_predictors
from seqtab.predict.labels import folds_path
from seqtab.predict.predictor import Predictor, predictors_in
from seqtab.predict.tally import Tally
from seqtab.schemas.results.questions import PREDICTIONS, SUMMARIES, PredictionSummaries
from seqtab.train.rng import uniform

_USERS_FOR_USUAL_VALUES, _EVENTS_FOR_USUAL_VALUES = 3000, 400_000


def predict(
    arrays: Path,
    trained: Path,
    plan: Path | None,
    questions: Path | None,
    labels: Path | None,
    embeddings: Path | None,
    id_column: str,
    out: Path,
) -> None:
    """Apply the blends in the folders `questions` and `labels`. Labelled users are held out."""
    log, of_labels = EncodedLog.open(arrays, trained, plan), _predictors(labels)
    fitted = applied(_predictors(questions) | of_labels, log)
    predictors = in_threads(lambda each: _with_usual_values(each, log, embeddings), fitted)
    write_predictors({each.name: each.predictor for each in predictors}, out)
    files = {name: folds_path(labels or out, index) for index, name in enumerate(of_labels)}
    labelled = {name: np.load(file) for name, file in files.items() if file.exists()}
    tallies = {each.name: Tally(each.name) for each in predictors}

    def groups() -> Iterator[Columns]:
        for ids, indices in _batches(arrays):
            vectors = read_embeddings(embeddings, indices) if embeddings else None
            results = predict_rows(predictors, log, indices, vectors, _folds(labelled, indices))
            for name, result in results.items():
                tallies[name].add(ids, result)
            yield {id_column: ids} | {k: v for r in results.values() for k, v in r.columns.items()}

    write_columns(groups(), out / PREDICTIONS)
    summaries = {name: tally.summary() for name, tally in tallies.items()}
    tops = {name: tally.top_users() for name, tally in tallies.items()}
    PredictionSummaries(summaries=summaries, top_users=tops).write(out / SUMMARIES)


def predict_for_backtest(
    arrays: Path, trained: Path, plan: Path, questions: Path, out: Path
) -> None:
    """Write the predictions by text id, with the trees' own scores in place of reasons."""
    log = EncodedLog.open(arrays, trained, plan)
    predictors = applied(_predictors(questions), log)

    def groups() -> Iterator[Columns]:
        for ids, indices in _batches(arrays):
            results = predict_rows(predictors, log, indices, None, backtest=True).values()
            texts = text_ids(arrays).slice(indices[0], len(ids)).collect()["id"].to_arrow()
            yield {"id": texts, "original": ids} | {
                k: v for r in results for k, v in r.columns.items()
            }

    write_columns(groups(), out / PREDICTIONS)


def _predictors(folder: Path | None) -> dict[str, Predictor]:
    return (
        predictors_in({n: (folder / n).read_bytes() for n in (BLENDS, NETWORKS)}) if folder else {}
    )


def _batches(arrays: Path) -> Iterator[tuple[pa.Array, Ints]]:
    """Yield the ids of some users at a time, and their indices."""
    done = 0
    for ids in id_batches(arrays):
        yield ids, np.arange(done, done := done + len(ids))


def _folds(labelled: Mapping[str, np.ndarray], indices: Ints) -> dict[str, Ints]:
    """Return each label's fold for a run of users, or -1 for those without the label."""
    found = {}
    for name, (rows, folds) in labelled.items():
        inside = (indices[0] <= rows) & (rows <= indices[-1])
        found[name] = np.full(len(indices), -1)
        found[name][rows[inside] - indices[0]] = folds[inside]
    return found


def _with_usual_values(
    predictor: AppliedPredictor, log: EncodedLog, embeddings: Path | None
) -> AppliedPredictor:
    """Measure what is usual on a sample of the users who get this prediction."""
    users = log.arrays.typical_users
    users = users[predictor.reader.asked(log.arrays.final_rows(users))]
    users = users[np.argsort(uniform(users))[:_USERS_FOR_USUAL_VALUES]]
    fitting = np.searchsorted(log.arrays.lengths_of(users).cumsum(), _EVENTS_FOR_USUAL_VALUES)
    users = np.sort(users[: max(fitting, _USERS_FOR_USUAL_VALUES // 10)])
    vectors = read_embeddings(embeddings, users) if embeddings else None
    chunks = log.in_chunks(log.arrays.final_rows(users))
    return predictor.with_usual_values(
        [(described, None if vectors is None else vectors[some]) for some, described in chunks]
    )
