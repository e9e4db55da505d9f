"""Read integer sequences, and questions about them, exactly."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import get_args

from seqtab.bertis.read.tables import Row, id_in, read_rows, usual_id
from seqtab.bertis.read.text import (
    Place,
    content_lines,
    parse_term,
    parse_terms,
    split_terms,
)
from seqtab.data.read.formats.headers import find_column, folded
from seqtab.data.read.formats.opening import format_of
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.project.bertis import Format
from seqtab.schemas.project.reading import Reading

# Where it was read, its id if the file gives one, and its terms.
Record = tuple[Place, str | None, list[int]]

_STRIPPED_LINE = re.compile(r"(A[0-9]{6,7})(?![^\s,])\s*(.*)")
_B_FILE_NAME = re.compile(r"b([0-9]{6,7})(?![0-9a-z])", re.IGNORECASE)
_STARTS_WITH_TERM = re.compile(r'[\s,"\[{(]*[-+\N{MINUS SIGN}]?\d')
_LINES_TO_DETECT = 100


@dataclass(frozen=True)
class Sequences:
    """In the order of the files and their lines. Ids are unique."""

    ids: list[str]
    terms: list[list[int]]

    def __len__(self) -> int:
        return len(self.ids)


def read_sequences(
    files: list[Path],
    *,
    format: Format | None = None,
    column: str = "sequence",
    id_column: str | None = None,
    **container: str | None,
) -> Sequences:
    """Without `format`, each file's own content and name decide, or it is an error.

    Without `id_column`, a table's `oeis_id` or `id` column is used if it has one. A sequence
    that has no id is named after its place, as in "primes.txt:line 3".
    """
    if format is not None and format not in get_args(Format):
        cure = f"Use one of {', '.join(get_args(Format))}"
        raise bad_input("sequences.format", f"{excerpt(format)} is not a format", cure)
    if not files:
        raise bad_input("sequences.path", "no files were given", "Name at least one")
    wanted = Wanted("sequences", [column], Reading.model_validate(container))
    names = Counter(file.name for file in files)
    places: dict[str, Place] = {}
    sequences: list[list[int]] = []
    for file in files:
        before = len(sequences)
        label = file.name if names[file.name] == 1 else str(file)
        for place, id, terms in _read(file, format, wanted, id_column):
            id = id or (f"{label}:{place.row}" if place.row else label)
            if (first := places.get(id)) is not None:
                where = f"{first.file}, {first.row}" if first.row else first.file
                problem = f"the id {excerpt(id)} was already used ({where})"
                raise place.error(problem, "Keep one of the two, or give each its own id")
            places[id] = place
            sequences.append(terms)
        if len(sequences) == before:
            raise bad_input(file, "there are no sequences in it", "Fill it, or leave it out")
    return Sequences(list(places), sequences)


def read_questions(path: Path) -> list[list[int | None]]:
    """One for each line that is not blank or a comment."""
    questions = [_question(text, place) for place, text in content_lines(path)]
    if not questions:
        raise bad_input(path, "there are no sequences in it", "Write one a line, as in 1,1,2,?,5")
    return questions


def parse_question(text: str) -> list[int | None]:
    """The terms of one sequence, with None for its one `?`."""
    return _question(text, Place(f"the sequence {excerpt(text)}"))


def _question(text: str, place: Place) -> list[int | None]:
    words = split_terms(text, place)
    terms = [None if word == "?" else parse_term(word, i, place) for i, word in enumerate(words, 1)]
    if (gaps := terms.count(None)) != 1:
        cure = "Mark exactly one term with ?, as in 1,1,2,?,5"
        raise place.error(f"{gaps or 'no'} terms are marked with ?", cure)
    if len(terms) == 1:
        raise place.error("there are no known terms", "Give some before or after the ?")
    return terms


def _read(
    file: Path, format: Format | None, wanted: Wanted, id_column: str | None
) -> Iterator[Record]:
    (column,) = wanted.names

    def pick(header: Sequence[str]) -> list[int]:
        named = {"sequences.column": column, "sequences.id": id_column or usual_id(header)}
        return [find_column(file, header, name, key) for key, name in named.items() if name]

    if format is None and (format := format_of(file)) in (None, "csv"):
        format = _detect(file, column)
    assert format
    match format:
        case "stripped":
            return _read_stripped(file)
        case "b-file":
            return _read_b_file(file)
        case "lines":
            return ((place, None, parse_terms(text, place)) for place, text in content_lines(file))
    return (_record(file, row) for row in read_rows(file, format, wanted, pick))


def _record(file: Path, row: Row) -> Record:
    place, sequence = Place(file, row.place, row.names[0]), row.cells[0]
    if isinstance(sequence, list):
        sequence = ",".join(map(str, sequence))
    if sequence is not None and type(sequence) not in (str, int):
        problem = f"the sequence is the {type(sequence).__name__} {excerpt(sequence)}"
        raise place.error(problem, "Store its terms as text, separated by commas")
    terms = parse_terms("" if sequence is None else str(sequence), place)
    if len(row.names) == 1:
        return Place(file, row.place), None, terms
    place = Place(file, row.place, row.names[1])
    return place, id_in(row.cells[1], place, "sequences.id"), terms


def _detect(file: Path, column: str) -> Format:
    lines = list(islice(content_lines(file), _LINES_TO_DETECT))
    if not lines:
        return "lines"
    place, first = lines[0]
    if _STRIPPED_LINE.fullmatch(first):
        return "stripped"
    if _B_FILE_NAME.match(file.name):
        return "b-file"
    named_table = not {".csv", ".tsv"}.isdisjoint(Path(file.name.lower()).suffixes)
    if not _STARTS_WITH_TERM.match(first):
        if named_table or any(folded(column) in folded(text) for _, text in lines):
            return "csv"
        raise place.error(
            f"{excerpt(first)} is neither a sequence nor a header with the column {column!r}",
            "Put # before a comment, or set sequences.format and sequences.column",
        )
    if named_table:
        raise place.error(
            "the table has no header, so its first row or column may or may not be terms",
            f"Add a header with the column {column!r}, or set sequences.format to lines",
        )
    widths = {len(text.replace(",", " ").replace(";", " ").split()) for _, text in lines}
    if len(lines) > 1 and max(widths) <= 2:
        raise place.error(
            "the lines are so short that they may be one sequence or many",
            "Set sequences.format to b-file (an index and a term on each line) or to lines",
        )
    return "lines"


def _read_stripped(file: Path) -> Iterator[Record]:
    for place, text in content_lines(file):
        found = _STRIPPED_LINE.fullmatch(text)
        if found is None:
            cure = "Write it like 'A000045 ,0,1,1,2,', or set sequences.format"
            raise place.error(f"{excerpt(text)} does not start with an A-number", cure)
        yield place, found[1], parse_terms(found[2], place)


def _read_b_file(file: Path) -> Iterator[Record]:
    terms: list[int] = []
    expected = None
    for place, text in content_lines(file):
        words = split_terms(text, place)
        if len(words) != 2:
            cure = "Give an index and one term, or set sequences.format if this is no b-file"
            raise place.error(f"{excerpt(text)} is not a line of a b-file", cure)
        if not re.fullmatch(r"-?[0-9]{1,100}", words[0]):
            cure = "Start the line with an integer, or with # if it is a comment"
            raise place.error(f"the index is {excerpt(words[0])}", cure)
        index = int(words[0])
        if expected is not None and index != expected:
            cure = "List every index once and in order, or end the file before this line"
            raise place.error(f"the index is {index}, but {expected} comes next", cure)
        expected = index + 1
        terms.append(parse_term(words[1], index, place))
    if terms:
        name = _B_FILE_NAME.match(file.name)
        yield Place(file), f"A{name[1]}" if name else None, terms
