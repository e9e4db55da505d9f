"""Works out how each column writes its times, and has them rewritten to ISO 8601."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from seqtab.data import sql
from seqtab.data.read.numbers import unless_null
from seqtab.data.read.staging import Staged
from seqtab.data.read.times import counts
from seqtab.data.read.times.clocks import day_digits, unpacked
from seqtab.data.read.times.iso import is_iso, is_typed
from seqtab.data.read.times.spelled import rewrite_spelled, spelled_column
from seqtab.errors import excerpt
from seqtab.schemas.project.reading import Epoch, Order
from seqtab.schemas.tables import Source

_SAMPLE_SIZE = 200
_ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+1[1-9]")  # as Excel saves a long number


class _Numbering(NamedTuple):
    """What a column's numbers stand for. Nothing is set if most of its values are no numbers."""

    unit: Epoch | None = None  # of counts since 1970
    inferred: bool = False  # whether their size shows the unit
    digits: int | None = None  # how many of them give the day, in packed times such as 202403011430


def rewrite_times(
    db: sql.Database, files: Sequence[Staged], source: Source
) -> tuple[Order | None, list[str]]:
    """Rewrite all times to ISO 8601. Return the order of day and month, and any warnings."""
    spelled = []
    others: dict[str, Counter[Epoch]] = defaultdict(Counter)  # counts in another unit, by column
    for staged in files:
        for i in _odd_columns(db, staged, source):
            text, name = _text(i, source), source.columns[i].name
            unit, inferred, digits = _numbering(db, staged, i, source)
            if unit:
                counts.rewrite_counts(db, staged, i, text, unit, inferred)
                if inferred:
                    others[name].update(counts.rewrite_other_counts(db, staged, i, text))
                counts.refuse_other_unit(db, staged, text, name, unit)
            else:
                text = unpacked(counts.in_full(text), digits) if digits else text
                spelled.append(spelled_column(db, staged, i, text))
    order, notes = rewrite_spelled(db, spelled, source)
    return order, notes + [_mixed_warning(source, *each) for each in others.items() if each[1]]


def _text(i: int, source: Source) -> str:
    return unless_null(f"raw{i}::VARCHAR", source.reading.nulls)


def _odd_columns(db: sql.Database, staged: Staged, source: Source) -> list[int]:
    """Return the columns of times that are not all in ISO 8601, after making them text."""
    found = []
    for i, column in enumerate(source.columns):
        if column.form not in ("time", "datetime") or is_typed(staged.types[i]):
            continue
        odd = f"SELECT 1 FROM {staged.name} WHERE NOT {is_iso(_text(i, source))} LIMIT 1"
        if db.execute(odd).fetchall():
            staged.materialise(db)
            db.execute(f"ALTER TABLE {staged.name} ALTER raw{i} TYPE VARCHAR")
            staged.types[i] = "VARCHAR"
            found.append(i)
    return found


def _numbering(db: sql.Database, staged: Staged, i: int, source: Source) -> _Numbering:
    """Tell what the numbers in a column of times stand for. Raise an error if nothing tells."""
    text, name = _text(i, source), source.columns[i].name
    query = f"""SELECT count(n), count(text), quantile_disc(n, 0.5)
        FROM (SELECT {text} AS text, {counts.count_in(text)}::DOUBLE AS n FROM {staged.name})"""
    numbers, values, middle = sql.one_row(db, query)
    stated, usual = source.reading.epoch, source.usual.epoch
    if 2 * numbers <= values:
        return _Numbering()
    query = f"""SELECT DISTINCT {text}, {counts.in_full(text)} FROM {staged.name}
        WHERE hash(rowid) % {1 + numbers // _SAMPLE_SIZE} = 0 AND {counts.is_count(text)}"""
    written = dict(db.execute(query).fetchall())
    sample = list(written.values())
    if written and all(map(_ROUNDED.fullmatch, written)):
        problem = f"a spreadsheet has rounded the times to six digits, as in {min(written)}"
        cure = "Export them again, in full"
        raise staged.error(db, counts.is_count(text), name, problem, cure)
    if stated not in (None, "packed"):
        return _Numbering(stated)
    digits, unit = day_digits(sample), counts.unit_of(middle)
    if digits == 8 or (digits and (not unit or "packed" in (stated, usual))):
        return _Numbering(digits=digits)
    # A bad date among few others must not make all of them counts.
    if not unit and any(day_digits([value]) == 8 for value in sample):
        return _Numbering(digits=8)
    problem = f"times are numbers such as {middle:.15g}, whose unit cannot be told"
    cure = f"Set `{source.section}.epoch` to s, ms, us, ns, days (all since 1970) or excel"
    # A few counts, or those of one minute, may all look like packed times by chance.
    varied = len(sample) > 60 or len({value[:6] for value in sample}) >= 5
    if unit and digits and varied and usual != unit:
        problem = (
            f"times such as {excerpt(min(sample))} may be {counts.UNITS[unit]} since 1970, but all "
            "of them also read as a date and a time of day that are packed together"
        )
        cure = f"Set `{source.section}.epoch` to packed or {unit}"
    elif unit or usual not in (None, "packed"):
        return _Numbering(unit or usual, inferred=bool(unit))
    raise staged.error(db, counts.is_count(text), name, problem, cure)


def _mixed_warning(source: Source, name: str, rows: Counter[Epoch]) -> str:
    found = " and ".join(f"{n:,} as {counts.UNITS[unit]}" for unit, n in rows.items())
    return (
        f"{name!r} of `{source.section}` has times in more than one unit. Those that differ "
        f"from most are read in the unit that puts them near the others: {found} since 1970."
    )
