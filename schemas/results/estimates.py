"""The two forms in which a measured figure is kept with its uncertainty."""

from seqtab.schemas.base import Schema


class Estimate(Schema):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def shown(self, form: str = ".3f") -> str:
        """Format the estimate as `value [low, high]`."""
        form = form if max(-self.low, self.high) < 1000 else ".3g"
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


class Measured(Schema):
    """A figure, and its value in each bootstrap draw of the users.

    All models share the draws, so the interval of a ratio or difference between two is paired.
    """

    value: float
    draws: list[float]
