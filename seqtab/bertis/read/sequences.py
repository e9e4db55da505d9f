"""Reads files of integer sequences in every format, and files of questions about them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from seqtab.bertis.read.tables import SelectedCells, default_id_column, parse_id, read_rows
from seqtab.bertis.read.text import Location, content_lines, parse_term, parse_terms, split_terms
from seqtab.data.read.formats.headers import find_column, folded
from seqtab.data.read.formats.opening import FORMATS, Format, format_of
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.project.reading import Reading

# One sequence: where it was read, its id if the file gives one, and its terms.
_Record = tuple[Location, str | None, list[int]]

_FORMATS = ("stripped", "b-file", "lines", *FORMATS)
_STRIPPED_LINE = re.compile(r"(A[0-9]{6,7})(?![^\s,])\s*(.*)")
_B_FILE_NAME = re.compile(r"b([0-9]{6,7})(?![0-9a-z])", re.IGNORECASE)
_STARTS_WITH_TERM = re.compile(r'[\s,"\[{(]*[-+\N{MINUS SIGN}]?\d')
_LINES_TO_DETECT = 100


class Sequences(NamedTuple):
    """Sequences and their unique ids, in the order of the files and their lines."""

    ids: list[str]
    terms: list[list[int]]


def read_sequences(
    files: list[Path],
    *,
    format: Format | None = None,
    column: str = "sequence",
    id_column: str | None = None,
    **container: str | None,
) -> Sequences:
    """Read the sequences of all files. Without `format`, each file's content and name decide.

    Without `id_column`, a table's `oeis_id` or `id` column is used if it has one. A sequence
    that has no id is named after its location, as in "primes.txt:line 3".
    """
    if format is not None and format not in _FORMATS:
        cure = f"Use one of {', '.join(_FORMATS)}"
        raise bad_input("sequences.format", f"{excerpt(format)} is not a format", cure)
    if not files:
        raise bad_input("sequences.path", "no files were given", "Name at least one")
    wanted = Wanted("sequences", [column], Reading.model_validate(container))
    names = Counter(file.name for file in files)
    locations: dict[str, Location] = {}
    sequences: list[list[int]] = []
    for file in files:
        before = len(sequences)
        label = file.name if names[file.name] == 1 else str(file)
        for where, id, terms in _read_file(file, format, wanted, id_column):
            id = id or (f"{label}:{where.row}" if where.row else label)
            if (first := locations.get(id)) is not None:
                earlier = f"{first.file}, {first.row}" if first.row else first.file
                problem = f"the id {excerpt(id)} was already used ({earlier})"
                raise where.error(problem, "Keep one of the two, or give each its own id")
            locations[id] = where
            sequences.append(terms)
        if len(sequences) == before:
            raise bad_input(file, "there are no sequences in it", "Fill it, or leave it out")
    return Sequences(list(locations), sequences)


def read_questions(path: Path) -> list[list[int | None]]:
    """Read a question from each line that is not blank or a comment."""
    questions = [_parse_question(text, where) for where, text in content_lines(path)]
    if not questions:
        raise bad_input(path, "there are no sequences in it", "Write one a line, as in 1,1,2,?,5")
    return questions


def parse_question(text: str) -> list[int | None]:
    """Return the terms of one sequence, with None for its `?`, or else after its end."""
    return _parse_question(text, Location(f"the sequence {excerpt(text)}"))


def _parse_question(text: str, where: Location) -> list[int | None]:
    words = split_terms(text, where)
    terms = [None if word == "?" else parse_term(word, i, where) for i, word in enumerate(words, 1)]
    if not (gaps := terms.count(None)):
        return [*terms, None]
    if gaps > 1:
        cure = "Mark one term with ?, as in 1,1,2,?,5, or none to ask for the next term"
        raise where.error(f"{gaps} terms are marked with ?", cure)
    if len(terms) == 1:
        raise where.error("there are no known terms", "Give some before or after the ?")
    return terms


def _read_file(
    file: Path, format: Format | None, wanted: Wanted, id_column: str | None
) -> Iterator[_Record]:
    (column,) = wanted.names

    def pick(header: Sequence[str]) -> list[int]:
        named = {"sequences.column": column, "sequences.id": id_column or default_id_column(header)}
        return [find_column(file, header, name, key) for key, name in named.items() if name]

    match format := format or _detect_format(file, column):
        case "stripped":
            return _read_stripped(file)
        case "b-file":
            return _read_b_file(file)
        case "lines":
            return ((where, None, parse_terms(text, where)) for where, text in content_lines(file))
    return (_parse_row(file, row) for row in read_rows(file, format, wanted, pick))


def _parse_row(file: Path, row: SelectedCells) -> _Record:
    where, sequence = Location(file, row.label, row.names[0]), row.cells[0]
    if isinstance(sequence, list):
        sequence = ",".join(map(str, sequence))
    if sequence is not None and type(sequence) not in (str, int):
        problem = f"the sequence is the {type(sequence).__name__} {excerpt(sequence)}"
        raise where.error(problem, "Store its terms as text, separated by commas")
    terms = parse_terms("" if sequence is None else str(sequence), where)
    if len(row.names) == 1:
        return Location(file, row.label), None, terms
    where = Location(file, row.label, row.names[1])
    return where, parse_id(row.cells[1], where, "sequences.id"), terms


def _detect_format(file: Path, column: str) -> Format:
    """Tell the format from the file's name and first lines, or refuse it if it is ambiguous."""
    table_format = format_of(file)
    if table_format is not None and table_format != "csv":
        return table_format
    lines = list(islice(content_lines(file), _LINES_TO_DETECT))
    if not lines:
        return "lines"
    where, first = lines[0]
    if _STRIPPED_LINE.fullmatch(first):
        return "stripped"
    if _B_FILE_NAME.match(file.name):
        return "b-file"
    named_table = not {".csv", ".tsv"}.isdisjoint(Path(file.name.lower()).suffixes)
    if not _STARTS_WITH_TERM.match(first):
        if named_table or any(folded(column) in folded(text) for _, text in lines):
            return "csv"
        raise where.error(
            f"{excerpt(first)} is neither a sequence nor a header with the column {column!r}",
            "Put # before a comment, or set sequences.format and sequences.column",
        )
    if named_table:
        raise where.error(
            "the table has no header, so its first row or column may or may not be terms",
            f"Add a header with the column {column!r}, or set sequences.format to lines",
        )
    widths = {len(text.replace(",", " ").replace(";", " ").split()) for _, text in lines}
    if len(lines) > 1 and max(widths) <= 2:
        raise where.error(
            "the lines are so short that they may be one sequence or many",
            "Set sequences.format to b-file (an index and a term on each line) or to lines",
        )
    return "lines"


