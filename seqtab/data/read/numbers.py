"""Parses numbers as people write them, and works out which mark is the decimal one."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from seqtab.data import sql
from seqtab.data.read.staging import Staged
from seqtab.errors import excerpt
from seqtab.schemas.tables import Source

Mark = Literal[".", ","]
# These mean "missing" in a column of numbers or times. Among categories they may be values.
NULLS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "\\n", "-")
TRUE = ("true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero")
FALSE = ("false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso")
_CURRENCY = "(?i:[$€£¥₹]|eur|usd|gbp|chf|jpy|cad|aud|inr)"
# G stands for the separator of thousands, and D for the decimal mark.
_NUMBER = (
    r"[+-]?(\d*|[1-9]\d?\d?(G\d\d\d)+|[1-9]\d?\d?( \d\d\d)+|[1-9]\d?(G\d\d)+G\d\d\d)"
    r"(D\d*)?(e[+-]?\d+)?"
)
_PATTERNS: dict[Mark, str] = {
    ".": _NUMBER.replace("G", ",").replace("D", r"\."),
    ",": _NUMBER.replace("G", r"\.").replace("D", ","),
}


class MarkVotes(NamedTuple):
    """What the values of one column say about its decimal mark."""

    point: int  # how many values are numbers only if the point is the decimal mark
    comma: int
    unclear: str | None  # a value that is a number with either mark, such as 1,200
    # Whether the column looks like 830 beside 1,200. No format would give decimals to only one of
    # them and pad those with zeros, so the mark separates thousands.
    grouped: bool

    @property
    def mark(self) -> Mark | None:
        if not (self.point or self.comma):
            return None
        return "." if self.point >= self.comma else ","


def unless_null(raw: str, nulls: Sequence[str]) -> str:
    """Return SQL for the trimmed text of a number or time, or NULL if it means "missing"."""
    words = sql.texts([*NULLS, *(null.lower() for null in nulls)])
    careful = f"if(lower(trim({raw})) IN {words}, NULL, trim({raw}))"
    plain = f"ascii({raw}) BETWEEN 48 AND 57 AND NOT suffix({raw}, ' ')"  # it starts with a digit
    return careful if nulls else f"if({plain}, {raw}, {careful})"


def number_in(text: str, mark: Mark | None = None) -> str:
    """Return SQL for the number or boolean in a text. Without `mark`, it must be plain."""
    if mark is None:
        number = f"if(contains({text}, '_'), NULL, TRY_CAST({text} AS DOUBLE))"  # 1_0 is not 10
    else:
        groups = " ," if mark == "." else " ."
        digits = f"translate({_bare(text)}, '{mark}{groups}', '.')"
        number = f"if({_fits(text, mark)}, TRY_CAST({digits} AS DOUBLE), NULL)"
    truth = f"CASE WHEN lower({text}) IN {TRUE} THEN 1 WHEN lower({text}) IN {FALSE} THEN 0 END"
    return f"coalesce({number}, {truth})"


def is_number(text: str) -> str:
    """Return SQL that tells whether a text is a number with either decimal mark."""
    return f"coalesce({number_in(text, '.')}, {number_in(text, ',')}) NOTNULL"


def decimal_marks(
    db: sql.Database, files: Sequence[Staged], source: Source
) -> tuple[list[dict[int, Mark]], list[str]]:
    """Return each file's decimal marks by column, and warnings about those that were guessed.

    A column's values decide first, then the rest of its file, all files, and the training files.
    """
    votes = [_votes_in(db, staged, source) for staged in files]
    in_all_files = _agreed_mark(v for file_votes in votes for v in file_votes.values())
    marks: list[dict[int, Mark]] = [{} for _ in files]
    notes: dict[int, str] = {}  # by column
    for staged, file_votes, found in zip(files, votes, marks, strict=True):
        elsewhere = _agreed_mark(file_votes.values()) or in_all_files or source.usual.decimal
        for i, column in file_votes.items():
            mark = source.reading.decimal or column.mark or elsewhere
            if mark is None and column.unclear and column.grouped:
                usual: Mark = "," if staged.raw.suggests_decimal_comma else "."
                mark = None if usual in column.unclear else usual
            if mark is None and column.unclear:
                problem = (
                    f"the mark in {excerpt(column.unclear)} may be the decimal one or separate "
                    "thousands, and no other value tells"
                )
                cure = f"""Set `{source.section}.decimal` to "." or ",", whichever is decimal"""
                where = f"trim(raw{i}) = {sql.text(column.unclear)}"
                raise staged.error(db, where, source.columns[i].name, problem, cure)
            found[i] = mark = mark or "."
            stated = source.reading.decimal or mark == source.usual.decimal
            proven = column.mark or _agreed_mark(v[i] for v in votes if i in v)
            if column.unclear and not (stated or proven):
                notes.setdefault(i, _guess_warning(db, column.unclear, mark, source, i))
    return marks, list(notes.values())


def _guess_warning(db: sql.Database, text: str, mark: Mark, source: Source, column: int) -> str:
    other: Mark = "," if mark == "." else "."
    taken, instead = sql.one_row(
        db, f"SELECT {number_in('x', mark)}, {number_in('x', other)} FROM (SELECT ? AS x)", [text]
    )
    return (
        f"In {source.columns[column].name!r} of `{source.section}`, {excerpt(text)} is read as "
        f'{taken:.15g}, with "{mark}" as the decimal mark. No value of that column proves it. '
        f'If it means {instead:.15g}, set `{source.section}.decimal` to "{other}".'
    )


def _votes_in(db: sql.Database, staged: Staged, source: Source) -> dict[int, MarkVotes]:
    """Count the votes of each column of numbers. Return none if all the numbers are plain."""
    columns = [
        i
        for i, column in enumerate(source.columns)
        if column.form in ("number", "label") and staged.types[i] == "VARCHAR"
    ]
    if not columns:
        return {}
    # All columns go through one query, since planning takes longer than a small table does.
    raws = ", ".join(f"raw{i}" for i in columns)
    cells = f"(SELECT unnest({columns}) AS i, unnest([{raws}]) AS raw FROM {staged.name})"
    text = unless_null("raw", source.reading.nulls)
    if not (staged.raw.suggests_decimal_comma or source.reading.decimal == ","):
        unread = f"{text} NOTNULL AND {number_in(text)} ISNULL"
        odd = f"if(TRY_CAST(raw AS DOUBLE) ISNULL, {unread}, false)"  # the cast alone is quicker
        if not db.execute(f"SELECT 1 FROM {cells} WHERE {odd} LIMIT 1").fetchall():
            return {}
    query = f"""SELECT i, coalesce(sum(n) FILTER (point AND NOT comma), 0),
            coalesce(sum(n) FILTER (comma AND NOT point), 0),
            min(x) FILTER (point AND comma AND regexp_matches(x, '[.,]')),
            bool_or(x ~ '[1-9][0-9]{{0,2}}') AND bool_or(x ~ '.*[.,][0-9][0-9]0'),
            list(DISTINCT regexp_extract(x, '{_CURRENCY}')) FILTER (x ~ '.*{_CURRENCY}.*')
        FROM (SELECT *, {_fits("x", ".")} AS point, {_fits("x", ",")} AS comma
            FROM (SELECT i, {text} AS x, count(*) AS n FROM {cells} GROUP BY i, raw))
        GROUP BY i ORDER BY i"""
    votes = {}
    for i, point, comma, unclear, grouped, currencies in db.execute(query).fetchall():
        if len(currencies or ()) > 1:
            problem = f"the amounts are in {' and '.join(sorted(currencies))}"
            where = f"contains(raw{i}, {sql.text(max(currencies))})"
            name = source.columns[i].name
            raise staged.error(db, where, name, problem, "Convert them to one currency")
        votes[i] = MarkVotes(point, comma, unclear, bool(grouped))
    return votes


def _agreed_mark(votes: Iterable[MarkVotes]) -> Mark | None:
    marks = {each.mark for each in votes} - {None}
    return marks.pop() if len(marks) == 1 else None


def _fits(text: str, mark: Mark) -> str:
    return f"regexp_full_match({_bare(text)}, '{_PATTERNS[mark]}')"


def _bare(text: str) -> str:
    """Return SQL that drops the currency, puts the sign first, spaces groups and makes % e-2."""
    groups = sql.text("\N{MINUS SIGN}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\u2019'")
    text = f"translate(lower({text}), {groups}, '-    ')"
    for old, new in (
        (f" ?{_CURRENCY} ?", ""),
        (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
        (" ?%$", "e-2"),
    ):
        text = f"regexp_replace({text}, '{old}', '{new}')"
    return text
