"""Holds the rules for typing values, as SQL. Files and frames both go through them.

A column's form, such as id, time or number, decides what its values become and which are bad.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seqtab.data import sql
from seqtab.data.read.formats.raw import without_spaces
from seqtab.data.read.numbers import NULLS, Mark, number_in, unless_null
from seqtab.data.read.staging import NESTED
from seqtab.data.read.times import is_typed, time_in
from seqtab.data.read.wide import apply_to_each
from seqtab.schemas.tables import Form, Source

LONGEST_VECTOR = 8192
_BOOLEANS = ("True", "TRUE", "False", "FALSE")  # put in lower case, as typed files have them
_NO_USER = (*NULLS, "undefined")  # how programs write a missing id, in lower case
_GIVEN_NAMES = ("Na", "Nan", "Nat", "Nil")  # with this capital they are people's names
# Apart from a user's `nulls`, the rules for a form touch only the texts that match its pattern.
# Most do not, which saves time. DuckDB and Python must both understand the patterns.
MAY_CHANGE = {"id": "^[^0-9]*$", "text": f"[^ -~]|^ | $|[.]0$|^({'|'.join(_BOOLEANS)})$"}
_TIME_CURE = (
    "Write times as 2024-03-01, 2024-03-01 14:30:00 or with +02:00 after it, all in one way"
)


class FormRule(NamedTuple):
    """The type that a form gets, and the words of the error for a bad value."""

    type: str  # in DuckDB
    what: str  # as in "expected a time"
    cure: str


FORMS: dict[Form, FormRule] = {
    "id": FormRule(
        "VARCHAR", "an id", "Fill it in, or remove the row; store long ids as integers or text"
    ),
    "text": FormRule("VARCHAR", "text", "Correct the value"),
    "time": FormRule("BIGINT", "a time", _TIME_CURE),
    "datetime": FormRule("BIGINT", "a time", f"{_TIME_CURE}, or leave it empty if it is missing"),
    "number": FormRule(
        "DOUBLE",
        "a finite number",
        "Write it as the others or as 1234.5, leave it empty if it is missing, "
        "or make the feature categorical",
    ),
    "label": FormRule(
        "DOUBLE",
        "a label",
        "Write 0 or 1, false or true, or leave it empty if it is not known; or give its kind, "
        "as in `columns: {spend: numeric, plan: multiclass}`",
    ),
    "vector": FormRule(
        "FLOAT[]",
        f"a list of up to {LONGEST_VECTOR:,} finite numbers",
        "Write it as [0.1, 0.2], or leave it empty if it is missing",
    ),
}


class _Rule(NamedTuple):
    """Everything that decides how a column's cells are typed."""

    type: str
    form: Form
    nulls: Sequence[str]
    mark: Mark | None
    is_user: bool

    def value(self, raw: str) -> str:
        value = value_of(raw, self.type, self.form, self.nulls, self.mark)
        return user_in(value, self.nulls) if self.is_user else value

    def is_bad(self, raw: str, value: str) -> str:
        return _is_bad(raw, value, self.type, self.form, self.nulls)


def typed_query(rows: str, types: Sequence[str], source: Source, marks: Mapping[int, Mark]) -> str:
    """Return a query that types the columns raw0, raw1 and so on of `rows`.

    Its last column, `fault`, holds the index and the text of the row's first bad value, if any.
    """
    nulls = source.reading.nulls
    alike = defaultdict(list)  # the columns that one rule reads
    for i, (column, type_) in enumerate(zip(source.columns, types, strict=True)):
        if source.format_1 and column.form == "text" and type_.startswith(("DECIMAL", "BLOB")):
            type_ = "ANY"  # these models know such values as DuckDB prints them, as in 5.00
        alike[_Rule(type_, column.form, tuple(nulls), marks.get(i), is_user=i == 0)].append(i)
    typing, checking = ["*"], ["*"]
    values: dict[int, str] = {}
    bad: dict[int, str] = {}
    for n, (rule, columns) in enumerate(alike.items()):
        raws = [f"raw{i}" for i in columns]
        typed = apply_to_each(f"values{n}", rule.value, raws)
        typing += typed.inner
        values |= dict(zip(columns, typed.results, strict=True))
        if rule.form != "text":
            checked = apply_to_each(f"bad{n}", rule.is_bad, raws, typed.results)
            checking += checked.inner
            bad |= dict(zip(columns, checked.results, strict=True))
    faults = (f"WHEN {bad[i]} THEN {{i: {i}, value: raw{i}::VARCHAR}}" for i in sorted(bad))
    selected = ", ".join(f"{values[i]} AS value{i}" for i in sorted(values))
    return f"""SELECT {selected}, CASE WHEN false THEN NULL {" ".join(faults)} END AS fault
        FROM (SELECT {", ".join(checking)} FROM (SELECT {", ".join(typing)} FROM {rows}))"""


