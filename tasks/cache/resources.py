"""Turns each library's own error for a full disk, or too little memory, into a plain message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqtab.errors import RunError

_DISK_FULL = re.compile(
    r"No space left on device|Disk quota exceeded"
    r"|\d requested and \d+ written|max_temp_directory_size"  # NumPy's, and DuckDB's
)


@contextmanager
def reporting_exhaustion(folder: Path) -> Iterator[None]:
    """Raise a `RunError` if the block, which writes to `folder`, runs out of disk or memory."""
    try:
        yield
    except Exception as error:
        if _DISK_FULL.search(str(error)):
            cure = "Free some space, for example with `seqtab cache prune`, and run again"
            raise RunError(f"No space left on the disk of {folder}. {cure}.") from error
        if type(error).__name__ == "OutOfMemoryException":  # DuckDB's
            reason = str(error).splitlines()[0]
            message = f"A stage ran out of memory. Raise `scale.memory`. ({reason})"
            raise RunError(message) from error
        raise
