"""Reads times in ISO 8601, which is the form that all others are rewritten to."""

ZONE = r"(Z|UTC|[+-]\d\d(:?\d\d)?|[A-Z][a-z]+(/[A-Za-z_-]+)+)"
_ISO = rf"[1-9]\d\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?| {ZONE})?)?)?"


def is_iso(text: str) -> str:
    """Return SQL that tells whether a text has the form of an ISO time."""
    return f"regexp_full_match({text}, '{_ISO}')"


def time_in(text: str) -> str:
    """Return SQL for the microseconds of an ISO time. A bare cast would put 01/02/24 in year 1."""
    closed = f"regexp_replace({text}, ' ([+-]|Z$)', '\\1')"  # DuckDB takes no space before these
    return f"if({is_iso(text)}, epoch_us(TRY_CAST({closed} AS TIMESTAMPTZ)), NULL)"


def is_typed(type_: str) -> bool:
    """Tell whether a DuckDB type is a date or a timestamp."""
    return type_.startswith(("TIMESTAMP", "DATE"))
