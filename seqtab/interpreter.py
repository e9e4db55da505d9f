"""Tunes Python for a process that seqtab owns."""

import atexit
import gc


def collect_garbage_less_often() -> None:
    """Save seconds at the start and the end: torch and Prefect make millions of lasting objects."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
