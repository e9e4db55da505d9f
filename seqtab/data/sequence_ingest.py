"""The ingest stage of the bertis flow."""

from pathlib import Path

from seqtab.data.categories import read_categories
from seqtab.data.corpus import Corpus
from seqtab.data.sequences import read_sequences
from seqtab.schemas.reading import Container
from seqtab.schemas.sequence_project import CategoryFile, SequenceFiles


def ingest(source: SequenceFiles | CategoryFile, files: list[Path], out: Path) -> None:
    if isinstance(source, CategoryFile):
        return read_categories(files, source).save(out)
    container = source.model_dump(include=set(Container.model_fields))
    found = read_sequences(
        files, format=source.format, column=source.column, id_column=source.id, **container
    )
    Corpus.build(found.ids, found.terms).save(out)
