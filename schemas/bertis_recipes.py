"""The two models of integer sequences, as plain numbers."""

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

    @property
    def part(self) -> int:
        """The most terms in either part of a pair."""
        return min(self.window, self.context // 2)


class ThesisFeatures(Schema):
    """What stands beside each term's value. With all four, a term is 22 numbers."""

    order: StrictBool = Field(default=True, description="A term's place in the window")
    log: StrictBool = Field(default=True, description="Its signed logarithm")
    normalised: StrictBool = Field(
        default=True, description="Its value, standardised within the window"
    )
    digits: StrictBool = Field(default=True, description="Its last 18 digits")


class ThesisSettings(Schema):
    """The project file's `thesis`."""

    window: StrictInt = Field(default=25, ge=1, le=512, description="Terms in a window")
    validation_fraction: float = Field(
        default=0.1, ge=0, lt=1, description="Of the training split, for the validation loss"
    )
    features: ThesisFeatures = ThesisFeatures()
    mask_rate: float = Field(default=0.15, gt=0, le=1, description="The share of masked terms")
    mask_integer: StrictInt = Field(
        default=-1, ge=-(2**53), le=2**53, description="What fills the mask vector"
    )
    turn: StrictInt = Field(
        default=1, ge=1, description="Steps on one task before the other's turn"
    )
    log_inputs: StrictBool = Field(
        default=False, description="Not in the thesis: read signed logarithms"
    )
    log_targets: StrictBool = Field(
        default=False, description="Not in the thesis: predict signed logarithms"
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
    """What the thesis's preprocessing made of the training split."""

    out_of_range: int  # sequences dropped for a term that float64 cannot hold
    saturated: int  # sequences kept, with a term that the network reads as its largest value
    training_sequences: int
    validation_sequences: int
    training_windows: int
    training_pairs: int  # windows that have a continuation
