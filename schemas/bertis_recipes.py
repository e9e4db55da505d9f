"""The recipes of the two models of integer sequences: every number that training depends on."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt, TypeAdapter

from seqtab.schemas.base import Schema
from seqtab.schemas.training import EncoderShape, Optimisation

Share = Annotated[float, Field(ge=0, le=1)]


class BertisRecipe(Schema):
    name: Literal["bertis"] = "bertis"
    encoder: EncoderShape
    optimisation: Optimisation  # a batch counts sequences
    context: int = Field(80, ge=2)  # the most terms that are read at once
    window: int = Field(25, ge=2)  # terms read from both sides, and the length of a pair's parts
    opening_share: Share = 0.8  # of those windows, the ones that start where the sequence does
    pair_share: Share = 0.5  # of the sequences, the ones that also give a true and a false pair
    matched_share: Share = 0.4  # of the false pairs, the ones matched in magnitude
    pair_weight: float = Field(1.0, ge=0)
    statistics: bool = False  # whether the embedding ends in plain statistics; not in format 1

    @property
    def part(self) -> int:
        """The largest number of terms in either part of a pair."""
        return min(self.window, self.context // 2)


class ThesisFeatures(Schema):
    """The inputs that stand beside each term's value. With all four, a term is 22 numbers."""

    order: StrictBool = Field(default=True, description="Whether to read each term's position")
    log: StrictBool = Field(
        default=True, description="Whether to read each term's signed logarithm"
    )
    normalised: StrictBool = Field(
        default=True, description="Whether to read each term standardised within its window"
    )
    digits: StrictBool = Field(
        default=True, description="Whether to read each term's last 18 digits"
    )


class ThesisSettings(Schema):
    """The project file's section `thesis`, which only the model `bertis-thesis` reads."""

    window: StrictInt = Field(
        default=25,
        ge=1,
        le=512,
        description="Sequences are cut into windows of this many terms",
    )
    validation_fraction: float = Field(
        default=0.1,
        ge=0,
        lt=1,
        description="The share of training sequences held out for the validation loss",
    )
    features: ThesisFeatures = ThesisFeatures()
    mask_rate: float = Field(
        default=0.15, gt=0, le=1, description="The share of terms that training predicts"
    )
    mask_integer: StrictInt = Field(
        default=-1,
        ge=-(2**53),
        le=2**53,
        description="The number that replaces every input of a masked term",
    )
    turn: StrictInt = Field(
        default=1,
        ge=1,
        description="The number of steps on each task, masked terms or pairs, in turn",
    )
    log_inputs: StrictBool = Field(
        default=False, description="Whether to read terms as signed logarithms, unlike the thesis"
    )
    log_targets: StrictBool = Field(
        default=False, description="Whether to predict signed logarithms, unlike the thesis"
    )


class ThesisRecipe(ThesisSettings):
    name: Literal["bertis-thesis"] = "bertis-thesis"
    encoder: EncoderShape
    optimisation: Optimisation  # a batch counts pairs of windows


SequenceRecipe = BertisRecipe | ThesisRecipe

_EITHER: TypeAdapter[SequenceRecipe] = TypeAdapter(
    Annotated[SequenceRecipe, Field(discriminator="name")]
)


def read_recipe(path: Path) -> SequenceRecipe:
    return _EITHER.validate_json(path.read_bytes())


class WindowCounts(Schema):
    """Counts of the sequences and windows that the thesis's preprocessing leaves to train on."""

    out_of_range: int  # sequences dropped for a term that float64 cannot hold
    saturated: int  # sequences kept, with a term that the network reads as its largest value
    training_sequences: int
    validation_sequences: int
    training_windows: int
    training_pairs: int  # windows that have a continuation
