"""Figures with their uncertainty."""

from seqtab.schemas.base import Schema


class Estimate(Schema):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def shown(self, form: str = ".3f") -> str:
        form = form if max(-self.low, self.high) < 1000 else ".3g"
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


class Measured(Schema):
    """A figure, and the same figure under each resampling of the users.

    All models are resampled alike, so the interval of a ratio between two of them is paired.
    """

    value: float
    draws: list[float]