def _read_stripped(file: Path) -> Iterator[_Record]:
    """Read the format of the OEIS's bulk download: an A-number and its terms on each line."""
    for where, text in content_lines(file):
        found = _STRIPPED_LINE.fullmatch(text)
        if found is None:
            cure = "Write it like 'A000045 ,0,1,1,2,', or set sequences.format"
            raise where.error(f"{excerpt(text)} does not start with an A-number", cure)
        yield where, found[1], parse_terms(found[2], where)


def _read_b_file(file: Path) -> Iterator[_Record]:
    """Read an OEIS b-file, which holds one sequence: an index and a term on each line."""
    terms: list[int] = []
    expected = None
    for where, text in content_lines(file):
        words = split_terms(text, where)
        if len(words) != 2:
            cure = "Give an index and one term, or set sequences.format if this is not a b-file"
            raise where.error(f"{excerpt(text)} is not a line of a b-file", cure)
        if not re.fullmatch(r"-?[0-9]{1,100}", words[0]):
            cure = "Start the line with an integer, or with # if it is a comment"
            raise where.error(f"the index is {excerpt(words[0])}", cure)
        index = int(words[0])
        if expected is not None and index != expected:
            cure = "List every index once and in order, or end the file before this line"
            raise where.error(f"the index is {index}, but {expected} comes next", cure)
        expected = index + 1
        terms.append(parse_term(words[1], index, where))
    if terms:
        name = _B_FILE_NAME.match(file.name)
        yield Location(file), f"A{name[1]}" if name else None, terms
