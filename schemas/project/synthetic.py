"""The settings of the synthetic sequences in section 3.1 of the BERTIS thesis."""

from typing import Annotated, Self

from pydantic import Field, StrictInt, model_validator

from seqtab.schemas.base import Schema

_Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]


class Synthetic(Schema):
    """Which sequences to generate. Each is constant, periodic, or moves in equal steps."""

    count: StrictInt = Field(default=10_000, ge=1, description="The number of sequences")
    length: StrictInt = Field(default=50, ge=2, description="The number of terms in each")
    min_value: StrictInt = Field(default=0, description="The smallest term allowed")
    max_value: StrictInt = Field(default=1000, description="The largest term allowed")
    constant_fraction: _Fraction = Field(
        default=0.1, description="The share of sequences that are constant"
    )
    periodic_fraction: _Fraction = Field(
        default=0.05, description="The share of sequences that are periodic"
    )
    descending_fraction: _Fraction = Field(
        default=0.5,
        description="The share of the remaining sequences that descend. The others ascend",
    )
    min_period: StrictInt = Field(default=2, ge=2, description="The shortest period")
    max_period: StrictInt = Field(default=10, ge=2, description="The longest period")
    seed: StrictInt = Field(default=0, ge=0, description="The seed of the generator")

    @model_validator(mode="after")
    def _can_be_generated(self) -> Self:
        regular = self.constant_fraction + self.periodic_fraction
        span = self.max_value - self.min_value
        if regular > 1 + 1e-9:
            raise ValueError("constant_fraction and periodic_fraction must add up to 1 or less")
        if span < 0 or (span == 0 and self.constant_fraction < 1):
            raise ValueError("max_value must be above min_value")
        if self.min_period > self.max_period:
            raise ValueError("min_period must not be above max_period")
        if self.periodic_fraction and self.max_period >= self.length:
            raise ValueError("max_period must be below length, or no term would repeat")
        if regular < 1 - 1e-9 and span < self.length - 1:
            raise ValueError(
                f"{self.length} ascending or descending terms do not fit between min_value and"
                " max_value: widen that range, or lower length"
            )
        return self
