"""Running many small fits in parallel."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from seqtab.machine import threads
from seqtab.progress import counted

_MAX_BYTES = 200_000_000  # of data in all running fits; each takes several times that in memory
_Item = TypeVar("_Item")
_Fitted = TypeVar("_Fitted")


def in_threads(
    fit: Callable[[_Item], _Fitted], items: Iterable[_Item], size: int = 1, what: str = "fits"
) -> list[_Fitted]:
    """Call `fit` on each item, with one thread for each. `size` is the bytes that a call copies.

    `what` names the calls where their progress is shown. A library's own threads gain little on
    such small data, and are very slow on a busy machine.
    """

    def single_threaded(item: _Item) -> _Fitted:
        with threadpool_limits(1, "openmp"):  # OpenMP's limit belongs to each thread
            return fit(item)

    items = list(items)
    workers = min(threads(), max(2, _MAX_BYTES // max(1, size)))
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        return list(counted(what, pool.map(single_threaded, items), len(items)))
