"""Keeps the users' texts from being run as formulas when a spreadsheet opens a CSV file."""

import polars as pl

# A spreadsheet runs a cell that starts like this as a formula, so it is escaped with an apostrophe.
# A cell that already starts with an apostrophe is escaped too, so that escaping can be undone.
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^['\t\r]", r"^-\d+(\.\d+)?$"


def escape_formulas(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name)
