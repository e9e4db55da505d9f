"""Labels from the log itself: what users did after `as_of`. Only the probe reads them."""

from collections.abc import Mapping
from datetime import timedelta

import duckdb

from seqtab.data import sql
from seqtab.data.tables import aliases
from seqtab.data.values import FORMS
from seqtab.errors import bad_input
from seqtab.schemas.sources import Outcome
from seqtab.schemas.tables import Column, Source

_DAY = 86_400_000_000


def define_outcomes(db: sql.Database, source: Source, as_of: int, at_once: int) -> None:
    """Create the view `kept`, with a row for each user who has an event after `as_of`."""
    (last,) = sql.one_row(db, "SELECT max(time) FROM source")
    for name, outcome in source.outcomes.items():
        # A day of slack, as a log of dates ends at the start of its last day.
        if last < as_of or last + _DAY < as_of + _microseconds(outcome.within):
            (end,) = sql.one_row(db, f"SELECT make_timestamp({last})")
            problem = f"the events end at {end} UTC, before the horizon of the label {name!r} does"
            cure = "Move `as_of` back, or shorten `within`"
            raise bad_input(source.location, problem, cure, column=source.columns[1].name)
    flags = aliases(source.outcomes)
    db.execute(f"CREATE TABLE found (id VARCHAR, {', '.join(f'{f} DOUBLE' for f in flags)})")
    for start in range(0, sql.one_row(db, "SELECT max(rowid) FROM source")[0] + 1, at_once):
        some = f"rowid >= {start} AND rowid < {start + at_once} AND time >= {as_of}"
        rows = db.sql(f"SELECT * EXCLUDE fault FROM source WHERE {some}").to_arrow_table()
        if len(rows):
            db.from_arrow(_evaluate(rows, source, source.outcomes, as_of)).insert_into("found")
    any_ = ", ".join(f"max({flag}) AS {flag}" for flag in flags)
    db.execute(f"CREATE VIEW kept AS SELECT id, {any_} FROM found GROUP BY id")


def check_outcomes(source: Source) -> None:
    """The mistakes that show without any rows."""
    columns = (f"NULL::{FORMS[c.form].type} AS {c.alias}" for c in source.columns)
    with sql.database() as db:
        empty = db.sql(f"SELECT {', '.join(columns)} LIMIT 0").to_arrow_table()
    _evaluate(empty, source, source.outcomes, 0)


def _evaluate(rows: object, source: Source, outcomes: Mapping[str, Outcome], as_of: int) -> object:
    # In a database of its own, so that the user's SQL sees its own names and reads no file.
    user = source.columns[0]
    timezone = source.window.timezone if source.window else "UTC"
    with sql.database(timezone=timezone) as db:
        db.register("later", rows)
        sql.seal(db)
        named = [f"{_shown(column)} AS {sql.name(column.name)}" for column in source.columns]
        db.execute("CREATE TABLE result AS SELECT DISTINCT id FROM later")
        for index, (name, outcome) in enumerate(outcomes.items()):
            end = as_of + _microseconds(outcome.within)
            events = db.sql(f"SELECT {', '.join(named)} FROM later WHERE time < {end}")
            try:
                chosen = events.filter(duckdb.SQLExpression(outcome.where))
                chosen.select(duckdb.SQLExpression(sql.name(user.name)).alias("id")).to_table(
                    f"t{index}"
                )
            except duckdb.Error as error:
                cure = f"Write an SQL condition on {', '.join(c.name for c in source.columns)}"
                raise bad_input(f"labels.derived.{name}.where", sql.reason(error), cure) from None
        flags = (f"(id IN (FROM t{index}))::DOUBLE AS f{index}" for index in range(len(outcomes)))
        return db.sql(f"SELECT id, {', '.join(flags)} FROM result").to_arrow_table()


def _shown(column: Column) -> str:
    moment = column.form in ("time", "datetime")
    return f"make_timestamp({column.alias}) AT TIME ZONE 'UTC'" if moment else column.alias


def _microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)
