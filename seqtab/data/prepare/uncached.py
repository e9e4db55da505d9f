"""The first stages in one call, for what runs without Prefect and its cache."""

from collections.abc import Mapping
from pathlib import Path

from seqtab.data.capacity import DEFAULT, Capacity
from seqtab.data.prepare.ingest import ingest
from seqtab.data.prepare.sources import locations_of
from seqtab.data.prepare.validate import validate
from seqtab.data.read.files import file_warnings, find_files
from seqtab.data.tables import Tables
from seqtab.schemas.tables import Source


def ingested(sources: Mapping[str, Source], folder: Path, capacity: Capacity = DEFAULT) -> Tables:
    for name, source in sources.items():
        (folder / name).mkdir()
        ingest(source, find_files(source.location), folder / name, capacity)
    return Tables(**{name: folder / name for name in sources})


def valid_tables(
    sources: Mapping[str, Source], folder: Path, capacity: Capacity = DEFAULT
) -> Tables:
    """`folder` also gets profile.json."""
    tables = ingested(sources, folder, capacity)
    places = {name: source.location for name, source in sources.items()}
    validate(tables, places, folder, capacity, file_warnings(locations_of(sources)))
    return tables
