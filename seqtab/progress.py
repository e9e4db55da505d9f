"""Lets long work say how far it has come, without knowing whether anyone is watching."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

# Takes what is being counted, how many of those are done, and how many there are.
Watcher = Callable[[str, int, int], None]

_Item = TypeVar("_Item")
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Pass on the progress that this thread makes within the block."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def counted(what: str, items: Iterable[_Item], total: int) -> Iterator[_Item]:
    """Yield the items, and count each as done when the next one is asked for."""
    watcher = _watcher.get() or (lambda *_: None)
    watcher(what, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        watcher(what, done, total)
