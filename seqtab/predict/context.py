"""What the stages that fit and apply predictors need of a trained model and its arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors.torch import load_file

from seqtab.ads.contract import Summariser
from seqtab.ads.features.histories import chunks_of
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.ids import user_ids
from seqtab.data.model_folder import VOCABULARIES, WEIGHTS
from seqtab.data.ragged import Ints
from seqtab.predict.features import DescribedRows
from seqtab.predict.questions.cut_offs import QuestionEvents
from seqtab.predict.questions.matches import MatchingEvents
from seqtab.predict.questions.plan import selections_in
from seqtab.predict.reader import FeatureReader
from seqtab.registry import model_named
from seqtab.schemas.blends import PredictorInputs
from seqtab.schemas.features import Vocabularies
from seqtab.schemas.project.questions import Selection
from seqtab.schemas.recipes import Recipe
from seqtab.schemas.results.questions import PLAN, QuestionPlan


@dataclass(frozen=True)
class EncodedLog:
    """The arrays of a log, with the events that each question is about."""

    arrays: Arrays
    vocabularies: Vocabularies
    summariser: Summariser | None
    selections: Mapping[Selection, MatchingEvents]

    @classmethod
    def open(cls, folder: Path, trained: Path, plan: Path | None = None) -> Self:
        """Open the folders of the encode, pretrain and questions stages."""
        arrays, recipe = Arrays.open(folder), Recipe.read(trained / "recipe.json")
        model, selections = model_named(recipe.name), {}
        network = model.load(arrays.layout, recipe, load_file(trained / WEIGHTS))
        if plan:
            planned = QuestionPlan.read(plan / PLAN).questions
            questions = {name: each.question for name, each in planned.items()}
            selections = selections_in(plan, questions, user_ids(folder))
        vocabularies = Vocabularies.read(folder / VOCABULARIES)
        return cls(arrays, vocabularies, model.summariser(network, recipe), selections)

    def reader(self, inputs: PredictorInputs) -> FeatureReader:
        about, lookback = None, self.arrays.clock.lookback
        if inputs.asked:
            about = QuestionEvents(inputs.asked.question, self.selections, lookback)
        return FeatureReader(inputs, self.arrays, self.vocabularies, about)

    def described(self, rows: Rows) -> DescribedRows:
        return DescribedRows(self.arrays, rows, self.summariser)

    def in_chunks(self, rows: Rows) -> Iterator[tuple[Ints, DescribedRows]]:
        """Yield the indices of as many rows as fit in memory together, and their description."""
        for some in chunks_of(self.arrays, rows):
            yield some, self.described(rows.take(some))
