"""A full disk, or too little memory, in plain words. Each library has its own for them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqtab.errors import RunError

_FULL = re.compile(
    r"No space left on device|Disk quota exceeded"
    r"|\d requested and \d+ written|max_temp_directory_size"  # NumPy's, and DuckDB's
)


@contextmanager
def blaming_resources(folder: Path) -> Iterator[None]:
    """`folder` is what is being written to."""
    try:
        yield
    except Exception as error:
        if _FULL.search(str(error)):
            cure = "Free some space, for one with `seqtab cache prune`, and run again"
            raise RunError(f"No space left on the disk of {folder}. {cure}.") from error
        if type(error).__name__ == "OutOfMemoryException":  # DuckDB's
            reason = str(error).splitlines()[0]
            raise RunError(
                f"A stage needs more memory: raise `scale.memory`. ({reason})"
            ) from error
        raise
