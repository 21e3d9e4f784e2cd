"""Arrays for the kernels, on memory that is used again, since fresh pages are slow to touch.

The C library hands large blocks back to the system as they are freed, and faulting them in again
at every step can cost a small layer a third of its time.
"""

import math
import os
import threading
import weakref
from functools import cache
from typing import Any

import numpy as np

from so3gpu import limits
from so3gpu.backends.cpu.simd import VECTOR

_SMALLEST, _MOST_BYTES, _MOST_BLOCKS = 1 << 17, 1 << 28, 128
_BUDGET_SHARE = 32
_workspaces = threading.local()


def address(array: np.ndarray) -> int:
    """Where an array's first element is."""
    return array.ctypes.data


def aligned(shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> np.ndarray:
    """An array that starts on a vector boundary, with slack for reading past its end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(size + 3 * VECTOR, np.uint8)
    start = -address(raw) % VECTOR
    return raw[start : start + size].view(dtype).reshape(shape)


def recycled(shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> np.ndarray:
    """Like :func:`aligned`, on the memory of a recent array of that size that no longer exists."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return aligned(shape, dtype, zeroed)
    return _recent().lend(size, zeroed).view(dtype).reshape(shape)


def workspace(name: str, size: int) -> np.ndarray:
    """Bytes that this thread keeps under a name, and that its next call overwrites."""
    kept = vars(_workspaces)
    if name not in kept or kept[name].size < size:
        kept.pop(name, None)
        kept[name] = aligned((size,), np.uint8)
    return kept[name][:size]


class _Blocks:
    """The blocks lent last, oldest first, each with a weak reference to the array that has it."""

    def __init__(self) -> None:
        self._loans: list[tuple[np.ndarray, weakref.ref]] = []
        self._bytes, self._lock = 0, threading.Lock()

    def lend(self, size: int, zeroed: bool) -> np.ndarray:
        most = min(_MOST_BYTES, limits.memory_budget() // _BUDGET_SHARE)
        with self._lock:
            block = self._reclaim(size)
            while self._loans and (self._bytes + size > most or len(self._loans) >= _MOST_BLOCKS):
                self._forget(0)
            if block is None:
                block = aligned((size,), np.uint8, zeroed)
            elif zeroed:
                block.fill(0)
            # Views keep their nearest base that is not itself a view of an array. Past the
            # memoryview that is the loan, so it lives exactly as long as any view of it.
            loan = np.frombuffer(block.data, np.uint8)
            if size <= most:
                self._loans.append((block, weakref.ref(loan)))
                self._bytes += size
            return loan

    def _reclaim(self, size: int) -> np.ndarray | None:
        # The newest is the likeliest to be in a cache still.
        for k in reversed(range(len(self._loans))):
            block, loan = self._loans[k]
            if block.size == size and loan() is None:
                return self._forget(k)
        return None

    def _forget(self, k: int) -> np.ndarray:
        block, _ = self._loans.pop(k)
        self._bytes -= block.size
        return block


@cache
def _recent() -> _Blocks:
    return _Blocks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recent.cache_clear)
