"""Times functions on a CPU or a GPU, and measures their peak memory."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

import torch

Timing = tuple[float, float]  # seconds a call, and peak GB


def timed(work: Callable[[], object], calls: int, device: torch.device) -> Timing:
    if on_gpu := device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    began = time.perf_counter()
    for _ in range(calls):
        work()
    if on_gpu:
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / calls, torch.cuda.max_memory_allocated() / 1e9
    seconds, peak = (time.perf_counter() - began) / calls, float("nan")
    with suppress(OSError):
        status = Path("/proc/self/status").read_text()
        peak = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 976_562
    return seconds, peak


def in_turns(
    works: dict[str, Callable[[], object]], rounds: int, calls: int, device: torch.device
) -> dict[str, Timing]:
    """Time each function in every round, and return the medians. An extra round warms up."""
    _, *taken = ([timed(work, calls, device) for work in works.values()] for _ in range(1 + rounds))
    return {
        name: tuple(map(median, zip(*own, strict=True)))
        for name, *own in zip(works, *taken, strict=True)
    }
