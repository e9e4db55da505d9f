"""Opens and stages a table's files. Many small ones go in batches, as each has a fixed cost.

A batch is then read like one file that holds all their rows. It also supplies the columns of Hive
partitions, which no file holds.
"""

import codecs
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.formats import text
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.headers import folded, listed, matching
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import RawTable, Wanted
from seqtab.data.read.places.hive import partitions_of
from seqtab.data.read.staging import Staged, blaming, stage
from seqtab.errors import InputError, bad_input
from seqtab.progress import counted

MANY_FILES = 20  # up to this many are read one by one, each with its own way to write values
_SMALL_FILE, _LARGEST_BATCH = 4 << 20, 256 << 20  # in bytes
_RETRIED_TOGETHER = 50  # files, when the text of a whole batch cannot be read as one


class Batch:
    """One file, or neighbouring small files with the same columns. `raw` is the first."""

    def __init__(self, raw: RawTable, wanted: Wanted) -> None:
        self.raw, self.wanted, self.files = raw, wanted, [raw.file]
        self.opened = {raw.file: raw}
        self._keys = list(partitions_of(raw.file))
        # Some programs write a partition's column into the files as well.
        self.partition_columns = [key for key in self._keys if not matching(key, raw.header)]
        self.header = [*raw.header, *self.partition_columns]
        self.size = raw.file.stat().st_size
        self._top: bytes | None = None  # the header's line, if the files' text can be joined
        self._utf8: bool | None = None  # None while all of that text is ASCII
        plain = isinstance(raw, Delimited) and raw.skipped == bool(raw.dialect.header_line)
        self._skipped = raw.skipped if isinstance(raw, Delimited) and plain else None

    @property
    def joins_text(self) -> bool:
        return self._top is not None and len(self.opened) < len(self.files)

    def table(self, file: Path) -> RawTable:
        """Open one of the files."""
        if file not in self.opened:
            self.opened[file] = raw = open_table(file, self.wanted)
            if raw.header != self.raw.header:
                problem = f"its columns ({listed(raw.header)}) are not those of {self.raw.file}"
                raise bad_input(file, problem, "Leave one of them out with a glob")
        return self.opened[file]

    def add_text(self, file: Path) -> bool:
        """Add a delimited file if it starts as the first does, which is quicker than opening it."""
        if self._skipped is None or not self._has_room_for(file):
            return False
        if self._top is None:
            if not (first := self.split(self.raw.file)):
                self._skipped = None
                return False
            self._top, self._utf8 = first[0], _is_utf8(b"".join(first))
        if not (parts := self.split(file)) or parts[0] != self._top:
            return False
        if _is_utf8(parts[1]) not in (None, self._utf8):
            return False
        self.files.append(file)
        self.size += len(parts[1])
        return True

    def add(self, raw: RawTable) -> bool:
        """Add an opened file if it is small, and has the columns and the format of the first."""
        alike = self._top is None and type(raw) is type(self.raw) and raw.header == self.raw.header
        if not (alike and self._has_room_for(raw.file)):
            return False
        if (size := raw.file.stat().st_size) > _SMALL_FILE:
            return False
        self.files.append(raw.file)
        self.opened[raw.file], self.size = raw, self.size + size
        return True

    def split(self, file: Path) -> tuple[bytes, bytes] | None:
        """Return a small file's header line and its other lines, if they can be joined."""
        content = text.small_content(file, _SMALL_FILE)
        if content is None or b"\0" in content or content.count(b'"') % 2:  # UTF-16, or damaged
            return None
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        content = content.rstrip(b"\n") + b"\n"
        end = content.index(b"\n") + 1 if self._skipped else 0
        return content[:end], content[end:]

    def _has_room_for(self, file: Path) -> bool:
        same_kind = file.suffix == self.raw.file.suffix and list(partitions_of(file)) == self._keys
        return same_kind and self.size < (_LARGEST_BATCH if self.files[1:] else _SMALL_FILE)


def open_batches(
    files: Sequence[Path], wanted: Wanted, apart: Collection[Path] = ()
) -> list[Batch]:
    """Open the files, in their order. Each of those in `apart` gets a batch of its own."""
    batches: list[Batch] = []
    for file in counted("files opened", files, len(files)) if files[MANY_FILES:] else files:
        last = batches[-1] if batches and len(files) > MANY_FILES else None
        last = None if last and (file in apart or last.raw.file in apart) else last
        if last and last.add_text(file):
            continue
        try:
            raw = open_table(file, wanted)
        except InputError:
            # A part without rows may be a line end, or a compressed nothing.
            if _is_blank(file) and not all(map(_is_blank, files)):
                continue
            raise
        if not (last and last.add(raw)):
            batches.append(Batch(raw, wanted))
    return batches


