"""A saved model together with new data, from which each of its outputs is computed on demand."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.data.encode.arrays import Arrays
from seqtab.data.integrity import reporting_damage
from seqtab.data.model_folder import BLENDS, CLUSTERS, PROBES, SEGMENTS, SavedModel
from seqtab.data.outputs import with_id_columns
from seqtab.data.tables import Tables
from seqtab.inference.drift import Drift, drift_of
from seqtab.registry import model_named
from seqtab.schemas.features import DAY
from seqtab.schemas.tables import Source
from seqtab.segments.assign import segment_columns
from seqtab.train.export import embed_in_batches, export_share, part_path
from seqtab.train.ranks import Ranks

if TYPE_CHECKING:
    from seqtab.bots.scoring import AppliedRule
    from seqtab.predict.predictor import Predictor

MOMENT = "as_of"  # the column of moments, in a table of rows to embed and in the output for it
_USERS_THAT_DATE_A_LOG, _LONGEST_PAUSE = 100, 3 * DAY


class LoadedModel:
    """The files of a model folder, and what is built from them once."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.model = saved, model_named(saved.description.recipe.name)
        self.network = self.model.load_saved(saved)

    @cached_property
    def predictors(self) -> dict[str, "Predictor"]:
        from seqtab.predict.predictor import predictors_in  # late: it loads LightGBM

        with reporting_damage(self.saved.folder / BLENDS):
            return predictors_in(self.saved.files)


class IngestedEvents(NamedTuple):
    """The events as typed rows, on which the conditions of questions are evaluated."""

    source: Source
    shards: Callable[[], Iterable[pl.DataFrame]]
    user_ids: Callable[[], pl.DataFrame]  # as text, in the order of the arrays' users


@dataclass
class AppliedModel:
    loaded: LoadedModel
    arrays: Arrays
    events: IngestedEvents
    ids: pa.Array  # of each row
    absent: dict[str, list[str]]  # the features that each table lacks
    notes: list[str]  # warnings from reading the tables
    folder: Path | None  # where the arrays are, unless they are in memory
    without: Callable[[str], tuple[Arrays, Path | None]]  # leaves out the events of a condition
    tables: Tables | None = None  # the ingested tables, unless they are in memory

    @cached_property
    def keys(self) -> dict[str, pa.Array]:
        """The first columns of every output: the id and, for chosen rows, the moment."""
        keys = with_id_columns({self.events.source.columns[0].name: self.ids})
        if self.arrays.chosen:
            keys[MOMENT] = pa.array(self.arrays.chosen.moments, pa.timestamp("us", "UTC"))
        return keys

    @cached_property
    def vectors(self) -> np.ndarray:
        """The embeddings, [rows, width]. They are kept on disk if the arrays are."""
        loaded, ranks = self.loaded, Ranks.alone()
        recipe = loaded.saved.description.recipe
        embed = loaded.model.embedder(loaded.network, self.arrays, recipe, ranks)
        if not self.folder:
            return np.concatenate(list(embed_in_batches(embed, range(len(embed)))))
        export_share(embed, ranks, self.folder)
        return np.load(part_path(self.folder, 0), mmap_mode="r")

    def drift(self, brief: bool = False) -> list[Drift]:
        described = self.loaded.saved.description
        found = drift_of(self.arrays, self.absent, described, brief)
        return [each for each in found if described.recipe.static or each.table == "events"]

    @property
    def warnings(self) -> list[str]:
        found = self.notes + [each.warning for each in self.drift(brief=True) if each.warning]
        window, few = self.events.source.window, self.arrays.users < _USERS_THAT_DATE_A_LOG
        if window and window.ends_with_log and few and not self.arrays.chosen:
            found.append(
                "Without `as_of`, the moment is that of the last event. With so few users that may "
                "be long ago, which makes them look more active than they are. Give `as_of`."
            )
        dated = self.arrays.clock.as_of is not None and not self.arrays.chosen
        if dated and not few and len(self.arrays.times) and self._answers_questions:
            silence = self.arrays.clock.end - int(self.arrays.times.max())
            if silence > _LONGEST_PAUSE:
                found.append(
                    f"The log ends {silence // DAY:,} days before `as_of`, so every user looks "
                    "inactive, and the predictions are far off. Give the complete log."
                )
        return found

    @property
    def _answers_questions(self) -> bool:
        described = self.loaded.saved.description
        labels = {name.partition("=")[0] for name in described.probes}
        return not labels.issuperset(described.predicted)

    def embeddings(self) -> pl.DataFrame:
        return self.frame({"embedding": np.array(self.vectors)})

    def score_columns(self) -> dict[str, Any]:
        # Imported late, so that `embed` does not wait for SciPy and scikit-learn.
        from scipy.special import expit

        saved, columns = self.loaded.saved, {}
        described, probes = saved.description, saved.tensors(PROBES)
        for i, (name, kind) in enumerate(zip(described.probes, described.probe_kinds, strict=True)):
            values = self.vectors @ probes["weights"][i] + probes["bias"][i]
            columns[f"probe_{name}"] = values if kind == "numeric" else expit(values)
        if described.bots:
            rule, vectors = self.bot_rule()
            columns |= rule.columns(np.arange(self.arrays.users), vectors)
        if described.segments:
            columns |= segment_columns(described.segments, saved.tensors(SEGMENTS), self.vectors)
        return columns | self._predictions() if described.predicted else columns

    def bot_rule(self) -> tuple["AppliedRule", np.ndarray]:
        """Return the model's bot rule on the events that it reads, and their embeddings."""
        from seqtab.bots.scoring import AppliedRule

        saved, seen = self.loaded.saved, self
        rule = saved.description.bots
        assert rule
        if rule.hidden:
            arrays, folder = self.without(rule.hidden)
            seen = replace(self, arrays=arrays, folder=folder)
        return AppliedRule(
            rule, saved.tensors(CLUSTERS), seen.arrays, saved.vocabularies
        ), seen.vectors

    def frame(self, columns: dict[str, Any]) -> pl.DataFrame:
        every = self.keys | columns
        return pl.DataFrame([pl.Series(name, values) for name, values in every.items()])

    def _predictions(self) -> dict[str, pa.Array]:
        from seqtab.predict.apply import applied, predict_rows
        from seqtab.predict.context import EncodedLog
        from seqtab.predict.questions.matches import MatchingEvents, selections_of

        loaded, (source, shards, user_ids) = self.loaded, self.events
        inputs = {name: predictor.inputs for name, predictor in loaded.predictors.items()}
        questions = {name: each.asked.question for name, each in inputs.items() if each.asked}
        selections = {
            selection: MatchingEvents.joined(
                [MatchingEvents.find(shard, source, selection, key) for shard in shards()]
            ).of_users(user_ids())
            for selection, key in (selections_of(questions).items() if questions else ())
        }
        summariser = loaded.model.summariser(loaded.network, loaded.saved.description.recipe)
        log = EncodedLog(self.arrays, loaded.saved.vocabularies, summariser, selections)
        vectors = (
            self.vectors if any(each.reads == "embedding" for each in inputs.values()) else None
        )
        rows = np.arange(self.arrays.users)
        results = predict_rows(applied(loaded.predictors, log), log, rows, vectors).values()
        return {name: column for result in results for name, column in result.columns.items()}
