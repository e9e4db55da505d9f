"""Evaluates a user's SQL condition on events, for questions, derived labels and known humans."""

from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.ids import id_part
from seqtab.data.prepare.merging import as_users_see
from seqtab.data.ragged import Ints
from seqtab.data.read.values import FORMS
from seqtab.errors import bad_input
from seqtab.schemas.features import MAIN
from seqtab.schemas.project.events import section_of
from seqtab.schemas.tables import Column, Source

_ROW = "seqtab row"
_FEW_ROWS = 5000


def columns_in(source: Source, table: str | None) -> list[Column]:
    """Return the columns of a log. Those of one of its tables get the names they have there."""
    own = next((each for each in source.tables if each.name == table), None)
    if own is None:
        return source.columns
    # A feature may fill two columns of the log, of which the first is the table's own.
    merged = {name: feature for feature, name in reversed(own.features.items())}
    alias_of = {column.name: column.alias for column in source.columns[2:]}
    return own.columns[:2] + [c._replace(alias=alias_of[merged[c.name]]) for c in own.columns[2:]]


def matching_rows(
    events: pa.Table, source: Source, where: str, key: str, table: str | None = None
) -> Ints:
    """Return the indices of the ingested events that meet `where`. `key` names it in errors.

    With `table`, only that table's events match, and `where` uses its names.
    """
    columns, several = columns_in(source, table), len(source.tables) > 1
    named = [f"{as_users_see(column)} AS {sql.name(column.name)}" for column in columns]
    if source.more_ids:
        named[:1] = [f"{id_part(i)} AS {sql.name(n)}" for i, n in enumerate(source.id_names)]
        columns = [columns[0], *source.more_ids, *columns[1:]]
    scope = f"{source.columns[2].alias} = {sql.text(table)}" if table and several else "true"
    # The user's SQL runs in a database of its own, where it sees its own names and reads no file.
    few, zone = len(events) <= _FEW_ROWS, source.timezone
    with sql.sealed_connection(zone) if few else sql.database(timezone=zone) as db:
        db.register("ingested", events.append_column(_ROW, pa.array(np.arange(len(events)))))
        if not few:
            sql.seal(db)
        rows = db.sql(f"SELECT {', '.join(named)}, {sql.name(_ROW)} FROM ingested WHERE {scope}")
        try:
            found = rows.filter(duckdb.SQLExpression(where)).project(sql.name(_ROW))
            return np.sort(found.fetchnumpy()[_ROW]).astype(np.int64)
        except duckdb.Error as error:
            cure = (
                f"Write an SQL condition on {', '.join(map(_listed, columns))}. Put text in "
                "single quotes. A numeric column holds yes and true as 1. To use another column of "
                f"the events, add it to `{section_of(table or MAIN)}.features`. Columns of "
                "`users` cannot be used"
            )
            raise bad_input(key, sql.reason(error), cure) from None


def batches_of(db: sql.Database, period: str, size: int) -> Iterator[pa.Table]:
    """Yield the loaded events that meet the SQL `period`, at most `size` at a time."""
    for start in range(0, sql.one_row(db, "SELECT max(rowid) FROM source")[0] + 1, size):
        batch = f"rowid >= {start} AND rowid < {start + size} AND {period}"
        if len(
            rows := db.sql(f"SELECT * EXCLUDE fault FROM source WHERE {batch}").to_arrow_table()
        ):
            yield rows


def check_condition(source: Source, where: str, key: str, table: str | None = None) -> None:
    """Raise an error if a condition is not valid, by evaluating it on no rows."""
    columns = (f"NULL::{FORMS[c.form].type} AS {c.alias}" for c in source.columns)
    with sql.database() as db:
        empty = db.sql(f"SELECT {', '.join(columns)} LIMIT 0").to_arrow_table()
    matching_rows(empty, source, where, key, table)


def _listed(column: Column) -> str:
    """Return a column's name as a condition has to spell it."""
    return column.name if column.name.isidentifier() else sql.name(column.name)
