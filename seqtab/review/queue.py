"""Decides whom to review next, and keeps each verdict."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from filelock import FileLock

from seqtab.bots.learning import Pick, Picker
from seqtab.bots.scoring import embedding_scores
from seqtab.bots.verdicts import AT_RANDOM, BOT, BY_SCORE, HUMAN, VerdictFile, reviewed_among
from seqtab.errors import bad_input, excerpt
from seqtab.review.users import ReviewedUsers

SKIP = "skip"


class ReviewQueue:
    """The file is the only record of the verdicts, and is read again for every request.

    So it does not matter what other tabs, servers or editors have done in the meantime.
    """

    def __init__(self, users: ReviewedUsers, path: Path, user_column: str) -> None:
        self.users, self.path, self.user_column = users, path, user_column
        self.lock = threading.Lock()
        self.skipped: list[int] = []  # until the server stops
        self.done: list[tuple[str, str, str]] = []  # the arguments of `judge`, for `undo`
        # The queue learns from all the verdicts afresh, so it starts from the score without any.
        learned = users.rule.tensors.get("verdicts", np.zeros(users.vectors.shape[1] + 1))
        base = users.scores - embedding_scores(users.vectors, learned, ())
        linear = embedding_scores(users.vectors, users.rule.tensors["linear"], ())
        limit = np.inf if users.rule.rule.limit is None else users.rule.rule.limit
        self.picker = Picker(
            users.vectors, base, users.scores - linear, users.known, users.events, limit
        )
        self.example = users.card(users.typical_human) | {"known": bool(users.known.any())}

    def state(self) -> dict[str, Any]:
        with self._file() as file:
            return self._state(file)

    def judge(self, id_: str, verdict: str, picked: str) -> dict[str, Any]:
        """Keep a verdict or a skip, and return the next state. A verdict is never overwritten."""
        user = self._index_of(id_)
        with self._file() as file:
            if earlier := file.verdicts().get(id_):
                marked = f"{excerpt(id_)} was already marked {BOT if earlier.is_bot else HUMAN}"
                return self._state(file, notice=f"{marked}, perhaps in another tab. That was kept.")
            if verdict == SKIP:
                self.skipped.append(user)
            else:
                file.add(id_, verdict, picked)
                file.write()
            self.done.append((id_, picked, verdict))
            return self._state(file)

    def undo(self) -> dict[str, Any]:
        """Take back the last verdict or skip, and return to its user."""
        with self._file() as file:
            # After a restart, the page's own verdicts are undone from the end of the file.
            own = [(each.user, each.picked, "") for each in file.verdicts().values() if each.picked]
            if not (history := self.done or own):
                return self._state(file, notice="There is nothing to undo.")
            id_, picked, verdict = history[-1]
            user = self._index_of(id_)
            if verdict == SKIP:
                self.skipped.remove(user)
            else:
                file.remove(id_)
                file.write()
            history.pop()
            return self._state(file, Pick(user, picked == AT_RANDOM), f"Undone for {excerpt(id_)}.")

    @contextmanager
    def _file(self) -> Iterator[VerdictFile]:
        with self.lock, FileLock(self.path.with_name(f".{self.path.name}.lock")):
            yield VerdictFile.read(self.path, self.user_column)

    def _state(
        self, file: VerdictFile, pick: Pick | None = None, notice: str = ""
    ) -> dict[str, Any]:
        """Describe the next user, or the one in `pick`, for the page."""
        users, card = self.users, None
        verdicts, warnings = file.matched(users.ids.lazy(), bool(users.rule.arrays.clock.lookback))
        reviewed = reviewed_among(np.arange(len(users.ids)), verdicts)
        scores, wanted = self.picker.scores(reviewed), users.events > 0
        wanted[self.skipped] = False
        if pick := pick or self.picker.pick(scores, reviewed, wanted):
            card = users.card(pick.user) | {
                "picked": AT_RANDOM if pick.at_random else BY_SCORE,
                "rank": int((scores > scores[pick.user]).sum()) + 1,
                "flagged": None if users.rule.rule.cut is None else bool(users.flagged[pick.user]),
            }
        counts = {name: int(mask.sum()) for name, mask in reviewed._asdict().items()}
        return {
            "user": card,
            "example": self.example,
            "counts": counts | {"users": len(scores)},
            "notices": [*filter(None, [notice]), *warnings],
        }

    def _index_of(self, id_: str) -> int:
        if (index := self.users.ids.select(pl.col("id").index_of(pl.lit(id_))).item()) is None:
            raise bad_input(excerpt(id_), "there is no such user in the data", "Reload the page")
        return index
