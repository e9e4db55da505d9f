"""Writes a .npy file part by part, so that the array need not fit in memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib.format import dtype_to_descr, write_array_header_1_0


def save_array(file: Path, parts: Iterable[np.ndarray], shape: tuple[int, ...]) -> None:
    """Write one or more parts as one array. A memory map would crash if the disk filled up."""
    with file.open("wb") as out:
        for part in parts:
            if not out.tell():
                header = {"descr": dtype_to_descr(part.dtype), "fortran_order": False}
                write_array_header_1_0(out, header | {"shape": tuple(map(int, shape))})
            out.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
