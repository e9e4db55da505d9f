"""Finds the files of a folder or a glob on this machine."""

import os
import stat
from pathlib import Path

from seqtab.data.read.places.globs import Matches, match
from seqtab.errors import InputError, bad_input


def on_disk(location: Path) -> Matches:
    """Return the file itself, the files below a folder, or those that match a glob."""
    try:
        if location.is_file():
            return Matches([location], [], [])
        # The project's own folder may have a bracket in its name.
        root = next(place for place in (location, *location.parents, Path()) if place.is_dir())
    except OSError as error:
        raise _unlisted(location, error) from None
    found = match(disk := _Disk(), root, location.relative_to(root).parts)
    # A link such as `latest` may lead to files that were found already.
    once: dict[str, Path] = {}
    for file in sorted(found.files, key=lambda file: disk.is_link(str(file))):
        if stat.S_ISREG(disk.status(str(file)).st_mode):
            once.setdefault(os.path.realpath(file) if disk.links else str(file), file)
    kept = set(once.values())
    return found._replace(files=[file for file in found.files if file in kept])


class _Disk:
    """A `Tree` that follows links, and refuses whatever may hide some of the data.

    It asks the system only once about each path.
    """

    def __init__(self) -> None:
        self.links: set[str] = set()
        self._names: dict[str, set[str]] = {}
        self._statuses: dict[str, os.stat_result] = {}

    def names_in(self, folder: str) -> set[str]:
        if folder not in self._names:
            try:
                # A link back up would never end.
                above = Path(folder).absolute().parents if self.is_link(folder) else ()
                entries = [] if any(up.samefile(folder) for up in above) else [*os.scandir(folder)]
                self.links |= {
                    each.path.removeprefix("./") for each in entries if each.is_symlink()
                }
            except OSError as error:
                raise _unlisted(Path(folder), error) from None
            self._names[folder] = {entry.name for entry in entries}
        return self._names[folder]

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self.status(path).st_mode)

    def is_empty(self, file: str) -> bool:
        return not self.status(file).st_size

    def is_link(self, path: str) -> bool:
        return path.removeprefix("./") in self.links

    def has(self, folder: str, name: str) -> bool:
        if folder in self._names:
            return name in self._names[folder]
        return os.access(Path(folder, name), os.F_OK)

    def status(self, path: str) -> os.stat_result:
        if path not in self._statuses:
            try:
                self._statuses[path] = os.stat(path)  # noqa: PTH116
            except OSError as error:
                raise _unlisted(Path(path), error) from None
        return self._statuses[path]


def _unlisted(path: Path, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError) and path.is_symlink():
        problem = f"this links to {path.readlink()}, which does not exist"
        return bad_input(path, problem, "Restore that, or remove the link")
    cure = "Make it readable, or leave it out with a glob"
    return bad_input(path, f"cannot be read ({error.strerror})", cure)
