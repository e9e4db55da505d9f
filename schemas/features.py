"""The feature schema, and what encoding learned about each column."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from seqtab.schemas.base import Schema

Kind = Literal["categorical", "numeric", "text", "datetime", "vector"]
MOST_FEATURES = 1000
# By column name. The order breaks ties between simultaneous events.
Features = Annotated[dict[str, Kind], Field(max_length=MOST_FEATURES)]

# These codes are reserved in every vocabulary, for categories, words and texts alike.
MISSING, UNKNOWN, MASKED = 0, 1, 2
RESERVED = 3

SECOND = 1_000_000  # times are in microseconds
DAY = 86_400 * SECOND

GAP = "time since previous event"
TABLE = "event table"  # the feature that says from which of several tables an event came
IN_ANY_TABLE = " in any table"  # ends the name of a feature that several tables fill
MAIN = "events"  # the name of the first event table
_NARROWEST_FIELD = 4


class Symbolic(Schema):
    """A categorical or text column."""

    name: str
    kind: Literal["categorical", "text"]
    size: int  # of the vocabulary, with the reserved codes and the buckets
    unknown_share: float  # of the training values (words, for text) that were too rare to keep
    missing_share: float = 0
    buckets: int = 0  # the last codes, which values beyond a full vocabulary share by their hash
    tables: tuple[str, ...] = ()  # the vocabulary, if this is the column `TABLE`
    table_shares: tuple[float, ...] = ()  # each one's share of the training events

    def is_unknown(self, codes: Any) -> Any:
        return (codes == UNKNOWN) | (codes >= self.size - self.buckets)


class Numeric(Schema):
    """A numeric column, which is encoded as (sign(x) ln(1 + |x|) - mean) / scale."""

    name: str
    mean: float
    scale: float
    missing_share: float = 0
    of_vector: bool = False  # whether it is a principal component of a vector feature

    @property
    def is_flag(self) -> bool:
        """Whether its training values were all 0 or 1, which its mean and spread give away."""
        share = self.mean / math.log(2)
        return 0 < share < 1 and abs(self.scale - math.log(2) * math.sqrt(share - share**2)) < 1e-5


class TableLayout(Schema):
    """The columns of a table's arrays, in order."""

    symbolic: tuple[Symbolic, ...] = ()
    numeric: tuple[Numeric, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.symbolic] + [column.name for column in self.numeric]

    @property
    def fields(self) -> int:
        return len(self.names)

    @property
    def table_shares(self) -> dict[str, float]:
        """Each event table's share of the training events, if the log was merged from several."""
        column = next((each for each in self.symbolic if each.tables), None)
        return dict(zip(column.tables, column.table_shares, strict=True)) if column else {}

    def table_of(self, column: "Symbolic | Numeric") -> tuple[str, float] | None:
        """Return the one table that fills a column of a merged log, and the share missing there."""
        shares, name = self.table_shares, column.name
        if name in (TABLE, GAP) or name.endswith(IN_ANY_TABLE):
            return None
        table = prefix if (prefix := name.partition(".")[0]) in shares and prefix != name else MAIN
        if table not in shares:
            return None
        return table, max(0.0, round(1 - (1 - column.missing_share) / shares[table], 6))

    def field_widths(self, width: int) -> list[int] | None:
        """Share out `width` among the symbolic fields, or return None if there is no good way.

        That is so if there are none, or if they would be too narrow. Each numeric field first takes
        two places: its value, and whether it is missing or masked.
        """
        count, room = len(self.symbolic), width - 2 * len(self.numeric)
        if count == 0 or room < _NARROWEST_FIELD * count:
            return None
        return [(room + index) // count for index in range(count)]


class Layout(Schema):
    events: TableLayout  # its last numeric is the derived gap, in seconds
    static: TableLayout


class Clock(Schema):
    """The period of a log, in microseconds since 1970 (UTC). Stray events may lie outside it."""

    as_of: int | None
    until: int | None = None  # the moment of the final rows, if their ages count from no `as_of`
    lookback: int | None = None
    start: int  # the first event
    end: int  # nothing is known from here on: `as_of`, or just after the last event

    def oldest(self, moments: Any) -> Any:
        """Return the earliest time that `lookback` lets a row read, for any kind of array."""
        assert self.lookback
        # Without `as_of`, a moment lies just after an event, from which `lookback` counts.
        return moments - self.lookback - int(self.as_of is None)


class Vocabularies(Schema):
    """One list for each symbolic column. A value's code is its index plus RESERVED."""

    events: list[list[str]]
    static: list[list[str]]
