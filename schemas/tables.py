"""What is known about the ingested tables."""

from seqtab.schemas.base import Schema
from seqtab.schemas.features import Features, Kind


class TableInfo(Schema):
    """Stored beside an ingested table, whose columns are `id`, maybe `time`, and f0, f1, ..."""

    features: Features
    rows: int
    id_types: list[str]  # as DuckDB names them, over all files
    outside_window: int = 0  # events left out by `as_of` and `lookback`
    simulated: bool = False


class ColumnProfile(Schema):
    table: str
    name: str
    kind: Kind
    missing: float  # a share of the rows
    distinct: int
    lowest: float | None = None
    highest: float | None = None


class Profile(Schema):
    users: int
    events: int
    outside_window: int
    simulated: bool
    columns: list[ColumnProfile]
    warnings: list[str]
