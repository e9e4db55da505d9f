"""Finds the column that says whose event a row is, from the evidence of one table."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from seqtab.data.prepare.validate import FEWEST_USERS
from seqtab.errors import InputError
from seqtab.project.guessing import words
from seqtab.project.guessing.asking import ColumnGuess, which
from seqtab.project.guessing.columns import FEW_ROWS, SurveyedColumn, SurveyedTable

Columns = Sequence[SurveyedColumn]

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_IP = re.compile(r"(\d{1,3}\.){3}\d{1,3}|([\da-f]{0,4}:){3,7}[\da-f.]*", re.IGNORECASE)
_SERIAL = re.compile(r"(\D*\d){7}.*|[\da-f-]{12,}", re.IGNORECASE)  # longer than a model's number
_SETTINGS = re.compile(r".*\w=\w.*")  # such as a browser's whole Cookie header
_FLAGS = ("is", "has", "new")
_ORDER = [*words.SUBJECTS, *words.HANDLES, *words.OTHER_PEOPLE]
_FEW_VALUES, _NEARLY_ALL = 10, 0.9


class Standing(IntEnum):
    """How directly a column names the user. The lower, the better."""

    SUBJECT = 0  # a customer or a patient
    HANDLE = 1  # an account, an email address or a cookie
    OTHER_PERSON = 2  # an author or a driver
    ADDRESS = 3  # an IP address
    NONE = 4


def standing_of(column: SurveyedColumn) -> Standing:
    if not column.may_identify or column.words[:1] in [[flag] for flag in _FLAGS]:
        return Standing.NONE
    noun = _noun(column)
    if noun == "ip" or column.all_match(_IP):
        of_client = noun in words.SUBJECTS or not column.has_word(words.SERVERS | words.CODES)
        return Standing.ADDRESS if of_client else Standing.NONE
    if noun in words.GADGETS and not (_named_as_id(column) or column.all_match(_SERIAL)):
        return Standing.NONE
    if column.all_match(_SETTINGS):
        return Standing.NONE
    if noun in (*words.SUBJECTS, *words.HANDLES) and column.has_word(words.STAFF):
        return Standing.OTHER_PERSON
    anonymous = column.has_word(words.ANONYMOUS)
    if noun in words.SUBJECTS or (not noun and "uid" in column.words):
        return Standing.HANDLE if anonymous else Standing.SUBJECT
    if noun in words.HANDLES or (anonymous and not noun and _named_as_id(column)):
        return Standing.HANDLE
    if noun in words.OTHER_PEOPLE or (noun not in words.THINGS and column.all_match(_EMAIL)):
        return Standing.OTHER_PERSON
    return Standing.NONE


def named_users(columns: Columns) -> list[SurveyedColumn]:
    """Return the columns whose names or values say that they identify someone, the best first."""

    def order(column: SurveyedColumn) -> tuple[int, int, bool, int]:
        place = _ORDER.index(noun) if (noun := _noun(column)) in _ORDER else len(_ORDER)
        return standing_of(column), place, not _named_as_id(column), len(column.words)

    return sorted((c for c in columns if standing_of(c) < Standing.NONE), key=order)


def could_be_users(columns: Columns) -> list[SurveyedColumn]:
    """Return the columns that nothing speaks against: they repeat, and name no thing or class."""
    return [c for c in columns if is_anybody(c) and c.repeats and not _like_a_class(c)]


def is_anybody(column: SurveyedColumn) -> bool:
    """Tell whether a column holds ids of something that its name does not rule out as a user."""
    return column.may_identify and _noun(column) not in words.THINGS | words.CODES | words.GADGETS


def guess_user(table: SurveyedTable, columns: Columns, skips: bool) -> ColumnGuess:
    """Choose among some columns, or ask. With `skips`, rows without a user will be left out."""
    named = named_users(columns)
    unnamed = [c for c in could_be_users(columns) if c not in named]
    ids = [c for c in unnamed if c.has_word(words.IDS)]
    # A name alone does not do for a column with a handful of values, unless it is a plain one.
    sound = [c for c in named if not _like_a_class(c) or _plainly_user(c)]
    sound = sound or [c for c in named if standing_of(c) == Standing.SUBJECT or _has_many(c)]
    if not sound:
        if len(ids) == 1 and all(c.holds_integers for c in unnamed if c not in ids):
            return ColumnGuess(ids[0], "it is the only id that repeats and may be a user's")
        raise ask_for_user(table, "no name says so")
    best = _best_of(table, [c for c in sound if standing_of(c) == standing_of(sound[0])])
    if best.filled < 1 and (fuller := _fuller(table, best, sound, skips)):
        empty = table.rows - best.values.present
        return ColumnGuess(fuller, f"{best.name!r} is empty in {empty:,} of {table.rows:,} rows")
    if best.filled < _NEARLY_ALL and not skips and (full := _standing_in_for(best, ids)):
        raise which(table, "user", [*full, best], "the one that is named for a user has gaps")
    rivals = []
    if standing_of(best) >= Standing.OTHER_PERSON:
        # Behind a load balancer, a log's own addresses are those of the balancer.
        clients = [c for c in named if "forwarded" in c.words and c.filled > 0.5]
        rivals = [c for c in (*clients, *ids) if c.values.distinct > best.values.distinct]
    elif _noun(best) in words.GADGETS:
        rivals = [c for c in sound if c.repeats and c.values.distinct > 3 * best.values.distinct]
    if rivals:
        raise which(table, "user", [best, *rivals], "the likeliest name has far fewer values")
    return ColumnGuess(best, "no other column names a user" * (standing_of(best) > Standing.HANDLE))


def ask_for_user(table: SurveyedTable, doubt: str) -> InputError:
    """Ask for the user, and offer the columns that could be it."""
    ids = [c for c in table.usable if c.may_identify]
    by_count = sorted(ids, key=lambda c: (not c.repeats, not c.has_word(words.IDS)))
    likely = [*named_users(ids), *could_be_users(by_count), *by_count]
    return which(table, "user", list(dict.fromkeys(likely)), doubt)


def agent_beside(address: SurveyedColumn) -> SurveyedColumn | None:
    """Return the column of user agents, if the user column holds IP addresses."""
    if standing_of(address) != Standing.ADDRESS:
        return None
    names = (["user", "agent"], ["agent"], ["ua"])
    return next((c for c in address.table.usable if c.words[-2:] in names), None)


def tells_clients_apart(agent: SurveyedColumn, address: SurveyedColumn) -> bool:
    """Tell whether addresses are shared by clients that each keep their own agent.

    They are not if each address has one agent, or as many as if agents were dealt out at random.
    """
    query = f"""SELECT hash({address.alias}) AS a, hash({agent.alias}) AS b FROM {agent.table.alias}
        WHERE hash(a) % {1 + agent.table.rows // 1_000_000} = 0 ORDER BY ALL"""
    addresses, agents = agent.table.db.execute(query).fetchnumpy().values()
    shuffled = np.random.default_rng(0).permutation(agents)
    count = len(np.unique(addresses))
    more, by_chance = (len(np.unique(3 * addresses + each)) - count for each in (agents, shuffled))
    return 0.02 * count < more < 0.7 * by_chance


def _best_of(table: SurveyedTable, equals: Columns) -> SurveyedColumn:
    """Choose among columns whose names are equally good, or ask if they name different people."""
    preferences: list[Callable[[SurveyedColumn], bool]] = [
        lambda c: not _like_a_class(c),
        lambda c: c.repeats,  # some shops give a customer a new id with each order
        lambda c: _noun(c) in (*_ORDER, "ip", ""),
        lambda c: len(set(c.words) - words.FILLERS - {"owner"}) <= 1,  # not `referring_user`
        lambda c: c.filled >= _NEARLY_ALL * max(other.filled for other in equals),
    ]
    for preferred in preferences:
        equals = [column for column in equals if preferred(column)] or equals
    best, *others = equals
    # A customer's cards lie within the customer, but buyers and sellers cross.
    for ours, theirs, pairs in map(best.pairs_with, others):
        if pairs > 1.2 * max(ours, theirs):
            raise which(table, "user", equals, "several columns identify different people")
    return best


def _fuller(
    table: SurveyedTable, best: SurveyedColumn, named: Columns, skips: bool
) -> SurveyedColumn | None:
    """Return an id that every row has, if the best one is only filled in after a login."""
    worst = Standing.ADDRESS if best.filled < 0.5 else Standing.HANDLE
    full = [c for c in named if c.filled > max(0.99, best.filled) and standing_of(c) <= worst]
    full = [c for c in full if c.repeats and c.values.distinct >= 0.5 * best.values.distinct]
    if not full or (skips and best.filled >= 0.5):
        return None
    if best.filled >= _NEARLY_ALL:
        doubt = "the likeliest is empty in some rows, which `events.anonymous: skip` leaves out"
        raise which(table, "user", [best, *full], doubt)
    return _best_of(table, [c for c in full if standing_of(c) == standing_of(full[0])])


def _standing_in_for(best: SurveyedColumn, ids: Columns) -> list[SurveyedColumn]:
    """Return the ids that every row has, and that match `best` nearly one to one."""
    counts = {c: best.pairs_with(c) for c in ids if c.filled > 0.99}
    return [c for c, (ours, theirs, pairs) in counts.items() if pairs <= 1.2 * min(ours, theirs)]


def _noun(column: SurveyedColumn) -> str:
    """Return what a column's name is about: `user` for `OwnerUserId`, `type` for `user_type`."""
    nouns = [word for word in column.long_words if word not in words.FILLERS]
    return nouns[-1] if nouns else ""


def _named_as_id(column: SurveyedColumn) -> bool:
    return column.has_word(words.IDS | {"number", "num"})


def _plainly_user(column: SurveyedColumn) -> bool:
    plain = _noun(column) in ("user", "customer") and _named_as_id(column)
    return plain and column.values.distinct >= FEWEST_USERS


def _has_many(column: SurveyedColumn) -> bool:
    return column.values.distinct >= FEW_ROWS


def _like_a_class(column: SurveyedColumn) -> bool:
    """Tell whether the values spread like a platform's or a model's: few, or one in most rows."""
    present, distinct, commonest, *_ = column.values
    few = distinct < FEWEST_USERS or (distinct < _FEW_VALUES and present > FEW_ROWS * distinct)
    return few or (present >= FEW_ROWS and commonest > present / 2)
