"""Reads Parquet files. Their nested values become columns, by the rules of `nesting`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqtab.data.read.formats import headers
from seqtab.data.read.formats.nesting import flattened, pair_fields, typed_slots
from seqtab.data.read.formats.raw import RawTable, Rows, Wanted, check_width, numbered, unreadable

if TYPE_CHECKING:
    from seqtab.data.sql import Database


class _Field(NamedTuple):
    name: str
    sql: str  # in which the file's own columns are #1, #2 and so on
    type: Any  # in Arrow
    top: str  # the file's own column that holds it


class Parquet(RawTable):
    loads_as_view = True

    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file = file
        with self._opened() as table:
            tops = [
                _Field(f.name, f"#{n}", f.type, f.name) for n, f in enumerate(table.schema_arrow, 1)
            ]
            in_utc = {leaf.path for leaf in table.schema if leaf.physical_type == "INT96"}
        check_width(file, len(tops))
        fields = [leaf for top in tops for leaf in _leaves(top)]
        if not headers.suffices([field.name for field in fields], wanted):
            fields = [each for field in fields for each in self._by_key(field)]
        own = {top.name for top in tops}
        self._fields = [f for f in fields if f.name == f.top or f.name not in own]
        self.header = [field.name for field in self._fields]
        check_width(file, len(self.header))
        # Spark's INT96 times are in UTC, although their type does not say so.
        self.columns = [
            f"make_timestamptz(epoch_us({field.sql}))" if field.name in in_utc else field.sql
            for field in self._fields
        ]

    def rows(self, columns: Sequence[int]) -> Rows:
        fields = [self._fields[column] for column in columns]
        with self._opened() as table:
            batches = table.iter_batches(columns=list({field.top for field in fields}))
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            yield from numbered([_cell(row, field) for field in fields] for row in rows)

    def load_natively(self, db: "Database", name: str, select: str) -> bool:
        from seqtab.data import sql  # late, so that `seqtab predict` does not wait for DuckDB

        columns = ", ".join(f"{column} AS c{n}" for n, column in enumerate(self.columns))
        flat = f"SELECT {columns} FROM {sql.parquet(self.file)}"
        db.execute(f"CREATE VIEW {name} AS SELECT {select} FROM ({flat})")
        return True

    def place(self, index: int) -> str:
        return f"row {index + 1}"

    def _by_key(self, field: _Field) -> Iterator[_Field]:
        """Yield a field for each key of a map or a list of pairs, and any other field as it is."""
        if (pairs := _pairs_in(field)) is None:
            yield field
            return
        import duckdb

        from seqtab.data import sql

        entries, key, value = pairs
        keys = f"list_transform({entries}, lambda pair: {key.sql}::VARCHAR)"
        try:
            with sql.database() as db:
                query = f"SELECT DISTINCT {keys} FROM {sql.parquet(self.file)}"
                found = [
                    Counter(filter(None, row or ())) for (row,) in db.execute(query).fetchall()
                ]
        except duckdb.Error as error:
            raise unreadable(self.file, error) from None
        repeated = {name for counts in found for name, count in counts.items() if count > 1}
        for name in sorted(set().union(*found)):
            its = f"list_filter({entries}, lambda pair: {key.sql}::VARCHAR = {sql.text(name)})"
            values = f"list_transform({its}, lambda pair: {value.sql})"
            title = f"{field.name}.{name}"
            if name in repeated:
                yield _Field(title, values, field.type, field.top)
            else:
                # Other files may be read with this one's SQL, and may have the key twice.
                only = f"if(len({values}) > 1, error('a row has a key twice'), {values}[1])"
                yield from _leaves(_Field(title, only, value.type, field.top))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # Imported late, so that reading text does not wait for it.
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self.file) as table:
                yield table
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise unreadable(self.file, error) from None


def _children(field: _Field) -> list[_Field]:
    """Return the fields of a struct, and none for any other type."""
    import pyarrow as pa

    inner = field.type if pa.types.is_struct(field.type) else []
    return [
        _Field(child.name, f"struct_extract_at({field.sql}, {n})", child.type, field.top)
        for n, child in enumerate(inner, 1)
    ]


def _leaves(field: _Field) -> Iterator[_Field]:
    if not (children := _children(field)):
        yield field
    for child in children:
        yield from _leaves(child._replace(name=f"{field.name}.{child.name}"))


def _pairs_in(field: _Field) -> tuple[str, _Field, _Field] | None:
    """Return SQL for the field's list of pairs if it has one, and the key and value of a `pair`."""
    import pyarrow as pa

    is_map = pa.types.is_map(field.type)
    if not (is_map or pa.types.is_list(field.type) or pa.types.is_large_list(field.type)):
        return None
    children = {c.name: c for c in _children(_Field("", "pair", field.type.field(0).type, ""))}
    if not (names := tuple(children) if is_map else pair_fields(children)):
        return None
    key, value = (children[name] for name in names)
    slots = {child.name: f"{child.sql}::VARCHAR" for child in _children(value)}
    if typed := typed_slots(slots):
        filled = f"coalesce({', '.join(slots[name] for name in typed)})"
        value = value._replace(sql=filled, type=pa.string())
    return f"map_entries({field.sql})" if is_map else field.sql, key, value


def _cell(row: dict[str, Any], field: _Field) -> object:
    value = row[field.top]
    return value if field.name == field.top else flattened({field.top: value}).get(field.name)
