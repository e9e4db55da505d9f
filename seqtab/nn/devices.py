"""Decides whether this process has GPUs. Recipes, launchers and ranks all ask here, so they agree.

torch's own answers can differ: `device_count` also counts GPUs whose driver is too old to be used.
"""

import ctypes
import os
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple


class Gpus(NamedTuple):
    usable: int
    problem: str | None = None  # why torch can use none, although a driver is installed


def find_gpus() -> Gpus:
    """Count the usable GPUs. Where there can be none, this does not wait for torch to load."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Gpus(0)
    return _ask_torch()


@cache
def _ask_torch() -> Gpus:
    if not _has_driver() or "+cpu" in metadata.version("torch"):
        return Gpus(0)
    import torch

    try:
        torch.cuda.init()  # after this, `device_count` asks the CUDA runtime
    except (RuntimeError, AssertionError) as error:  # the second is for a build without CUDA
        return Gpus(0, " ".join(str(error).split()))
    return Gpus(torch.cuda.device_count())


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's driver, which torch also calls CUDA
    return True
