"""Finds the columns by which tables refer to each other, from the values that they share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtab.project.guessing import users, words
from seqtab.project.guessing.asking import ColumnGuess, which
from seqtab.project.guessing.columns import SurveyedColumn, SurveyedTable
from seqtab.project.guessing.users import Standing, standing_of

_LEAST_SHARE = 0.05


class Overlap(NamedTuple):
    """How far two columns hold the same values."""

    share: float = 0  # of the distinct values of the column that has fewer
    telling: bool = False  # it cannot be chance
    # Numbers that count up from 1 overlap whatever they count. At least their ranges agree.
    consistent: bool = False

    @property
    def some(self) -> bool:
        return self.share >= _LEAST_SHARE


def overlap(a: SurveyedColumn, b: SurveyedColumn) -> Overlap:
    fewer, more = sorted((a, b), key=lambda column: column.values.distinct)
    if any(x.holds_numbers and np.isnan(y.values.numbers).all() for x, y in ((a, b), (b, a))):
        return Overlap()
    shared, by_chance = a.shared_with(b)
    share = shared / fewer.values.distinct
    if not (a.holds_integers and b.holds_integers):
        return Overlap(share, telling=shared > 1 and share >= _LEAST_SHARE)
    alike = np.ptp(fewer.values.numbers) >= np.ptp(more.values.numbers) / 2
    telling = share >= _LEAST_SHARE and shared >= 3 * by_chance + 4
    return Overlap(share, telling, consistent=bool(alike and share >= 0.5))


def same_users(
    table: SurveyedTable, user: SurveyedColumn, one_row_each: bool = False, sure: bool = False
) -> list[ColumnGuess]:
    """Return the columns of `table` that have the best claim to hold the ids of `user`.

    With `sure`, ranges that agree are not enough.
    """
    ids = [c for c in table.usable if c.may_identify]
    # A bare `id` that never repeats numbers its own table's rows.
    keys = [c for c in ids if c.words == ["id"] and not c.repeats]
    for column in ids:
        if column.words == user.words and column not in keys and overlap(column, user).some:
            return [ColumnGuess(column)]
    found = {c: link for c in ids if (link := overlap(c, user)).some}
    unique = [c for c in found if c.values.distinct >= 0.95 * table.rows and users.is_anybody(c)]
    if one_row_each and any(found[c].share >= 0.5 for c in unique):
        dated = table.section == "labels"  # a user may have labels at several moments
        named = users.named_users(list(found)) if dated else []
        found = {c: link for c, link in found.items() if c in (*unique, *named)}
    others = [c for c in found if c not in keys]
    telling = [c for c in found if found[c].telling]
    unnamed = [c for c in (found if one_row_each else others) if users.is_anybody(c)]
    # Whole numbers overlap too easily to outweigh a name.
    for claimants in (
        [c for c in telling if not c.holds_integers or standing_of(c) < Standing.NONE],
        [c for c in others if standing_of(c) == Standing.SUBJECT],
        [c for c in found if c in keys and one_row_each and found[c].share >= 0.5],
        [c for c in others if standing_of(c) == Standing.HANDLE],
        [c for c in telling if c in unnamed],
        [c for c in unnamed if found[c].consistent and c.repeats != one_row_each and not sure],
    ):
        if claimants:
            top = max(found[c].share * c.filled for c in claimants)
            claimants = [c for c in claimants if found[c].share * c.filled >= top / 2]
            best = min(map(standing_of, claimants))
            claimants = [c for c in claimants if standing_of(c) == best]
            return [ColumnGuess(c, _shared(c, user)) for c in claimants]
    return []


def matching_user(
    table: SurveyedTable, user: SurveyedColumn, one_row_each: bool = False
) -> ColumnGuess:
    """Return the column of `table` that holds the same users as `user`, or ask."""
    found = same_users(table, user, one_row_each)
    if len(found) == 1:
        return found[0]
    if found:
        doubt = f"several columns share values with {user.name!r} of `{user.table.section}`"
        raise which(table, "user", [guess.column for guess in found], doubt)
    # Nothing overlaps. Go by the names, and leave it to validation to show both kinds of id.
    same = [c for c in table.usable if c.words == user.words and (c.repeats or c.words != ["id"])]
    if same or users.named_users(table.usable):
        return ColumnGuess(same[0]) if same else users.guess_user(table, table.usable, skips=True)
    if one_row_each and (ids := [c for c in table.usable if c.words == ["id"]]):
        return ColumnGuess(ids[0])
    doubt = f"none shares its values with {user.name!r} of `{user.table.section}`"
    raise users.ask_for_user(table, doubt)


class Reference(NamedTuple):
    """A column of an event table, or of one of its lookups, that holds a lookup's key."""

    column: SurveyedColumn
    key: SurveyedColumn


def references(
    columns: Sequence[SurveyedColumn], keys: Sequence[SurveyedColumn], sure: bool
) -> list[Reference]:
    """Return the pairs that have the best claim to join a lookup, which has one of `keys`.

    With `sure`, ranges that agree are not enough.
    """
    pairs = [Reference(c, key) for key in keys for c in columns if c.may_identify]
    named = [pair for pair in pairs if _named_alike(*pair)]
    found = {pair: overlap(*pair) for pair in pairs}
    loose = [p for p in pairs if found[p].consistent and p.column.repeats and not sure]
    for claimants in (
        [pair for pair in named if found[pair].some],
        [p for p in pairs if found[p].telling and found[p].share >= 0.5 and _covers(*p)],
        named,  # validation then shows how the keys differ
        [pair for pair in loose if all(map(_is_key, pair))],
    ):
        if claimants:
            claimants = [pair for pair in claimants if _is_key(pair.key)] or claimants
            return [pair for pair in claimants if not pair.key.repeats] or claimants
    return []


def keys_of(table: SurveyedTable) -> list[SurveyedColumn]:
    """Return the columns that may be a table's key. A few repeats are for validation to name."""
    least = 0.8 * table.rows
    return [c for c in table.usable if c.may_identify and c.values.distinct >= least]


def _named_alike(column: SurveyedColumn, key: SurveyedColumn) -> bool:
    """Tell whether two names are about one thing, as `product_id` and the products' `id` are."""
    ours, theirs = ([w for w in c.words if w not in words.IDS | {"code"}] for c in (column, key))
    if ours:
        return ours == (theirs or key.table.words[-1:])
    return column.words == key.words and (column.words != ["id"] or column.repeats)


def _covers(column: SurveyedColumn, key: SurveyedColumn) -> bool:
    """Tell whether a key has a good part of a column's values, and not only a few by chance."""
    return column.shared_with(key)[0] >= column.values.distinct / 4


def _is_key(column: SurveyedColumn) -> bool:
    return column.has_word(words.IDS | words.THINGS | {"code"})


def _shared(column: SurveyedColumn, user: SurveyedColumn) -> str:
    if column.words == user.words:
        return ""
    return f"it shares its values with {user.name!r} of `{user.table.section}`"