def check_one_table(batches: Sequence[Batch]) -> None:
    """Refuse files whose columns differ so much that they must hold different tables."""
    first = batches[0].raw
    ours = set(map(folded, first.header))
    for other in (batch.raw for batch in batches[1:]):
        theirs = set(map(folded, other.header))
        if 2 * len(ours & theirs) <= min(len(ours), len(theirs)) or (
            len(ours & theirs) < 2 and ours != theirs
        ):
            problem = (
                f"its columns ({listed(other.header)}) are not those of {first.file.name!r} "
                f"({listed(first.header)}), so these files hold different tables"
            )
            cure = "Give each table its own file, folder or glob"
            raise bad_input(other.file, problem, cure)


def stage_batch(
    db: sql.Database,
    batch: Batch,
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int] = (),
) -> list[Staged]:
    """Load columns of `batch.header`, as `stage` does. Files of unlike types stay apart."""
    width = len(batch.raw.header)
    own = [column if column is not None and column < width else None for column in columns]
    keys = {i: batch.header[c] for i, c in enumerate(columns) if c is not None and c >= width}

    def pieces(files: list[Path], as_text: bool) -> Iterator[Staged]:
        table = f"{name}_{places[files[0]]}"
        if len(files) == 1:
            values = {i: partitions_of(files[0])[key] for i, key in keys.items()}
            yield stage(db, batch.table(files[0]), own, table, numeric, values)
        elif as_text and (staged := _stage_text(db, batch, files, own, table, numeric)):
            yield _with_partitions(db, staged, keys) if keys else staged
        else:
            size = _RETRIED_TOGETHER if as_text and len(files) > _RETRIED_TOGETHER else 1
            starts = range(0, len(files), size)
            for start in counted("files read", starts, len(starts)) if size == 1 else starts:
                yield from pieces(files[start : start + size], as_text)

    places = {file: number for number, file in enumerate(batch.files)}
    kept: list[Staged] = []
    for staged in pieces(batch.files, batch.joins_text):
        if not (kept and kept[-1].append(db, staged)):
            staged.open_file = batch.table
            kept.append(staged)
    return kept


def _stage_text(
    db: sql.Database,
    batch: Batch,
    files: list[Path],
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int],
) -> Staged | None:
    """Stage delimited files as one text, unless it has anything but a row on every line."""
    counts = []
    with tempfile.NamedTemporaryFile(suffix=".csv", dir=sql.spill_of(db)) as joined:
        for number, file in enumerate(counted("files read", files, len(files))):
            top, body = batch.split(file) or (b"", b"\0")  # a file that has changed is refused
            joined.write(body if number else top + body)
            counts.append(sum(unquoted.count(b"\n") for unquoted in body.split(b'"')[::2]))
        joined.flush()
        with suppress(InputError):  # each file will say for itself what is wrong
            raw = Delimited(Path(joined.name), batch.wanted, footer=True)
            if raw.header == batch.raw.header:
                staged = stage(db, raw, columns, name, numeric)
                if sql.count(db, name) == sum(counts):
                    staged.raw = batch.raw
                    staged.starts = list(zip(accumulate([0, *counts]), files, strict=False))
                    return staged
    db.execute(f"DROP TABLE IF EXISTS {name}")
    return None


def _with_partitions(db: sql.Database, staged: Staged, keys: dict[int, str]) -> Staged:
    """Fill in the columns of partitions, whose values change where a file starts."""
    by_start = {start: partitions_of(file) for start, file in staged.starts}  # without empty files
    values = {f"p{i}": [each[key] for each in by_start.values()] for i, key in keys.items()}
    db.register("partitions", pa.table({"start": list(by_start), **values}))
    filled = ", ".join(f"p{i}::VARCHAR AS raw{i}" for i in keys)
    with blaming(staged.raw.file):
        db.execute(f"""CREATE OR REPLACE TABLE {staged.name} AS
            SELECT t.* REPLACE ({filled}) FROM {staged.name} t
            ASOF JOIN partitions ON t.rowid >= start ORDER BY t.rowid""")
    db.unregister("partitions")
    return staged


def _is_utf8(content: bytes) -> bool | None:
    """Tell whether text is UTF-8, or return None for ASCII, which fits any encoding."""
    return None if content.isascii() else content.decode(errors="ignore").encode() == content


def _is_blank(file: Path) -> bool:
    content = text.small_content(file, 16)
    return content is not None and not content.removeprefix(codecs.BOM_UTF8).strip()
