"""Parses times as people and programs write them, by rewriting staged columns to ISO 8601.

`iso` reads the result. `counts` rewrites counts since 1970, and `spelled` all other times, which
`clocks` splits into a day and a time of day. `rewriting` chooses between the two for each column.
"""

from seqtab.data.read.days import day_number
from seqtab.data.read.times.clocks import day_digits, day_text, join_clock
from seqtab.data.read.times.counts import MICROSECONDS, unit_of
from seqtab.data.read.times.iso import is_typed, time_in
from seqtab.data.read.times.rewriting import rewrite_times

__all__ = [
    "MICROSECONDS",
    "day_digits",
    "day_number",
    "day_text",
    "is_typed",
    "join_clock",
    "rewrite_times",
    "time_in",
    "unit_of",
]
