"""Derives labels from what users did after `as_of`. Only the probe reads these labels."""

from collections.abc import Iterator
from datetime import timedelta

import duckdb

from seqtab.data import sql
from seqtab.data.prepare.period import Calendar, shown_time
from seqtab.data.read.values import FORMS
from seqtab.data.tables import aliases
from seqtab.errors import bad_input
from seqtab.schemas.features import DAY
from seqtab.schemas.tables import Column, Source

_WEEK = 7 * DAY
# A week looks incomplete if it has under a tenth of the usual events, and 100 or more are usual.
_THIN_SHARE, _FEWEST_EVENTS = 0.1, 100


def define_outcomes(db: sql.Database, source: Source, as_of: int, batch_size: int) -> list[str]:
    """Create the view `kept`, with the labels of everyone who has an event before `as_of`.

    Users who first appear later get no label, because their empty history would give it away.
    Return warnings about horizons that the log barely covers.
    """
    warnings = list(_check_horizons(Calendar.query(db, "source"), source, as_of))
    flags = aliases(source.outcomes)
    db.execute(f"CREATE TABLE found (id VARCHAR, {', '.join(f'{f} DOUBLE' for f in flags)})")
    for start in range(0, sql.one_row(db, "SELECT max(rowid) FROM source")[0] + 1, batch_size):
        batch = f"rowid >= {start} AND rowid < {start + batch_size} AND time >= {as_of}"
        rows = db.sql(f"SELECT * EXCLUDE fault FROM source WHERE {batch}").to_arrow_table()
        if len(rows):
            db.from_arrow(_evaluate(rows, source, as_of)).insert_into("found")
    maxima = ", ".join(f"coalesce(max({flag}), 0) AS {flag}" for flag in flags)
    db.execute(f"""CREATE VIEW kept AS SELECT id, {maxima}
        FROM (SELECT DISTINCT id FROM source WHERE time < {as_of}) LEFT JOIN found USING (id)
        GROUP BY id""")
    return warnings


def _check_horizons(calendar: Calendar, source: Source, as_of: int) -> Iterator[str]:
    """Refuse a horizon that the log does not reach, because everyone would look inactive in it."""
    period = calendar.period(trusted=as_of)
    ending = f"the events end at {shown_time(period.last)} UTC"
    if (latest := int(calendar.lasts[-1])) > period.last:
        ending += f" (apart from stray ones, up to {shown_time(latest)})"
    only_dates = bool((calendar.firsts == calendar.lasts).all())
    usual = calendar.events_between(as_of - _WEEK, as_of)
    for name, outcome in source.outcomes.items():
        length = _microseconds(outcome.within)
        end, cure = as_of + length, "Move `as_of` back, or shorten `within`"
        early = f"{ending}, before the horizon of the label {name!r} does"
        # A day of slack, as a log of dates ends at the start of its last day.
        if period.last < as_of or period.last + DAY < end:
            raise bad_input(source.location, early, cure, column=source.columns[1].name)
        final = calendar.events_between(end - _WEEK, end)
        if not only_dates and end - period.last > length / 10:
            yield f"Some labels may be 0 only because {early}. {cure}."
        elif usual >= _FEWEST_EVENTS and final < _THIN_SHARE * usual:
            yield (
                f"The last week of the horizon of the label {name!r} has {final:,} events, and the "
                f"week before `as_of` has {usual:,}. If the log is incomplete there, some labels "
                f"are wrongly 0. {cure}."
            )


def check_outcomes(source: Source) -> None:
    """Raise an error if a label's `where` is not valid, by evaluating it on no rows."""
    columns = (f"NULL::{FORMS[c.form].type} AS {c.alias}" for c in source.columns)
    with sql.database() as db:
        empty = db.sql(f"SELECT {', '.join(columns)} LIMIT 0").to_arrow_table()
    _evaluate(empty, source, 0)


def _evaluate(rows: object, source: Source, as_of: int) -> object:
    """Return an Arrow table with a 0 or 1 for each user of `rows` and each label."""
    user = duckdb.SQLExpression(sql.name(source.columns[0].name)).alias("id")
    timezone = source.window.timezone if source.window else "UTC"
    # The user's SQL runs in a database of its own, where it sees its own names and reads no file.
    with sql.database(timezone=timezone) as db:
        db.register("later", rows)
        sql.seal(db)
        named = [f"{_as_users_see(column)} AS {sql.name(column.name)}" for column in source.columns]
        db.execute("CREATE TABLE result AS SELECT DISTINCT id FROM later")
        for i, (name, outcome) in enumerate(source.outcomes.items()):
            end = as_of + _microseconds(outcome.within)
            events = db.sql(f"SELECT {', '.join(named)} FROM later WHERE time < {end}")
            try:
                events.filter(duckdb.SQLExpression(outcome.where)).select(user).to_table(f"t{i}")
            except duckdb.Error as error:
                cure = f"Write an SQL condition on {', '.join(c.name for c in source.columns)}"
                raise bad_input(f"labels.derived.{name}.where", sql.reason(error), cure) from None
        flags = (f"(id IN (FROM t{i}))::DOUBLE AS f{i}" for i in range(len(source.outcomes)))
        return db.sql(f"SELECT id, {', '.join(flags)} FROM result").to_arrow_table()


def _as_users_see(column: Column) -> str:
    is_time = column.form in ("time", "datetime")
    return f"make_timestamp({column.alias}) AT TIME ZONE 'UTC'" if is_time else column.alias


def _microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)
