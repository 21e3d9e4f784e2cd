"""Parameters as views into one flat real buffer.

An optimiser step, clipping, an all-reduce and saving are then one array operation each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from so3gpu.backends import Backend
from so3gpu.spectrum import Array


class Flat(NamedTuple):
    """The values and the gradients of some parameters, as two real vectors."""

    value: Array
    grad: Array


class Parameter:
    """A learned real or complex array.

    Attributes
    ----------
    value, grad
        Writable views. A complex gradient is ``dL/dRe + i dL/dIm``.
    decay
        Whether weight decay applies to it.
    """

    def __init__(self, backend: Backend, initial: np.ndarray, decay: bool = True) -> None:
        self.backend, value = backend, backend.asarray(initial)
        self.shape, self.dtype, self.decay = value.shape, value.dtype, decay
        self.size = value.nbytes // backend.real.itemsize
        with backend.current():
            self._bind(backend.xp.zeros((2, self.room), backend.real), 0)
        self.value = value

    @property
    def room(self) -> int:
        """Reals that it takes in a flat buffer: even, so that complex neighbours stay aligned."""
        return self.size + self.size % 2

    @property
    def value(self) -> Array:
        return self._views.value

    @value.setter
    def value(self, value: Array) -> None:
        self._assign(self._views.value, value)

    @property
    def grad(self) -> Array:
        return self._views.grad

    @grad.setter
    def grad(self, grad: Array) -> None:
        self._assign(self._views.grad, grad)

    def _assign(self, view: Array, new: Array) -> None:
        if new is not view:  # `grad += x` assigns the view to itself.
            with self.backend.current():
                view[...] = self.backend.asarray(new)

    def _bind(self, buffer: Array, start: int) -> None:
        self._buffer, self._start = buffer, start
        rows = (row[start : start + self.size] for row in buffer)
        self._views = Flat(*(row.view(self.dtype).reshape(self.shape) for row in rows))


def flatten(backend: Backend, parameters: Sequence[Parameter]) -> Flat:
    """The parameters as one vector, after moving them side by side if they are not yet."""
    if not parameters:
        return Flat(*backend.asarray(np.zeros((2, 0))))
    buffer, first = parameters[0]._buffer, parameters[0]._start
    *starts, size = np.cumsum([0, *(parameter.room for parameter in parameters)]).tolist()
    placed = list(zip(parameters, starts, strict=True))
    if any(p._buffer is not buffer or p._start != first + start for p, start in placed):
        with backend.current():
            buffer, first = backend.xp.empty((2, size), backend.real), 0
            for p, start in placed:
                buffer[:, start : start + p.room] = p._buffer[:, p._start : p._start + p.room]
                p._bind(buffer, start)
    return Flat(*buffer[:, first : first + size])
