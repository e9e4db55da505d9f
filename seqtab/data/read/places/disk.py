"""Finds the files of a folder or a glob on this machine."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqtab.data.read.places.globs import Matches, match
from seqtab.errors import bad_input


def on_disk(location: Path) -> Matches:
    """Return the file itself, the files below a folder, or those that match a glob."""
    disk = _Disk()
    with _listing(location):
        if location.is_file():
            return Matches([location], [], [])
        # The project's own folder may have a bracket in its name.
        root = next(place for place in (location, *location.parents, Path()) if place.is_dir())
    found = match(disk, root, location.relative_to(root).parts)
    # A link such as `latest` may lead to files that were found already.
    once: dict[tuple[int, int], Path] = {}
    for file in sorted(found.files, key=disk.links.__contains__):
        if stat.S_ISREG((status := disk.status(file)).st_mode):
            once.setdefault((status.st_dev, status.st_ino), file)
    kept = set(once.values())
    return found._replace(files=[file for file in found.files if file in kept])


class _Disk:
    """A `Tree` that follows links, and refuses whatever may hide some of the data."""

    def __init__(self) -> None:
        self.links: set[Path] = set()
        self._statuses: dict[Path, os.stat_result] = {}

    def names_in(self, folder: Path) -> list[str]:
        with _listing(folder):
            # A link back up would never end.
            if folder.is_symlink() and any(map(folder.samefile, folder.absolute().parents)):
                return []
            entries = list(os.scandir(folder))
            self.links.update(folder / entry.name for entry in entries if entry.is_symlink())
            return [entry.name for entry in entries]

    def is_folder(self, path: Path) -> bool:
        return stat.S_ISDIR(self.status(path).st_mode)

    def is_empty(self, file: Path) -> bool:
        return not self.status(file).st_size

    def has(self, path: Path) -> bool:
        return os.access(path, os.F_OK)

    def status(self, path: Path) -> os.stat_result:
        if path not in self._statuses:
            with _listing(path):
                self._statuses[path] = path.stat()
        return self._statuses[path]


@contextmanager
def _listing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):  # noqa: PTH114
            problem = f"this links to {path.readlink()}, which does not exist"
            raise bad_input(path, problem, "Restore that, or remove the link") from None
        cure = "Make it readable, or leave it out with a glob"
        raise bad_input(path, f"cannot be read ({error.strerror})", cure) from None
