"""Turns each library's own error for a full disk, too little memory or Ctrl-C into a plain one."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from seqtab.errors import InputError, RunError

_DISK_FULL = re.compile(
    r"No space left on device|Disk quota exceeded|No usable temporary directory"
    r"|\d requested and \d+ written|max_temp_directory_size"  # NumPy's, and DuckDB's
)


class DiskFullError(RunError):
    """There is no space left for a file."""


@contextmanager
def reporting_exhaustion(*folders: Path) -> Iterator[None]:
    """Raise a `RunError` if the block runs out of memory, or of space in `folders` or in TMPDIR."""
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:
        if isinstance(error, RuntimeError) and str(error) == "Query interrupted":  # DuckDB's Ctrl-C
            raise KeyboardInterrupt from None
        text = _text_of_cause(error)
        if _DISK_FULL.search(text):
            raise DiskFullError(_no_space(text, folders)) from error
        if "File too large" in text:
            cure = "Raise `ulimit -f`, or use another disk"
            raise DiskFullError(f"A file grew larger than the system allows. {cure}.") from error
        if type(error).__name__ == "OutOfMemoryException":  # DuckDB's
            message = f"A stage ran out of memory. Raise `scale.memory`. ({text.splitlines()[0]})"
            raise RunError(message) from error
        raise


def _text_of_cause(error: BaseException) -> str:
    """Look behind an `InputError`: it may quote a user's value, or blame a file for the disk."""
    if not isinstance(error, InputError):
        return str(error)
    cause = error.__context__
    is_io = isinstance(cause, OSError | InputError) or type(cause).__name__ == "IOException"
    return _text_of_cause(cause) if cause and is_io else ""


def _no_space(text: str, folders: Sequence[Path]) -> str:
    """Name the disk of the file that the error names, or else the disk with the least space."""
    temporary = Path("/tmp")
    with suppress(FileNotFoundError):  # none that Python tries has room for even a few bytes
        temporary = Path(tempfile.gettempdir())
    places = [*(folder.absolute() for folder in folders), temporary]
    if named := re.search(r"""['"](/[^'"]+)""", text):
        disk = _existing(Path(named[1])).stat().st_dev
        places = [place for place in places if _existing(place).stat().st_dev == disk] or places
    full = min(places, key=lambda place: shutil.disk_usage(_existing(place)).free)
    if full is temporary:
        cure = "Free some space, or set TMPDIR to a folder on another disk"
        return f"No space left on the disk of {full}, which holds temporary files. {cure}."
    how = ", for example with `seqtab cache prune`," if (full / "digests").is_dir() else ""
    return f"No space left on the disk of {full}. Free some space{how} and run again."


def _existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())
