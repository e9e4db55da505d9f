"""Many small fits at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count, environ
from typing import TypeVar

from threadpoolctl import threadpool_limits

_Item = TypeVar("_Item")
_Fitted = TypeVar("_Fitted")


def in_threads(fit: Callable[[_Item], _Fitted], items: Iterable[_Item]) -> list[_Fitted]:
    """A thread a fit: a library's own threads gain little here, and crawl on a busy machine."""

    def alone(item: _Item) -> _Fitted:
        with threadpool_limits(1, "openmp"):  # OpenMP's limit belongs to each thread
            return fit(item)

    asked = environ.get("OMP_NUM_THREADS", "")
    workers = int(asked) if asked.isdigit() and int(asked) else cpu_count()
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(alone, items))
