"""Defines `seqtab.load`, which needs neither Prefect nor the training files."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from seqtab.data.model_folder import SavedModel, flow_of

if TYPE_CHECKING:
    from seqtab.inference.events import EventModel
    from seqtab.inference.sequences import SequenceModel


def load(folder: str | PathLike[str]) -> "EventModel | SequenceModel":
    """Open a model folder, of either event logs or integer sequences."""
    path = Path(folder).expanduser()
    # Imported late, so that neither flow waits for the other's imports.
    if flow_of(path) == "ads":
        from seqtab.inference.events import EventModel

        return EventModel(SavedModel.open(path))
    from seqtab.inference.sequences import SequenceModel

    return SequenceModel(path)
