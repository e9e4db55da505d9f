"""Turns any location into local files, with copies of what is not a plain file on this machine."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from seqtab.data.read.formats.opening import SNAPSHOT
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places import s3
from seqtab.data.read.places.disk import on_disk
from seqtab.data.read.places.globs import DELTA_LOG
from seqtab.errors import InputError, bad_input
from seqtab.progress import counted
from seqtab.schemas.project.locations import POSTGRES, S3, scheme_of, url_of


def is_delta(location: Path) -> bool:
    """Tell whether a location is the folder of a Delta table on this machine."""
    return not scheme_of(location) and location.is_dir() and (location / DELTA_LOG).is_dir()


def local_files(location: Path) -> list[Path]:
    """Return the files of a path or a glob, which must have at least one."""
    if not (files := on_disk(location).files):
        problem = "the folder has no files" if location.is_dir() else "no such file"
        cure = "Correct the path; one in a project file is relative to that file"
        if re.search(r"\b(dbname|host)=.* \w+=", str(location)):
            cure = "For Postgres, write a URL such as postgresql://user@host:5432/database"
        raise bad_input(location, problem, cure)
    return files


class Copies:
    """The copies that one run or one command makes. Each table is copied once, into `folder`.

    So all its stages see the same rows, even of a table that keeps changing.
    """

    def __init__(self, folder: Path, with_rows: bool = True) -> None:
        self.folder = folder
        self.with_rows = with_rows  # without them, a snapshot only shows the table's columns
        self.origins: dict[Path, str] = {}  # what each copy is a copy of
        self.listings: dict[Path, s3.Listing] = {}  # by location
        self._snapshots: dict[tuple[Path, object, frozenset[str]], Path] = {}
        self._downloads: dict[s3.Remote, Path] = {}

    def keep(self, identity: object, fill: Callable[[Path], None]) -> Path:
        """Return a folder that `fill` has filled. A cache may have one for this `identity`."""
        fill(out := Path(tempfile.mkdtemp(prefix="copy-", dir=self.folder)))
        return out

    @contextmanager
    def files_at(self, location: Path, wanted: Wanted) -> Iterator[list[Path]]:
        """Yield the local files of a table. Errors about a copy name its origin instead.

        A snapshot has only the columns that `wanted` names, or all if it names none.
        """
        files = self.find(location, wanted)
        try:
            yield files
        except InputError as error:
            message = str(error)
            for file in sorted(self.origins.keys() & files, reverse=True):
                message = message.replace(str(file), self.origins[file])
            raise InputError(message) from None

    def find(self, location: Path, wanted: Wanted) -> list[Path]:
        """Return the local files of a table."""
        scheme = scheme_of(location)
        if scheme == POSTGRES:
            return [self._once(self._of_postgres, location, wanted)]
        if is_delta(location):
            return [self._once(self._of_delta, location, wanted)]
        if scheme is None:
            return local_files(location)
        if scheme != S3:
            cure = "Give a path on this machine, or a URL that starts with s3:// or postgresql://"
            raise bad_input(url_of(location) or "", f"seqtab does not read {scheme}://", cure)
        if location not in self.listings:
            self.listings[location] = s3.Listing(location)
        try:
            return self._of_objects(self.listings[location], wanted)
        except Exception:
            del self.listings[location]  # the next attempt must see objects that have changed
            raise

    def _once(self, copy: Callable[[Path, Wanted], Path], location: Path, wanted: Wanted) -> Path:
        # Where no table is named, the section helps to choose one.
        table = location, wanted.reading.table or wanted.reading.query or (wanted.section,)
        whole = self._snapshots.get((*table, frozenset()))
        if not whole and (key := (*table, frozenset(wanted.names))) not in self._snapshots:
            self._snapshots[key] = copy(location, wanted)
        return whole or self._snapshots[key]

    def _of_postgres(self, location: Path, wanted: Wanted) -> Path:
        from seqtab.data.read.places.postgres import copy_table

        # Only its rows show whether a table has changed, so it is always read.
        with tempfile.TemporaryFile(dir=self.folder) as rows:
            copied = copy_table(location, wanted, rows, self.with_rows)

            def fill(out: Path) -> None:
                rows.seek(0)
                with (out / SNAPSHOT).open("wb") as file:
                    shutil.copyfileobj(rows, file)

            return self._noted(self.keep(copied, fill) / SNAPSHOT, copied.name)

    def _of_delta(self, location: Path, wanted: Wanted) -> Path:
        from seqtab.data.read.places.delta import DeltaVersion

        def fill(out: Path) -> None:
            version.copy_to(out / SNAPSHOT, wanted.names, self.with_rows)

        _refuse_query(location, wanted)
        version = DeltaVersion(location, str(location))
        folder = self.keep([str(location), version.identity, sorted(wanted.names)], fill)
        return self._noted(folder / SNAPSHOT, str(location))

    def _of_delta_on_s3(self, location: Path, wanted: Wanted) -> Path:
        def fill(out: Path) -> None:
            from seqtab.data.read.places.delta import DeltaVersion

            with tempfile.TemporaryDirectory(dir=out) as name:
                mirror = Path(name).resolve()
                _in_parallel(lambda remote: s3.download(remote, mirror), log)
                version = DeltaVersion(mirror.joinpath(*location.parts[1:]), url)
                live = set(version.data_files())
                # The log does not name its deletion vectors as paths, so they all come along.
                data = [r for r in objects.values() if r.copy_in(mirror) in live or _is_vector(r)]
                _in_parallel(lambda remote: s3.download(remote, mirror), data)
                version.copy_to(out / SNAPSHOT, wanted.names)

        _refuse_query(location, wanted)
        url, objects = url_of(location) or "", self.listings[location].objects
        log = [each for key, each in objects.items() if key.is_relative_to(location / DELTA_LOG)]
        return self._noted(self.keep([log, sorted(wanted.names)], fill) / SNAPSHOT, url)

    def _of_objects(self, listing: s3.Listing, wanted: Wanted) -> list[Path]:
        if listing.is_delta:
            return [self._once(self._of_delta_on_s3, listing.location, wanted)]
        if not (keys := listing.matches().files):
            raise bad_input(listing.location, "no such object", "Correct the URL")
        return _in_parallel(self._of_object, [listing.objects[key] for key in keys])

    def _of_object(self, remote: s3.Remote) -> Path:
        def fill(out: Path) -> None:
            s3.download(remote, out)

        if remote not in self._downloads:
            self._downloads[remote] = remote.copy_in(self.keep(remote, fill))
        return self._noted(self._downloads[remote], remote.url)

    def _noted(self, file: Path, origin: str) -> Path:
        self.origins[file] = origin
        return file


def _in_parallel(fetch: Callable[[s3.Remote], Path], objects: Sequence[s3.Remote]) -> list[Path]:
    with ThreadPoolExecutor(s3.DOWNLOADS_AT_ONCE) as pool:
        return list(counted("objects", pool.map(fetch, objects), len(objects)))


def _is_vector(remote: s3.Remote) -> bool:
    return Path(remote.url).name.startswith("deletion_vector_")


def _refuse_query(location: Path, wanted: Wanted) -> None:
    if wanted.reading.query:
        raise bad_input(
            location, "a Delta table takes no query", f"Remove `{wanted.section}.query`"
        )
