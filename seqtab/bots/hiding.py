"""Takes the events that define the known humans out of a log, before the bot score reads it.

Otherwise the score would only learn that everyone else lacks such an event.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from seqtab.data.capacity import DEFAULT, Capacity
from seqtab.data.encode.stage import encode
from seqtab.data.model_folder import SavedEncoding
from seqtab.data.prepare.conditions import matching_rows
from seqtab.data.scans import read
from seqtab.data.tables import Tables, shards_of
from seqtab.schemas.tables import Source


def encode_without(
    where: str,
    source: Source,
    tables: Tables,
    arrays: Path,
    saved: SavedEncoding,
    out: Path,
    capacity: Capacity = DEFAULT,
) -> None:
    """Write the same users and rows as in `arrays`, but without the events that meet `where`."""
    with tempfile.TemporaryDirectory(dir=out) as name:
        shutil.copy(tables.events / "table.json", name)
        for file in shards_of(tables.events):
            events = read(file)
            kept = np.ones(len(events), bool)
            kept[matching_rows(events.to_arrow(), source, where, "bots.humans.where")] = False
            events.filter(kept).write_parquet(Path(name, file.name))
        encode(Path(name), tables.users, out, None, saved, capacity, tables.at, users_of=arrays)
