"""Guesses the kind of each feature and label. `seqtab init` writes each reason in a comment."""

import re
from typing import NamedTuple

import numpy as np

from seqtab.data import sql
from seqtab.data.prepare.validate import MOST_CLASSES
from seqtab.data.read.formats.headers import is_numbered
from seqtab.data.read.numbers import FALSE, TRUE
from seqtab.errors import excerpt
from seqtab.project.guessing import words
from seqtab.project.guessing.columns import FEW_ROWS, SurveyedColumn
from seqtab.project.guessing.users import Standing, standing_of

_DECLARED = {"token": "categorical", "token_seq": "text"}
_CODE = re.compile(r"\S*\d\S*")
_SPLITS = re.compile(r"train(ing)?|val|valid(ation)?|dev|test|holdout", re.IGNORECASE)
_MOST_CATEGORIES_OF_WORDS = 500


class KindGuess(NamedTuple):
    kind: str | None  # None if the column is left out
    why: str


def feature_kind(column: SurveyedColumn) -> KindGuess:
    if why := _why_useless(column):
        return KindGuess(None, why)
    present, distinct, _, texts, *_ = column.values
    if column.holds_vectors:
        return KindGuess("vector", "it holds lists of numbers, all of one length")
    if column.nested:
        return KindGuess(None, "it holds nested values")
    if column.declared in _DECLARED:
        return KindGuess(_DECLARED[column.declared], "its name declares it")
    if column.holds_times and not column.has_word(words.IDS):
        return KindGuess("datetime", "it holds dates, which the model reads as ages")
    if distinct <= 6 and _is_yes_or_no({text.lower() for text in texts}):
        return KindGuess("numeric", "it holds yes or no")
    if column.holds_numbers:
        return _kind_of_numbers(column)
    if count := _words_of_text(column):
        return KindGuess("text", f"it has {distinct:,} values of about {count:.0f} words")
    if distinct == present >= max(FEW_ROWS, column.table.rows // 2):
        return KindGuess(None, "every row has a different value")
    if column.mostly_numbers:
        example = excerpt(column.non_number)
        return KindGuess("categorical", f"most values are numbers, but {example} is not")
    example = excerpt(min(texts), 24)
    return KindGuess("categorical", f"it has {distinct:,} values, such as {example}")


def label_kind(column: SurveyedColumn) -> KindGuess:
    if why := _why_useless(column):
        return KindGuess(None, why)
    if column.nested or column.holds_dates:
        return KindGuess(None, "it holds nested values" if column.nested else "it holds times")
    if column.words == ["split"] or column.all_match(_SPLITS):
        return KindGuess(None, "it splits the rows for training and testing")
    classes = column.values.distinct
    binary = column.holds_numbers and set(column.values.numbers.tolist()) <= {0, 1}
    amount = classes > 10 or not column.holds_integers or column.has_word(words.AMOUNTS)
    if column.holds_numbers and amount and not binary:
        return KindGuess("numeric", "it holds numbers")
    if classes > MOST_CLASSES:
        return KindGuess(None, f"it has over {MOST_CLASSES} classes")
    if classes < 2:
        return KindGuess(None, "it has one class, because an empty cell means an unknown label")
    rarest = column.values.rows.min()
    if rarest < 2:
        return KindGuess(None, "a class has fewer than two users")
    if binary:
        return KindGuess("binary", f"the rarer class has {rarest:,} rows")
    return KindGuess("multiclass", f"it has {classes} classes")


def as_elsewhere(column: SurveyedColumn, guess: KindGuess, other: SurveyedColumn) -> KindGuess:
    """Give a column the kind of its namesake in a larger table, where its own values allow both."""
    kinds = {guess.kind, theirs := feature_kind(other).kind}
    whole = column.holds_integers and other.holds_integers
    if kinds == {"categorical", "text"} or (kinds == {"categorical", "numeric"} and whole):
        return KindGuess(theirs, f"so is the column of this name in `{other.table.section}`")
    return guess


def is_copy(
    column: SurveyedColumn, user: SurveyedColumn, other: SurveyedColumn, its_user: SurveyedColumn
) -> bool:
    """Return whether two columns match one to one, after joining them on their user columns."""
    if abs(column.values.distinct - other.values.distinct) > 1:
        return False
    x, y = column.table.text("x"), other.table.text("y")
    joined = f"""SELECT id, coalesce({x}, '') AS x, {y} AS y
        FROM (SELECT DISTINCT {user.alias} AS id, {column.alias} AS x FROM {column.table.alias})
        JOIN (SELECT DISTINCT {its_user.alias} AS id, {other.alias} AS y FROM {other.table.alias})
        USING (id)"""
    figures = "count(DISTINCT id), count(DISTINCT (x, y)), count(DISTINCT x), count(DISTINCT y)"
    same = "bool_and(x = y OR TRY_CAST(x AS DOUBLE) = TRY_CAST(y AS DOUBLE))"
    query = f"SELECT {figures}, {same} FROM ({joined}) WHERE y NOTNULL"
    users, pairs, xs, ys, equal = sql.one_row(column.table.db, query)
    # Any two columns of nearly unique values match one to one, so that alone proves nothing.
    another_id = other is user and (column.has_word(words.IDS) or not column.mostly_numbers)
    convincing = equal or 4 * pairs <= users or another_id
    return bool(users >= FEW_ROWS and pairs == xs == ys > 1 and convincing)


def _why_useless(column: SurveyedColumn) -> str | None:
    if column.unusable or not column.values.present:
        return column.unusable or "it is empty"
    return "it is constant" if column.values.distinct == 1 and column.filled == 1 else None


def _is_yes_or_no(values: set[str]) -> bool:
    return len(values) <= 2 and values <= {*TRUE, *FALSE}


def _words_of_text(column: SurveyedColumn) -> float | None:
    """Return the mean number of words, if the column holds text and not names or codes."""
    texts = column.values.texts
    if column.words[-1:] == ["id"] or column.all_match(_CODE):
        return None
    if (mean := np.mean([len(text.split()) for text in texts])) >= 4:
        return float(mean)
    if column.values.distinct <= _MOST_CATEGORIES_OF_WORDS:
        return None
    lengths = np.array([len(text.replace("_", " ").split()) for text in texts])
    return float(lengths.mean()) if np.mean(lengths > 1) > 0.5 else None


def _kind_of_numbers(column: SurveyedColumn) -> KindGuess:
    """Tell amounts from codes and row numbers."""
    distinct, numbers, rows = column.values.distinct, column.values.numbers, column.table.rows
    name = _what_the_name_says(column)
    if not column.holds_integers:
        if name in ("id", "code"):
            return KindGuess("categorical", "its name suggests a code")
        return KindGuess("numeric", "it holds numbers")
    if not column.repeats and distinct >= FEW_ROWS and name != "amount":
        if distinct == rows and np.ptp(numbers) < 2 * rows:
            return KindGuess(None, "it numbers the rows")
        if name == "id":
            return KindGuess(None, "it is an id that never repeats")
    if why := _why_codes(column, name):
        return KindGuess("categorical", f"its {distinct:,} integers look like codes, as {why}")
    return KindGuess("numeric", f"it holds whole numbers from {numbers.min():g} up")


def _what_the_name_says(column: SurveyedColumn) -> str | None:
    """Return `amount`, `id`, `code`, `thing` or None. The last word counts most: `item_count`."""
    *_, before, last = ["", "", *column.long_words]
    large = column.values.numbers.max() >= 1000
    if (
        column.declared
        or column.words[:2] in (["no", "of"], ["nr", "of"], ["number", "of"])
        or column.words[:1] in (["is"], ["has"], ["n"])
    ):
        return "amount"
    if last in ("number", "num") and large and before:
        return "id"
    if last in words.AMOUNTS:
        return "amount"
    if column.has_word(words.IDS):
        return "id"
    if last in words.CODES:
        return "code" if column.holds_integers or not column.has_word(words.AMOUNTS) else "amount"
    if column.has_word(words.AMOUNTS):
        return "amount"
    if column.has_word(words.CODES):
        return "code"
    thing = last in words.THINGS | words.GADGETS or standing_of(column) < Standing.NONE
    # An `order` may be a rank, and a `payment` an amount.
    return "thing" if thing and last not in ("order", "payment") else None


def _why_codes(column: SurveyedColumn, name: str | None) -> str | None:
    """Return the reason to take whole numbers for codes and not for amounts, if there is one."""
    present, distinct, _, texts, rows, numbers = column.values
    if name == "amount":
        return None
    if any(len(text) > 1 and text[0] == "0" for text in texts):
        return "some have a leading zero"
    if name:
        return "the column's name suggests"
    if numbers.min() < 0:
        return None
    if len({len(text) for text in texts}) == 1 and numbers.min() >= 100:
        return "they all have the same length"
    # Neighbouring amounts are about equally common. Neighbouring codes are not.
    order = np.argsort(numbers)
    common, gaps = np.log(rows)[order], np.diff(numbers[order])
    if (
        len(texts) >= 30
        and common.mean() > 2
        and np.diff(common).var() > max(1.5 * common.var(), 0.5)
    ):
        return "neighbouring values differ widely in frequency"
    # Amounts that repeat are close together, or else round.
    scattered = 5 <= distinct == len(texts) and np.median(gaps) >= 3 and np.median(rows) >= 3
    if scattered and np.mean(np.isin(numbers % 10, (0, 5, 9))) < 0.6 and np.ptp(gaps):
        return "the same scattered values come again and again"
    # Counts grow rare as they grow large. Ids that were handed out in turn do not.
    nameless = is_numbered([c.name for c in column.table.columns])
    if nameless and distinct >= FEW_ROWS and present >= 2 * distinct and numbers.min() <= 1:
        upper = rows[numbers > (numbers.min() + numbers.max()) / 2].sum() / rows.sum()
        return "they count up from the start, and large ones are common" if upper > 0.25 else None
    return None
