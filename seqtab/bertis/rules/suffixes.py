"""A suffix array over 16-bit hashes of terms, which finds where a gap's context occurs."""

import struct
from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.corpus import load_array
from seqtab.data.integrity import check_shapes

DEPTH = 32  # symbols of context by which places are sorted
BOUNDARY = 0xFFFF  # between sequences; sorts after every hash
PADDING = 2 * DEPTH  # boundaries at both ends of the text
_BOUNDARY_BYTES = BOUNDARY.to_bytes(2)


class ContextMatch(NamedTuple):
    """A place in the text whose surroundings resemble those of the gap."""

    left: int  # how many symbols agree just before the gap
    right: int  # and just after it
    gap: bytes  # the symbols that stand in the gap
    place: int  # the gap's index in the forward text


class SuffixArray:
    """A text of symbols, and its places sorted by the context that precedes them.

    The text is stored backwards and big-endian. The context before a place is then one slice of
    bytes, nearest symbol first, and bytes compare as their symbols do. Private methods count
    places in the backward text.
    """

    def __init__(self, text: NDArray[np.uint8], order: NDArray[np.int32]) -> None:
        self._text = text.tobytes()
        self._array = order
        self._order = order.data  # a memoryview, which is faster to bisect

    @classmethod
    def build(cls, symbols: NDArray[np.uint16]) -> Self:
        """Sort by prefix doubling. `symbols` run forwards, with `PADDING` at both ends."""
        text = symbols[::-1]
        key = text.astype(np.uint64)
        for span in (1, 2):
            key = (key << np.uint64(16 * span)) | np.roll(key, -span)
        order = np.argsort(key, kind="stable")
        span = 4
        while span < DEPTH:
            key = key[order]
            rank = np.zeros(len(key), np.uint64)
            rank[order[1:]] = np.cumsum(key[1:] != key[:-1])
            key = (rank << np.uint64(32)) | np.roll(rank, -span)
            order = order[np.argsort(key[order], kind="stable")]
            span *= 2
        order = order[text[order] != BOUNDARY]
        return cls(text.astype(">u2").view(np.uint8), order.astype(np.int32))

    @classmethod
    def load(cls, folder: Path, symbols: int) -> Self:
        """Open a saved array, whose text must have `symbols` symbols, boundaries included."""
        text, order = load_array(folder / "text.npy"), load_array(folder / "order.npy")
        check_shapes(folder / "text.npy", {"text": text}, {"text": (2 * symbols,)})
        places = int((text.view(">u2") != BOUNDARY).sum())
        check_shapes(folder / "order.npy", {"order": order}, {"order": (places,)})
        return cls(text, order)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "text.npy", np.frombuffer(self._text, np.uint8), allow_pickle=False)
        np.save(folder / "order.npy", self._array, allow_pickle=False)

    def __len__(self) -> int:
        return len(self._text) // 2

    def matches(
        self, left: list[int], right: list[int], width: int, skip: int, limit: int
    ) -> list[ContextMatch]:
        """Find where `width` symbols stand between something like `left` and `right`.

        `right` starts `skip` symbols after the gap. About `limit` places are tried for each side.
        """
        text, size = self._text, len(self)
        before, after = _pack(left[: -DEPTH - 1 : -1]), _pack(right[:DEPTH][::-1])
        places = set(self._nearest(before, limit)) if before else set()
        # A long left context finds the good places alone, and the right one costs more to seek.
        if len(left) < max(len(right), min(limit, 8)):
            places.update(place + skip + width for place in self._preceding(after, limit))
        before_bits, after_bits = int.from_bytes(before), int.from_bytes(after)
        found = []
        for place in sorted(places):
            start = 2 * place
            end = start - 2 * (width + skip)
            gap = text[start - 2 * width : start]
            if end < len(after) or gap[:2] == _BOUNDARY_BYTES or gap[-2:] == _BOUNDARY_BYTES:
                continue
            # In the XOR of two contexts, the set bit nearest to the gap is the first mismatch.
            differs = before_bits ^ int.from_bytes(text[start : start + len(before)])
            on_left = (8 * len(before) - differs.bit_length()) // 16
            on_right = 0
            if after:
                differs = after_bits ^ int.from_bytes(text[end - len(after) : end])
                lowest = (differs & -differs).bit_length() - 1
                on_right = lowest // 16 if differs else len(after) // 2
            if on_left or on_right:
                found.append(ContextMatch(on_left, on_right, gap, size - place))
        return found

    def surrounded(self, left: list[int], right: list[int]) -> list[int]:
        """Return every index in the forward text that has exactly these symbols on its sides."""
        # The longer side is searched for, and the other checked.
        seed, shift = (left, 0) if len(left) >= len(right) else (right, len(right) + 1)
        pattern = _pack(seed[::-1])
        start = self._bisect(pattern)
        stop = self._bisect(pattern + _BOUNDARY_BYTES * DEPTH + b"\xff", start)
        places = self._array[start:stop] + shift
        text = np.frombuffer(self._text, ">u2")
        for distance, symbol in [*enumerate(left[::-1]), *enumerate(right[::-1], -len(right) - 1)]:
            places = places[text[places + distance] == symbol]
        return (len(self) - places).tolist()

    def _bisect(self, pattern: bytes, start: int = 0) -> int:
        text, length = self._text, len(pattern)
        return bisect_left(self._order, pattern, start, key=lambda p: text[2 * p : 2 * p + length])

    def _nearest(self, before: bytes, limit: int) -> list[int]:
        """Return the places sorted next to a left context, which share the most with it."""
        start = self._bisect(before)
        ahead = start + limit
        if ahead < len(self._order) and self._text.startswith(before, 2 * self._order[ahead]):
            return self._sample(start, self._bisect(before + _BOUNDARY_BYTES, start), 2 * limit)
        return self._order[max(start - limit // 2, 0) : ahead].tolist()

    def _preceding(self, after: bytes, limit: int) -> list[int]:
        """Return the places just before the longest start of the right context that occurs."""
        for length in sorted({min(n, len(after) // 2) for n in (24, 12, 7, 4, 2)}, reverse=True):
            if length == 0:
                break
            pattern = after[-2 * length :]
            start = self._bisect(pattern)
            if start < len(self._order) and self._text.startswith(pattern, 2 * self._order[start]):
                stop = self._bisect(pattern + _BOUNDARY_BYTES, start)
                if stop > start:
                    return [place + length for place in self._sample(start, stop, limit)]
        return []

    def _sample(self, start: int, stop: int, limit: int) -> list[int]:
        return self._order[start : stop : (stop - start) // limit + 1].tolist()


def _pack(symbols: list[int]) -> bytes:
    return struct.pack(f">{len(symbols)}H", *symbols)