def is_nested(type_: str) -> bool:
    """Tell whether a DuckDB type holds lists or records."""
    return type_ == NESTED or type_.endswith("]") or type_.startswith(("STRUCT", "MAP", "UNION"))


def is_float(type_: str) -> bool:
    return type_ in ("FLOAT", "DOUBLE")


def value_of(raw: str, type_: str, form: Form, nulls: Sequence[str], mark: Mark | None) -> str:
    """Return SQL for the typed value, which is NULL where it is missing or cannot be read."""
    if type_ == "BLOB":
        raw, type_ = _decoded(raw), "VARCHAR"
    text = unless_null(f"{raw}::VARCHAR", nulls)
    if form in ("id", "text"):
        return _text(raw, type_, form, nulls)
    if form in ("time", "datetime"):
        return f"epoch_us(TRY_CAST({raw} AS TIMESTAMPTZ))" if is_typed(type_) else time_in(text)
    if form == "vector":
        # NumPy prints no commas.
        listed = rf"regexp_replace({text}, '([\d.])\s+([-\d])', '\1,\2', 'g')"
        return f"TRY_CAST({raw if type_.endswith(']') else listed} AS FLOAT[])"
    number = f"nullif(TRY_CAST({raw} AS DOUBLE), 'NaN'::DOUBLE)"  # NaN means missing
    if type_ == "VARCHAR":
        careful = number_in(text, mark)
        quick = f"coalesce(if(contains({raw}, '_'), NULL, {number}), {careful})"
        return careful if mark or nulls else quick
    return f"if({text} ISNULL, NULL, {number})" if nulls else number


def user_in(id_: str, nulls: Sequence[str]) -> str:
    """Return SQL for a user's id, which is NULL if the text only says that there is no user."""
    trimmed = f"trim({id_})"
    usual = f"lower({trimmed}) IN {sql.texts(_NO_USER)} AND {trimmed} NOT IN {_GIVEN_NAMES}"
    missing = f"({usual}) OR {trimmed} IN {sql.texts(['', *nulls])}"
    careful = f"if({missing}, NULL, {id_})"
    return careful if nulls else _where_needed(id_, "id", careful)


def _is_bad(raw: str, value: str, type_: str, form: Form, nulls: Sequence[str]) -> str:
    """Return SQL that tells whether the typed `value` of the cell `raw` has to be refused."""
    unread = f"CASE WHEN {value} ISNULL THEN {unless_null(f'{raw}::VARCHAR', nulls)} NOTNULL END"
    bad_id = f"coalesce(trim({value}), '') = ''"
    if is_float(type_):  # a larger float has lost digits, and may be another user's id
        bad_id += f" OR abs({raw}) >= {2**53 if type_ == 'DOUBLE' else 2**24}"
    return {
        "id": bad_id,
        "time": f"{value} ISNULL",
        "datetime": unread,
        "number": f"{unread} OR isinf({value})",
        "label": f"{unread} OR {value} NOT IN (0, 1)",
        "vector": f"""{unread} OR len({value}) NOT BETWEEN 1 AND {LONGEST_VECTOR}
            OR list_count({value}) < len({value}) OR NOT isfinite(list_sum({value}))""",
    }[form]


def _text(raw: str, type_: str, form: Form, nulls: Sequence[str]) -> str:
    text = f"{raw}::VARCHAR"
    if is_float(type_):  # pandas turns integers into floats as soon as one is missing
        whole = f"if({raw} = trunc({raw}), TRY_CAST({raw} AS BIGINT)::VARCHAR, NULL)"
        text = f"if(isnan({raw}), NULL, coalesce({whole}, {text}))"
    elif type_.startswith("DECIMAL"):  # warehouses keep integers with nine decimals
        text = f"regexp_replace({text}, '[.]0+$', '')"
    if form == "id":
        return text
    if type_ == "VARCHAR":
        tidy = f"""CASE WHEN {raw} IN {_BOOLEANS} THEN lower({raw})
            WHEN suffix({raw}, '.0') AND {raw} ~ '^-?[0-9]+[.]0$' THEN {raw}[:-3]
            ELSE nfc_normalize(replace({without_spaces(raw)}, chr(160), ' ')) END"""
        text = _where_needed(raw, "text", tidy)
    return f"if({text} IN {sql.texts(nulls)}, NULL, {text})" if nulls else text


def _decoded(raw: str) -> str:
    """Return SQL for bytes as the text that they hold. Others, such as a UUID's, are escaped."""
    text = rf"nullif(regexp_extract(TRY(decode({raw})), '^[^\x00-\x08\x0e-\x1f]*$'), '')"
    return f"coalesce({text}, {raw}::VARCHAR)"


def _where_needed(raw: str, form: Form, rule: str) -> str:
    return f"if(regexp_matches({raw}, '{MAY_CHANGE[form]}'), {rule}, {raw})"
