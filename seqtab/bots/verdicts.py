"""Reads and writes the file of verdicts, in which a reviewer marks users as bots or humans."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from seqtab.bots.learning import Reviewed
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.headers import find_column, matching
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.formats.text import WINDOWS
from seqtab.data.replacing import replacing
from seqtab.data.spreadsheets import escape_formulas
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.project.reading import Reading

BOT, HUMAN = "bot", "human"
BY_SCORE, AT_RANDOM = "score", "random"
_COLUMNS = ["verdict", "picked"]
_KEY = "bots.verdicts"
_AS_TEXT = "Ids match as text, and a spreadsheet may drop leading zeros or round long numbers"


class Verdict(NamedTuple):
    user: str
    is_bot: bool
    picked: str  # how the user came to be reviewed, or empty if the file does not say
    place: str  # of its row


@dataclass
class VerdictFile:
    """The rows of the file, with any further columns that the reviewer has added."""

    path: Path
    header: list[str]
    columns: list[int]  # of the user, the verdict and `picked`
    rows: list[tuple[str, list[str]]] = field(default_factory=list)  # the places and the cells
    delimiter: str = ","
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path, user_column: str) -> Self:
        """Read the file, in any form that a spreadsheet saves. It need not exist yet."""
        names = [user_column, *_COLUMNS]
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return cls(path, names, [0, 1, 2])
        table = Delimited(path, Wanted(_KEY, names[:2], Reading()))
        header, width = list(table.header), len(table.header)
        header += [] if matching(names[2], header, names) else names[2:]
        columns = [find_column(path, header, name, _KEY, names) for name in names]
        rows = [
            (place, [str(cell or "") for cell in cells] + [""] * (len(header) - width))
            for place, cells in table.rows(range(width))
        ]
        return cls(path, header, columns, rows, table.delimiter, table.encoding)

    def verdicts(self) -> dict[str, Verdict]:
        """Return the verdicts by user, in the file's order. A row without a verdict has none."""
        found: dict[str, Verdict] = {}
        for place, cells in self.rows:
            user, word, picked = (cells[column].strip() for column in self.columns)
            if not word:
                continue
            for index, cell, allowed in (
                (1, word, (BOT, HUMAN)),
                (2, picked, (BY_SCORE, AT_RANDOM, "")),
            ):
                if cell.lower() not in allowed:
                    cure = f"Write {allowed[0]} or {allowed[1]}, or leave the cell empty"
                    raise self._refusal(index, place, f"found {excerpt(cell)}", cure)
            if not user:
                raise self._refusal(0, place, "there is no user", "Fill it in, or remove the row")
            verdict = Verdict(_unescaped(user), word.lower() == BOT, picked.lower(), place)
            if (first := found.setdefault(verdict.user, verdict)).is_bot != verdict.is_bot:
                problem = f"{excerpt(user)} has the opposite verdict in {first.place}"
                raise self._refusal(1, place, problem, "Keep one of the two rows")
        return found

    def add(self, user: str, verdict: str, picked: str) -> None:
        cells = [""] * len(self.header)
        safe = escape_formulas(pl.Series([user])).item()
        for column, text in zip(self.columns, (safe, verdict, picked), strict=True):
            cells[column] = text
        self.rows.append(("", cells))

    def remove(self, user: str) -> None:
        self.rows = [r for r in self.rows if _unescaped(r[1][self.columns[0]].strip()) != user]

    def write(self) -> None:
        """Replace the file in one step, and return only once it is on the disk."""
        text, header = io.StringIO(), list(self.header)
        rows = csv.writer(text, delimiter=self.delimiter, lineterminator="\n")
        rows.writerows([header, *(cells for _, cells in self.rows)])
        with replacing(self.path) as draft:
            draft.write_bytes(self._encoded(text.getvalue()))

    def _encoded(self, text: str) -> bytes:
        if self.encoding != WINDOWS:
            # Without the byte order mark, Excel would take UTF-8 for a local encoding.
            return text.encode("utf-8" if text.isascii() else "utf-8-sig")
        try:  # It may really be another local encoding, whose notes survive only as the same bytes.
            return text.encode(WINDOWS)
        except UnicodeEncodeError:
            problem = f"this user's id cannot be written in the file's encoding, {WINDOWS}"
            raise bad_input(self.path, problem, "Save the file as CSV in UTF-8") from None

    def matched(self, ids: pl.LazyFrame, lookback: bool) -> tuple[pl.DataFrame, list[str]]:
        """Find the users of the verdicts among `ids`. Return their `row`s, and any warning.

        A user who is not there is usually a typo, and an error. But users also leave a `lookback`
        or a rolling export, and their old verdicts must not stop a nightly run. Nobody
        has left if no user at all is there, or if an id has only lost its leading zeros.
        """
        verdicts = self.verdicts()
        schema = {"id": pl.String, "is_bot": pl.Boolean, "picked": pl.String, "place": pl.String}
        table = pl.DataFrame(list(verdicts.values()), schema, orient="row")
        found = ids.with_row_index("row").join(table.lazy(), "id").collect().sort("row")
        absent = table.join(found, "id", "anti", maintain_order="left")
        unpadded = ids.filter(pl.col("id").str.starts_with("0")).select(
            pl.col("id").str.strip_chars_start("0")
        )
        damaged = absent.lazy().join(unpadded, "id", "semi", maintain_order="left").collect()
        mistaken = absent if found.is_empty() else absent.filter(picked="")
        for user, _, _, place in (damaged if lookback else damaged.vstack(mistaken)).iter_rows():
            problem = f"the user {excerpt(user)} is not in the data"
            raise self._refusal(0, place, problem, f"Correct it, or remove the row. {_AS_TEXT}")
        return found, list(self._warnings(absent))

    def _warnings(self, absent: pl.DataFrame) -> Iterator[str]:
        for user, _, _, place in absent.head(1).iter_rows():
            more = f", like {len(absent) - 1:,} more" if len(absent) > 1 else ""
            yield (
                f"{self.path.name}, {place}: the user {excerpt(user)} is not in the data, so this "
                f"verdict is not used{more}. {_AS_TEXT}."
            )

    def _refusal(self, column: int, place: str, problem: str, cure: str) -> Exception:
        return bad_input(
            self.path, problem, cure, column=self.header[self.columns[column]], row=place
        )


def verdicts_in(
    path: Path | None, user_column: str, ids: pl.LazyFrame, lookback: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Do as `VerdictFile.matched` does, for a project that may have no such file."""
    file = VerdictFile.read(path, user_column) if path else VerdictFile(Path(), [], [])
    found, notes = file.matched(ids, lookback)
    if path and not path.exists():
        notes.append(
            f"There is no {path.name} yet, so no verdict is used. `seqtab review` writes it."
        )
    return found, notes


def reviewed_among(rows: np.ndarray, verdicts: pl.DataFrame) -> Reviewed:
    """Turn the result of `VerdictFile.matched` into masks over some rows of the arrays."""
    is_bot, at_random = pl.col("is_bot"), pl.col("picked") == AT_RANDOM
    return Reviewed(
        *(np.isin(rows, verdicts.filter(each)["row"]) for each in (is_bot, ~is_bot, at_random))
    )


def _unescaped(user: str) -> str:
    """Undo `escape_formulas`, which a spreadsheet may have done already."""
    return (
        user[1:]
        if user[:1] == "'" and escape_formulas(pl.Series([user[1:]])).item() == user
        else user
    )
