"""Parses days as people write them, such as 1 Mar 2024 or 01/03/24."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

from seqtab.schemas.project.reading import Order

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_NUMBERS = re.compile(r"(\d{1,2}) (\d{1,2}) (\d{2}|\d{4})", re.ASCII)
_YEAR_FIRST = re.compile(r"(1[89]|2[01])\d\d(0\d|1[012])\d\d|99991231", re.ASCII)
_PACKED = re.compile(r"(\d\d)(\d\d)((?:19|20)?\d\d)", re.ASCII)
_DAY_NUMBER = re.compile(r"(\d{1,5})(?: days?)?", re.ASCII)
_UNAMBIGUOUS = [
    "%Y %m %d",
    *(f"%d {m} {y}" for m in ("%b", "%B") for y in ("%Y", "%y")),
    *(f"{m} %d {y}" for m in ("%b", "%B") for y in ("%Y", "%y")),
    "%Y %b %d",
    "%d%b%Y",
]
_BY_ORDER = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}


def day_of(text: str, order: Order | None) -> date | None:
    """Return the day that a text spells. `order` matters only for days such as 01/03/24."""
    words = _words(text)
    formats = _UNAMBIGUOUS
    if _NUMBERS.fullmatch(words):
        formats = _BY_ORDER[order] if order else []
    elif words.isdigit():
        formats = ["%Y%m%d"] if _YEAR_FIRST.fullmatch(words) else []
    for format in formats:
        with suppress(ValueError):
            day = datetime.strptime(words, format).date()
            # Python reads 55 as 2055, which suits no date of birth.
            return day.replace(day.year - 100) if "%y" in format and day.year >= 2040 else day
    return None


def day_number(text: str) -> int | None:
    """Return the number of a day that is given as `4` or `4 days`, without a date."""
    found = _DAY_NUMBER.fullmatch(text)
    return int(found[1]) if found else None


def needing_order(texts: Iterable[str]) -> list[str]:
    """Return the texts that can only be read once the order of day and month is known."""
    return [text for text in texts if _NUMBERS.fullmatch(_words(text))]


def orders_of(texts: list[str]) -> list[Order]:
    """Return the orders that read most of the texts. Orders that agree on all count once."""
    readings: dict[tuple[date | None, ...], Order] = {}
    for order in _plausible_orders(texts):
        readings.setdefault(tuple(day_of(text, order) for text in texts), order)
    fewest = min(days.count(None) for days in readings)
    fitting = [order for days, order in readings.items() if days.count(None) == fewest]
    # If some text is no day in any order, that error matters more than the ambiguity.
    return fitting[:1] if fewest else fitting


def _plausible_orders(texts: list[str]) -> list[Order]:
    firsts, _, lasts = zip(*(_words(text).split() for text in texts), strict=True)
    # Nobody writes the month first with points, and a log spans far more days than years.
    if all(text.count(".") >= 2 for text in texts):
        orders: list[Order] = ["dmy"]
    else:
        orders = ["dmy", "mdy"]
    short = all(len(last) == 2 for last in lasts)
    return [*orders, "ymd"] if short and len(set(firsts)) < 3 * len(set(lasts)) else orders


def _words(text: str) -> str:
    if (packed := _PACKED.fullmatch(text)) and not _YEAR_FIRST.fullmatch(text):
        return " ".join(packed.groups())
    plain = _ORDINAL.sub("", _WEEKDAY.sub("", text[:60].lower())).replace("sept ", "sep ")
    return " ".join(re.sub(r"[-/.,]", " ", plain).split())
