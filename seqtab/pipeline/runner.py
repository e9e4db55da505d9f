"""What a stage is, and the plain way to run one: in this process, without a cache.

`seqtab run` uses the subclass `PrefectRunner`, which adds the cache, retries and torchrun.
`init`, `check`, the estimator and the Python API use `Runner` itself.
"""

import copy
import functools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from seqtab.data.capacity import DEFAULT, Capacity
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places.copies import Copies
from seqtab.nn.devices import find_gpus
from seqtab.schemas.training import Job

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound="Runner")


class Entry:
    """The folder that a finished stage has filled."""

    def __init__(self, folder: Path, files: dict[str, str], cached: bool) -> None:
        self.folder, self.cached = folder, cached
        self.files = files  # the digest of each file, by its path in the folder

    def only(self, *patterns: str) -> dict[str, str]:
        """Return the digests of some files, for the cache key of a stage that reads no others."""
        return {n: d for n, d in self.files.items() if any(fnmatch(n, p) for p in patterns)}


def folder_of(entry: Entry | None) -> Path | None:
    return entry.folder if entry else None


def scratch_of(out: Path) -> Path:
    """Return the working folder of the stage that is filling `out`. It outlives failed attempts."""
    return out.with_suffix(".scratch")


def stage(function: Callable[Concatenate[R, P], Entry]) -> Callable[Concatenate[R, P], Entry]:
    """Mark a function as a stage, so that its first argument, the runner, decides how it runs.

    A stage passes `Runner.obtain` a `build` function, and imports its library code inside `build`.
    The cache reads those imports to learn what code the stage depends on, and a cached run never
    loads them.
    """

    @functools.wraps(function)
    def call(run: R, /, *args: P.args, **kwargs: P.kwargs) -> Entry:
        return run.call(function, *args, **kwargs)

    return call


class Runner:
    """Runs each stage at once, in a new folder below `folder`."""

    def __init__(self, folder: Path, capacity: Capacity = DEFAULT) -> None:
        self.folder, self.capacity, self.mark = folder, capacity, ""
        self.copies = Copies(folder)

    def call(self, function: Callable[..., Entry], *args: Any, **kwargs: Any) -> Entry:
        """Run a stage's function."""
        return function(self, *args, **kwargs)

    def obtain(
        self,
        stage: str,
        build: Callable[[Path], None],
        reads: object,
        extra_code: Iterable[str] = (),
        files: Sequence[Path] = (),
    ) -> Entry:
        """Return the folder that `build` fills.

        The other arguments make up the cache key: the entries and settings that `build` reads, the
        modules that it runs without importing them, and the user's files that it opens.
        """
        build(out := Path(tempfile.mkdtemp(prefix=f"{stage}-", dir=self.folder)))
        return Entry(out, {file.name: "" for file in out.iterdir()}, cached=False)

    def attempt(self, what: str, work: Callable[[], T]) -> T | None:
        """Do work that the embeddings can go without. A subclass may return None if it fails."""
        return work()

    def marked(self, mark: str) -> Self:
        """Return a runner that shows this after the name of each stage, as a back-test's date."""
        other = copy.copy(self)
        other.mark = mark
        return other

    def files_at(self, location: Path, wanted: Wanted) -> AbstractContextManager[list[Path]]:
        """Provide the local files that a path, a glob or a URL stands for."""
        return self.copies.files_at(location, wanted)

    def ingest_together(self, ingest: Callable[[], T]) -> T:
        """Ingest tables that may share a file. A subclass repeats this if that file changes."""
        return ingest()

    def has_gpu(self) -> bool:
        return find_gpus().usable > 0

    def train(self, title: str, job: Job) -> None:
        self._do(job)

    def export(self, job: Job, rows: int) -> None:
        self._do(job)

    def _do(self, job: Job) -> None:
        from seqtab.train.jobs import do
        from seqtab.train.ranks import Ranks

        do(job, Ranks.alone())
