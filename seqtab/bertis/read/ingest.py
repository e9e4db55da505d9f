"""The ingest stage of the bertis flow, which reads and saves the sequences, labels or names."""

from pathlib import Path

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.read.categories import read_categories
from seqtab.bertis.read.names import read_names, save_names
from seqtab.bertis.read.sequences import read_sequences
from seqtab.schemas.project.bertis import CategoryFile, NamesFile, SourceFile
from seqtab.schemas.project.reading import Container


def ingest(source: SourceFile, files: list[Path], out: Path) -> None:
    if isinstance(source, CategoryFile):
        return read_categories(files, source).save(out)
    if isinstance(source, NamesFile):
        return save_names(read_names(files), out)
    container = source.model_dump(include=set(Container.model_fields))
    found = read_sequences(
        files, format=source.format, column=source.column, id_column=source.id, **container
    )
    Corpus.build(found.ids, found.terms).save(out)
