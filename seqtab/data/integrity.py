"""Checks that the files of a model folder belong together: by their hashes, and by their shapes.

Folders of format 1 have no hashes, so shapes are all that can be checked there.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from seqtab.errors import InputError, bad_input
from seqtab.schemas.model_folder import Described

Shape = tuple[int, ...]
_CURE = "Copy the whole model folder again"


def hash_file(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def hashes_in(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of every file below `folder`, by its relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {file.relative_to(folder).as_posix(): hash_file(file) for file in files}


def check_hash(described: Described, folder: Path, name: str, found: str) -> None:
    """Refuse a file whose hash, `found`, is not the one that model.json records."""
    if described.format_version > 1 and described.files.get(name) != found:
        raise damaged_file(folder / name, "its hash is not the one that model.json records")


def check_shapes(
    file: Path, tensors: Mapping[str, np.ndarray], expected: Mapping[str, Shape]
) -> None:
    """Refuse a file whose arrays are not exactly the expected ones."""
    if odd := sorted(tensors.keys() ^ expected.keys()):
        raise damaged_file(
            file, f"it {'has' if odd[0] in tensors else 'lacks'} the array {odd[0]!r}"
        )
    for name, shape in expected.items():
        if (found := tensors[name].shape) != shape:
            raise damaged_file(
                file, f"the shape of {name!r} is {found}, where the model needs {shape}"
            )


def damaged_file(file: Path, evidence: str) -> InputError:
    """Return the error for a file that does not belong in its model folder."""
    return bad_input(file, f"this file is damaged, or comes from another run: {evidence}", _CURE)


@contextmanager
def reporting_damage(file: Path) -> Iterator[None]:
    """Report any failure to load `file` within the block as a damaged model folder."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError):
        raise bad_input(file, "this file is missing, damaged or from another run", _CURE) from None
