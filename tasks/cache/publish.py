"""Copies finished results from the store to the user's folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from seqtab.data.replacing import sync
from seqtab.pipeline.runner import Entry
from seqtab.schemas.results.record import RECORD
from seqtab.tasks.cache.resources import reporting_exhaustion
from seqtab.tasks.cache.store import Store


class Publication:
    """Collects the changes to the folder `out`, which `commit` then makes together."""

    def __init__(self, store: Store, out: Path) -> None:
        self.store, self.out = store, out
        self.files: dict[Path, tuple[Path, str]] = {}  # each target's source and digest
        self.withdrawn: list[Path] = []

    def add(self, entry: Entry, *patterns: str, into: str = "") -> None:
        """Publish the entry's files that match the patterns, in the subfolder `into`."""
        for name, digest in entry.only(*patterns).items():
            self.files[self.out / into / name] = (entry.folder / name, digest)

    def withdraw(self, *names: str) -> None:
        """Remove these files of an earlier run, unless they are added again."""
        self.withdrawn += [self.out / name for name in names]

    def would_change(self, name: str) -> bool:
        """Tell whether `commit` would replace or add any file of this name."""
        return any(self._differs(target) for target in self.files if target.name == name)

    def commit(self, outdated: Sequence[str] = ()) -> None:
        """Copy the files that have changed, and remove the withdrawn ones.

        Every copy is made before any is renamed into place, so a full disk leaves earlier results
        intact. run.json is removed first and renamed last, so it never describes a mix of runs.
        `outdated` names files that describe the earlier results, and are removed if those change.
        """
        drafts = {}
        with reporting_exhaustion(self.out), FileLock(self.store.folder / "publish.lock"):
            try:
                for target, (source, _) in self.files.items():
                    if self._differs(target):
                        target.parent.mkdir(parents=True, exist_ok=True)
                        drafts[target] = target.with_name(f".{target.name}.new")
                        shutil.copyfile(source, drafts[target])
                        sync(drafts[target])
                if (record := self.out / RECORD) in drafts or (drafts and outdated):
                    for name in (RECORD, *outdated):
                        (self.out / name).unlink(missing_ok=True)
                for stale in set(self.withdrawn) - set(self.files):
                    stale.unlink(missing_ok=True)
                for target in sorted(drafts, key=lambda target: target == record):
                    drafts[target].replace(target)
            finally:
                for draft in drafts.values():
                    draft.unlink(missing_ok=True)

    def _differs(self, target: Path) -> bool:
        return not (target.is_file() and self.store.digest(target) == self.files[target][1])
