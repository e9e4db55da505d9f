"""Reads the labels of sequences: a table with an id column and yes-or-no categories."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.read.tables import ID_COLUMNS, default_id_column, parse_id, read_rows
from seqtab.bertis.read.text import Location
from seqtab.data.read.formats.headers import find_column, folded
from seqtab.data.read.formats.opening import format_of
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.numbers import FALSE, NULLS, TRUE
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.base import Schema
from seqtab.schemas.project.bertis import CategoryFile
from seqtab.schemas.project.reading import Reading

UNKNOWN = -1
_WORDS = dict.fromkeys(TRUE, 1) | dict.fromkeys(FALSE, 0)
_GRADE = re.compile(r"(-?[0-9]{1,18})([.,]00?|\.0*)?")


class _CategoryNames(Schema):
    ids: list[str]
    names: list[str]


class Categories(NamedTuple):
    """The labels of every id that the table has."""

    ids: list[str]
    names: list[str]
    values: NDArray[np.int8]  # [ids, names] 1, 0 or UNKNOWN

    def save(self, folder: Path) -> None:
        _CategoryNames(ids=self.ids, names=self.names).write(folder / "categories.json")
        np.save(folder / "categories.npy", self.values)

    @classmethod
    def load(cls, folder: Path) -> Self:
        index = _CategoryNames.read(folder / "categories.json")
        return cls(index.ids, index.names, np.load(folder / "categories.npy"))

    def of(self, ids: Sequence[str]) -> NDArray[np.int8]:
        """Return the [ids, names] labels of these ids, with UNKNOWN for an id that has no row."""
        row_of = {id: row for row, id in enumerate(self.ids)}
        padded = np.pad(self.values, ((0, 1), (0, 0)), constant_values=UNKNOWN)
        return padded[[row_of.get(id, -1) for id in ids]]


def read_categories(files: Sequence[Path], settings: CategoryFile) -> Categories:
    if len(files) > 1:
        raise bad_input(settings.path, f"this names {len(files)} files", "Give one file of labels")
    (file,) = files

    def pick(header: Sequence[str]) -> list[int]:
        id_name = settings.id or default_id_column(header) or "id"
        id = find_column(file, header, id_name, "labels.id")
        others = [n for n in header if n != header[id] and folded(n) not in ("sequence", "")]
        if not (names := settings.columns or others):
            raise bad_input(file, "there is no column of labels", "Add one, of 0 and 1")
        return [id, *(find_column(file, header, name, "labels.columns") for name in names)]

    wanted = Wanted("labels", [settings.id] if settings.id else ID_COLUMNS, Reading.of(settings))
    row_of: dict[str, str] = {}
    values, names = [], []
    for row in read_rows(file, format_of(file) or "csv", wanted, pick):
        where = Location(file, row.label, row.names[0])
        id = parse_id(row.cells[0], where, "labels.id")
        names = row.names[1:]
        if id in row_of:
            raise where.error(f"{excerpt(id)} is also in {row_of[id]}", "Keep one row for each id")
        row_of[id] = row.label
        labels = [_parse_label(cell, settings.yes_from) for cell in row.cells[1:]]
        if None in labels:
            index = labels.index(None)
            raise Location(file, row.label, names[index]).error(
                f"expected a label, found {excerpt(row.cells[index + 1])}",
                "Write 0 or 1; for whole grades set labels.yes_from to the lowest that means yes; "
                "or list the labels in labels.columns",
            )
        values.append(labels)
    if not values:
        raise bad_input(file, "there are no rows", "Export it again")
    return Categories(list(row_of), names, np.array(values, np.int8))


def _parse_label(cell: object, yes_from: int | None) -> int | None:
    """Return 1, 0 or UNKNOWN, or None if the cell is not a valid label."""
    if type(cell) is not int:
        text = "" if cell is None else str(cell).strip().lower()
        if text in NULLS:
            return UNKNOWN
        if text in _WORDS:
            return _WORDS[text]
        if not (grade := _GRADE.fullmatch(text)):
            return None
        cell = int(grade[1])
    if yes_from is not None:
        return int(cell >= yes_from)
    return cell if cell in (0, 1) else None
