"""Self-supervised embeddings of event logs and integer sequences.

`load` and `InputError` are public. Every module is internal.
"""

from os import PathLike
from typing import TYPE_CHECKING

from seqtab.errors import InputError

if TYPE_CHECKING:
    from seqtab.api import SequenceModel

__all__ = ["InputError", "load"]


def load(folder: str | PathLike[str]) -> "SequenceModel":
    """Open a model folder."""
    from seqtab import api  # late, so that the command line starts without torch

    return api.load(folder)
