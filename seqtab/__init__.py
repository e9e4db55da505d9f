"""Self-supervised embeddings of event logs and integer sequences.

The names in `__all__` are public. Every module is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from seqtab.errors import InputError, InputWarning

if TYPE_CHECKING:
    from seqtab.api import load
    from seqtab.inference.estimator import UserEmbedder
    from seqtab.inference.search.lookalikes import lookalikes
    from seqtab.inference.search.similar import similar
    from seqtab.notebook.running import run

__all__ = ["InputError", "InputWarning", "UserEmbedder", "load", "lookalikes", "run", "similar"]
# Imported when asked for, so that the command line and training nodes do without them.
_HOMES = {
    "load": "api",
    "UserEmbedder": "inference.estimator",
    "lookalikes": "inference.search.lookalikes",
    "run": "notebook.running",
    "similar": "inference.search.similar",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqtab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"seqtab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
