"""Opens a table's files, and groups neighbouring small ones that have the same columns."""

import codecs
from collections.abc import Collection, Sequence
from pathlib import Path

from seqtab.data.read.formats import text
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.headers import folded, listed, matching
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import RawTable, Wanted
from seqtab.data.read.places.hive import partitions_of
from seqtab.errors import InputError, bad_input
from seqtab.progress import counted

MANY_FILES = 20  # up to this many are read one by one, each with its own way to write values
_SMALL_FILE, _LARGEST_BATCH = 4 << 20, 256 << 20  # in bytes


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


def _is_utf8(content: bytes) -> bool | None:
    """Tell whether text is UTF-8, or return None for ASCII, which fits any encoding."""
    return None if content.isascii() else content.decode(errors="ignore").encode() == content


def _is_blank(file: Path) -> bool:
    content = text.small_content(file, 16)
    return content is not None and not content.removeprefix(codecs.BOM_UTF8).strip()
