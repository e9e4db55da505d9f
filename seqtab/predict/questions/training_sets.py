"""Describes the training rows of each question, as a table of features with their answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqtab.ads.features.histories import chunks_of
from seqtab.ads.features.horizons import horizons_of
from seqtab.ads.features.value_counts import ValueCounts, counted_values
from seqtab.data.encode.arrays import Rows
from seqtab.data.ids import user_ids
from seqtab.data.ragged import Ints, offsets_of, spans
from seqtab.data.scans import scan
from seqtab.data.tables import aliases
from seqtab.evaluate.threads import in_threads
from seqtab.predict.blend.blend import Examples
from seqtab.predict.blend.losses import Loss
from seqtab.predict.context import EncodedLog
from seqtab.predict.reader import FeatureReader
from seqtab.schemas.blends import AskedQuestion, PredictorInputs
from seqtab.schemas.features import RESERVED
from seqtab.schemas.results.questions import PLAN, PlannedQuestion, QuestionPlan

_MINOR_SIDE = 0.25  # the most that the sums of the other sign may be, beside those of the main one
_COUNTED_VALUES = 256  # over all columns; the embedding sums up the rest


@dataclass(frozen=True)
class TrainingSet:
    """One question's training rows."""

    reader: FeatureReader
    examples: Examples
    y: np.ndarray
    rows: Rows
    loss: Loss
    own: Ints  # the columns of the own history
    for_network: Ints  # the columns that the network reads


def training_sets(
    arrays: Path, trained: Path, plan_folder: Path
) -> Iterator[tuple[str, TrainingSet]]:
    """Yield each question's name and rows. `arrays` must hold the users of all training rows."""
    log, plan = EncodedLog.open(arrays, trained, plan_folder), QuestionPlan.read(plan_folder / PLAN)
    table = scan(plan_folder).collect()
    table = table.join(user_ids(arrays).with_row_index(), "id", maintain_order="left")
    rows = Rows(table["index"].to_numpy().astype(np.int64), table["time"].to_numpy())
    horizons = log.summariser.horizons if log.summariser else horizons_of(log.arrays)
    statistics, values = _shared_columns(log, horizons)
    readers = [
        log.reader(_inputs_of(planned, plan, horizons, [*statistics, *values]))
        for planned in plan.questions.values()
    ]
    shared = _described(log, readers[0], rows)
    width = shared.table.shape[1]
    for (name, planned), reader, alias in zip(
        plan.questions.items(), readers, aliases(readers), strict=True
    ):
        chosen = np.flatnonzero(table[alias].is_not_null())
        y, loss, factor = _targets(table[alias].to_numpy()[chosen], planned.question.binary)
        own = _own_columns(reader, rows.take(chosen), plan.as_of)
        own_columns = width + np.arange(own.shape[1])
        yield (
            name,
            TrainingSet(
                log.reader(reader.inputs.model_copy(update={"factor": factor})),
                Examples(np.hstack([shared.table[chosen], own]), shared.embeddings[chosen]),
                y,
                rows.take(chosen),
                loss,
                own_columns,
                np.append(np.arange(len(statistics) if log.summariser else width), own_columns),
            ),
        )


def _described(log: EncodedLog, reader: FeatureReader, rows: Rows) -> Examples:
    """Compute what all questions read alike."""

    def describe(some: Ints) -> Examples:
        described = log.described(rows.take(some))
        return Examples(reader.shared_table(described), described.summary)

    parts = in_threads(describe, chunks_of(log.arrays, rows), what="chunks of rows")
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _own_columns(reader: FeatureReader, rows: Rows, as_of: int) -> np.ndarray:
    chunks = map(rows.take, chunks_of(reader.arrays, rows))
    parts = (reader.own_features(some, as_of - some.moments) for some in chunks)
    return np.concatenate([np.stack(list(features.values()), 1) for features in parts])


def _shared_columns(log: EncodedLog, horizons: tuple[float, ...]) -> tuple[list[int], list[int]]:
    """Return the columns of `InputTables` that questions read: statistics, and value counts."""
    tables = log.described(Rows(*np.zeros((2, 0), np.int64))).tables(horizons)
    starts, layout = offsets_of(np.array([each.shape[1] for each in tables])), log.arrays.layout
    sizes = np.array(ValueCounts(layout.events, counted_values(layout.events)).sizes, np.int64)
    fitting = (
        n for n in range(_COUNTED_VALUES, 0, -1) if sizes.clip(max=n).sum() <= _COUNTED_VALUES
    )
    lengths = sizes.clip(max=max(next(fitting, 0), RESERVED + 2))
    return list(range(starts[2])), spans(starts[3] + offsets_of(sizes)[:-1], lengths).tolist()


def _inputs_of(
    planned: PlannedQuestion, plan: QuestionPlan, horizons: tuple[float, ...], columns: list[int]
) -> PredictorInputs:
    asked = AskedQuestion(
        question=planned.question,
        log_length=plan.as_of - plan.start,
        share_of_events=planned.share_of_events,
    )
    return PredictorInputs(asked=asked, horizons=horizons, columns=columns, reads="summary")


def _targets(answers: np.ndarray, binary: bool) -> tuple[np.ndarray, Loss, float]:
    """Return what to fit, its loss, and the factor that turns a fitted value into an answer.

    Sums such as spend with a few refunds lie nearly all on one side of 0. The squared error would
    predict the other side for many quiet users, so only their main side is fitted, and then scaled.
    """
    if binary:
        return answers, Loss("binary"), 1.0
    sizes = (answers * (1 if answers.sum() >= 0 else -1)).clip(min=0)
    factor = float(answers.sum() / sizes.sum()) if sizes.any() else 1.0
    if abs(factor) < 1 - _MINOR_SIDE:
        return answers, Loss("regression"), 1.0
    return sizes, Loss("tweedie"), factor
