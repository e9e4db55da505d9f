"""Copies a table or a query's result from Postgres, in one read-only transaction."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

import polars as pl
import pyarrow as pa
from adbc_driver_postgresql import dbapi

from seqtab.data import sql
from seqtab.data.read.formats.choice import choose_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places.snapshots import needed_columns, write_snapshot
from seqtab.errors import ServerError, bad_input
from seqtab.passwords import password_for
from seqtab.schemas.project.locations import parameters_of, table_in, url_of

RETRY_SECONDS = (1.0, 2.0, 4.0)
# The driver gives no code for a failure to connect, nor for one in mid-read.
_MAY_PASS = re.compile(
    "Connection refused|Connection reset|timeout expired|timed out|closed the connection|"
    "SSL SYSCALL|unreachable|No route|Temporary failure|running locally|the database system is|"
    "too many|connection slots|conflict with recovery"
)
_TABLES = """SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname || '.' END || relname,
        nspname::text, relname::text, relispartition, array_agg(attname::text)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
    GROUP BY c.oid, nspname, relname, relispartition"""
# How the server converts each type. All the others, such as uuid, jsonb and enums, become text.
_CONVERSIONS = {
    **dict.fromkeys(("bool", "int2", "int4", "int8", "float4", "float8", "text"), "{0}"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "CASE WHEN isfinite({0}) THEN {0} END"),
    **dict.fromkeys(("_int2", "_int4", "_int8", "_float4", "_float8"), "{0}"),
    "_numeric": "translate({0}::text, '{{}}', '[]')",  # as text, which keeps every digit
    "numeric": "{0}::float8",
    "inet": "abbrev({0})",  # without /32
    "money": "{0}::numeric::float8",
    "interval": "extract(epoch FROM {0})::float8",
    "exact numeric": r"regexp_replace({0}::text, '\.0*$', '')",
}
_LARGEST_EXACT = 2.0**53  # of the whole numbers that a float holds


class Copied(NamedTuple):
    """What a snapshot was made from."""

    name: str  # the URL with the table, for messages
    fingerprint: str  # the same for the same rows, in whatever order the server sent them


class _DroppedError(Exception):
    """The connection failed in a way that may not recur."""


class _LongNumbersError(Exception):
    """A `numeric` column holds numbers, such as long ids, that a float would change."""


def copy_table(location: Path, wanted: Wanted, file: IO[bytes], with_rows: bool = True) -> Copied:
    """Write the wanted table to a Parquet file. After a lost connection, it all starts again."""
    waits, exact = iter(RETRY_SECONDS), set[int]()
    while True:
        file.seek(0)
        file.truncate()
        try:
            with _transaction(location, wanted) as cursor:
                name, rows = _relation(cursor, location, wanted)
                return Copied(name, _copy_rows(cursor, rows, wanted, exact, file, with_rows))
        except _LongNumbersError as error:
            exact.update(error.args)
        except _DroppedError as error:
            if (wait := next(waits, None)) is None:
                raise ServerError(
                    f"{url_of(location)} cannot be read, in {len(RETRY_SECONDS) + 1} attempts: "
                    f"{error}. Check the host and the port, and that the server is running."
                ) from None
            time.sleep(wait)


@contextmanager
def _transaction(location: Path, wanted: Wanted) -> Iterator[Any]:
    """Yield a cursor that cannot write, and explain whatever goes wrong with it."""
    url = url_of(location) or ""
    try:
        connection = dbapi.connect(_connection_url(location))
    except dbapi.Error as error:
        if _MAY_PASS.search(reason := _reason(error)):
            raise _DroppedError(reason) from None
        cure = "Correct the URL"
        if "password" in reason:
            cure = "Check the user, and give the password in PGPASSWORD or ~/.pgpass"
        raise bad_input(url, f"the connection failed ({reason})", cure) from None
    with closing(connection), closing(connection.cursor()) as cursor:
        try:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield cursor
        except (dbapi.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and "[libpq]" not in str(error):
                raise  # an error of the local disk
            if _MAY_PASS.search(reason := _reason(error)) or not _is_alive(connection):
                raise _DroppedError(reason) from None
            cure = "Check the table, and that this user may read it"
            if wanted.reading.query:
                cure = f"Correct `{wanted.section}.query`: it must be one SELECT that only reads"
            raise bad_input(url, reason, cure) from None


def _is_alive(connection: Any) -> bool:
    try:
        connection.rollback()
    except dbapi.Error:
        return False
    return True


def _reason(error: Exception) -> str:
    """Return the server's or libpq's own words, without the driver's and without the query."""
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return re.sub(r"^.*(?:(?:ERROR|FATAL): +|\[libpq\] [^:]*: )", "", line)[:300].rstrip(".")


