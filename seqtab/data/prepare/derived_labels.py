"""Derives labels from what users did after `as_of`. Pretraining never reads them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.prepare.conditions import batches_of, check_condition, matching_rows
from seqtab.data.prepare.period import Calendar, shown_time
from seqtab.data.tables import aliases
from seqtab.errors import bad_input
from seqtab.schemas.features import DAY
from seqtab.schemas.project.sources import microseconds
from seqtab.schemas.tables import Source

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
    for rows in batches_of(db, f"time >= {as_of}", batch_size):
        db.from_arrow(_evaluate(rows, source, as_of)).distinct().insert_into("found")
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
        length = microseconds(outcome.within)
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
    """Raise an error if a label's `where` is not valid."""
    for name, outcome in source.outcomes.items():
        check_condition(source, outcome.where, _key(name))


def _evaluate(events: pa.Table, source: Source, as_of: int) -> pa.Table:
    """Return the `id` of each event, and for each label a 1 if the event fulfils it."""
    columns = {"id": events["id"]}
    for alias, (name, outcome) in zip(
        aliases(source.outcomes), source.outcomes.items(), strict=True
    ):
        met = np.zeros(len(events))
        met[matching_rows(events, source, outcome.where, _key(name))] = 1
        columns[alias] = met * (events["time"].to_numpy() < as_of + microseconds(outcome.within))
    return pa.table(columns)


def _key(name: str) -> str:
    return f"labels.derived.{name}.where"
