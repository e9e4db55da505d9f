"""Yes-or-no categories of sequences, from a table with a row for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.read.tables import USUAL_IDS, id_in, read_rows, usual_id
from seqtab.bertis.read.text import Place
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


class _Index(Schema):
    ids: list[str]
    names: list[str]


class Categories(NamedTuple):
    ids: list[str]
    names: list[str]
    values: NDArray[np.int8]  # [ids, names] 1, 0 or UNKNOWN

    def save(self, folder: Path) -> None:
        _Index(ids=self.ids, names=self.names).write(folder / "categories.json")
        np.save(folder / "categories.npy", self.values)

    @classmethod
    def load(cls, folder: Path) -> Self:
        index = _Index.read(folder / "categories.json")
        return cls(index.ids, index.names, np.load(folder / "categories.npy"))

    def of(self, ids: Sequence[str]) -> NDArray[np.int8]:
        """[ids, names], UNKNOWN for an id that has no row."""
        row_of = {id: row for row, id in enumerate(self.ids)}
        padded = np.pad(self.values, ((0, 1), (0, 0)), constant_values=UNKNOWN)
        return padded[[row_of.get(id, -1) for id in ids]]


def read_categories(files: Sequence[Path], settings: CategoryFile) -> Categories:
    if len(files) > 1:
        raise bad_input(settings.path, f"this names {len(files)} files", "Give one file of labels")
    (file,) = files

    def pick(header: Sequence[str]) -> list[int]:
        id = find_column(file, header, settings.id or usual_id(header) or "id", "labels.id")
        others = [n for n in header if n != header[id] and folded(n) not in ("sequence", "")]
        if not (names := settings.columns or others):
            raise bad_input(file, "there is no column of labels", "Add one, of 0 and 1")
        return [id, *(find_column(file, header, name, "labels.columns") for name in names)]

    wanted = Wanted("labels", [settings.id] if settings.id else USUAL_IDS, Reading.of(settings))
    places: dict[str, str] = {}
    values, names = [], []
    for row in read_rows(file, format_of(file) or "csv", wanted, pick):
        place = Place(file, row.place, row.names[0])
        id, names = id_in(row.cells[0], place, "labels.id"), row.names[1:]
        if id in places:
            raise place.error(f"{excerpt(id)} is also in {places[id]}", "Keep one row for each id")
        places[id] = row.place
        labels = [_label(cell, settings.yes_from) for cell in row.cells[1:]]
        if None in labels:
            index = labels.index(None)
            raise Place(file, row.place, names[index]).error(
                f"expected a label, found {excerpt(row.cells[index + 1])}",
                "Write 0 or 1; for whole grades set labels.yes_from to the lowest that means yes; "
                "or list the labels in labels.columns",
            )
        values.append(labels)
    if not values:
        raise bad_input(file, "there are no rows", "Export it again")
    return Categories(list(places), names, np.array(values, np.int8))


def _label(cell: object, yes_from: int | None) -> int | None:
    """None if the cell is no label."""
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
