"""The ingest stage of the bertis flow, which reads and saves the sequences or their labels."""

from pathlib import Path

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.read.categories import read_categories
from seqtab.bertis.read.sequences import read_sequences
from seqtab.schemas.project.bertis import CategoryFile, SequenceFiles
from seqtab.schemas.project.reading import Container


def ingest(source: SequenceFiles | CategoryFile, files: list[Path], out: Path) -> None:
    if isinstance(source, CategoryFile):
        return read_categories(files, source).save(out)
    container = source.model_dump(include=set(Container.model_fields))
    found = read_sequences(
        files, format=source.format, column=source.column, id_column=source.id, **container
    )
    Corpus.build(found.ids, found.terms).save(out)
