"""Many small fits at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from seqtab.machine import threads

_AT_ONCE = 200_000_000  # bytes of data; a fit takes several times its own
_Item = TypeVar("_Item")
_Fitted = TypeVar("_Fitted")


def in_threads(
    fit: Callable[[_Item], _Fitted], items: Iterable[_Item], size: int = 1
) -> list[_Fitted]:
    """A thread a fit: a library's own threads gain little here, and crawl on a busy machine.

    `size` is the bytes of the data that each fit copies.
    """

    def alone(item: _Item) -> _Fitted:
        with threadpool_limits(1, "openmp"):  # OpenMP's limit belongs to each thread
            return fit(item)

    workers = min(threads(), max(2, _AT_ONCE // max(1, size)))
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(alone, items))