def _connection_url(location: Path) -> str:
    """Return the URL for libpq, with its password. libpq itself adds the PG variables."""
    user_info, _, server = str(location).partition("?")[0].partition("/")[2].rpartition("@")
    user, _, stand_in = user_info.partition(":")
    # Without keepalives, a server that vanishes would be awaited for two hours.
    given = {"fallback_application_name": "seqtab", "keepalives_idle": "30"}
    given |= {"keepalives_interval": "10", "keepalives_count": "3"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        given["connect_timeout"] = "10"
    given |= {"user": unquote(user), "password": stand_in, **parameters_of(location)}
    given |= {"client_encoding": "UTF8", "table": ""}
    for key in ("password", "sslpassword"):
        given[key] = unquote(password_for(given.get(key, "")) or "")
    # As a parameter, the password is in no part of the URL that libpq quotes in an error.
    pairs = [(key, value) for key, value in given.items() if value]
    if not re.fullmatch(r"([\w.,:%-]|\[[\w:.%]+\])*(/[^/%]*(%[0-9a-fA-F]{2}[^/%]*)*)?", server):
        cure = "Write it as postgresql://user@host:5432/database"
        raise bad_input(url_of(location) or "", "this is not a valid URL", cure)
    return f"postgresql://{server}?{urlencode(pairs, quote_via=quote)}"


def _relation(cursor: Any, location: Path, wanted: Wanted) -> tuple[str, str]:
    """Return a name for what is read, and its SQL for a FROM clause."""
    url, reading = (url_of(location) or "").partition("?")[0], wanted.reading
    if reading.query:
        # The second line break ends any comment.
        return f"{url} (`{wanted.section}.query`)", f"(\n{reading.query.strip().rstrip(';')}\n)"
    named = reading.table or table_in(location)
    cursor.execute(_TABLES)
    headers, relations = {}, {}
    for title, schema, table, is_partition, header in cursor.fetchall():
        title = named if named and named.replace('"', "") == f"{schema}.{table}" else title
        if title == named or not is_partition:
            headers[title], relations[title] = header, f"{sql.name(schema)}.{sql.name(table)}"
    reading = reading.model_copy(update={"table": named})
    chosen = choose_table(url, headers, wanted._replace(reading=reading))
    return f"{url}?table={chosen}", relations[chosen]


def _copy_rows(
    cursor: Any, rows: str, wanted: Wanted, exact: set[int], file: IO[bytes], with_rows: bool
) -> str:
    """Write the snapshot, and return its fingerprint. `exact` lists numerics to read as text."""
    fields = cursor.adbc_execute_schema(f"SELECT * FROM {rows} AS t")
    needed = needed_columns(fields.names, wanted.names)
    types = {i: fields[i].metadata[b"POSTGRESQL:type"].decode() for i in needed}
    types |= dict.fromkeys(exact, "exact numeric")
    # Columns go by their numbers, since a query may give two the same name.
    select = (f"{_CONVERSIONS.get(types[i], '{0}::text').format(f'c{i}')} AS c{i}" for i in needed)
    numbered = ", ".join(f"c{i}" for i in range(len(fields)))
    limit = "" if with_rows else " LIMIT 0"
    cursor.execute(f"SELECT {', '.join(select)} FROM {rows} AS t ({numbered}){limit}")
    reader, names = cursor.fetch_record_batch(), [fields[i].name for i in needed]
    schema = pa.schema(zip(names, reader.schema.types, strict=True))
    count = total = 0

    def checked() -> Iterator[pa.RecordBatch]:
        nonlocal count, total
        for batch in reader:
            frame = pl.DataFrame(batch)
            numerics = (i for i in needed if types[i] == "numeric")
            if long := [i for i in numerics if _has_long_numbers(frame[f"c{i}"])]:
                raise _LongNumbersError(*long)
            count, total = count + len(batch), total + int(frame.hash_rows().sum())
            yield pa.RecordBatch.from_arrays(batch.columns, schema=schema)

    write_snapshot(file, schema, checked())
    return f"{count} rows, {total % 2**64:016x}: {schema}"


def _has_long_numbers(column: pl.Series) -> bool:
    return bool((column.is_finite() & (column.abs() >= _LARGEST_EXACT)).any())
