"""Layers that mix channels with weights that depend on the degree."""

from collections.abc import Callable, Sequence

import numpy as np

from so3gpu.errors import InputError
from so3gpu.layers.base import Layer, check_spins
from so3gpu.layers.parameters import Parameter
from so3gpu.limits import check_memory
from so3gpu.spectrum import Array
from so3gpu.wigner import check_degree

Knots = int | Sequence[float] | None


class FilterLayer(Layer):
    """A layer with a filter ``w[o, i, l]`` or ``w[o, i, l, n]``, free or linear between knots.

    Attributes
    ----------
    weight
        The filter, with knots in place of ``l`` where there are any. With conjugates, their
        weights follow those of all the plain channels along ``i``.
    """

    def __init__(
        self,
        lmax: int,
        in_spins: Sequence[int],
        out_spins: Sequence[int],
        order: int | None,
        knots: Knots,
        conjugates: bool,
        seed: int,
        device: str,
        dtype: str,
    ) -> None:
        super().__init__(device, dtype)
        self.lmax, self.conjugates, self.seed = check_degree(lmax), conjugates, seed
        self.in_spins, self.out_spins = check_spins(in_spins, lmax), check_spins(out_spins, lmax)
        degrees = np.arange(lmax + 1) if knots is None else _knot_degrees(knots, lmax)
        self._interpolation = self._gathering = None
        reach = degrees
        if knots is not None:
            hats = np.array([np.interp(range(lmax + 1), degrees, k) for k in np.eye(len(degrees))])
            self._interpolation = self.backend.asarray(hats.T.copy())
            self._gathering = self.backend.asarray(hats)
            reach = (np.arange(lmax + 1) * (hats > 0)).max(axis=1)

        n = np.arange(-(order or 0), (order or 0) + 1)
        self._used = abs(n) <= reach[:, None]
        shape = (len(self.out_spins), len(self.in_spins) * (1 + conjugates), *self._used.shape)
        needed = 3 * int(np.prod(shape, dtype=float)) * self.backend.complex.itemsize
        check_memory(needed, self.backend.memory_budget(), "this filter", "lmax, order or channels")
        # The output starts with the mean square of the input.
        scale = self._used / np.sqrt(2 * shape[1] * self._used.sum(axis=1, keepdims=True))
        noise = np.random.default_rng(seed).standard_normal((*shape, 2), np.float32)
        initial = noise.view(np.complex64)[..., 0] * scale.astype(np.float32)
        self.weight = Parameter(self.backend, initial[..., 0] if order is None else initial)

    def filter(self) -> Array:
        """``w[o, i, l, n + order]`` at every degree. A filter without ``n`` has one column."""
        weight = self.weight.value.reshape(*self.weight.shape[:3], -1)
        if self._interpolation is None:
            return weight
        return self.backend.along_degrees(self._interpolation, weight)

    def _filter_gradient(self) -> tuple[Array, Callable[[], None]]:
        """An array to add the gradient of :meth:`filter` into, and what to call afterwards."""
        grad = self.weight.grad.reshape(*self.weight.shape[:3], -1)
        if self._gathering is None:
            return grad, lambda: None
        dw = self.backend.xp.zeros((*grad.shape[:2], self.lmax + 1, grad.shape[3]), grad.dtype)

        def gather() -> None:
            self.backend.along_degrees(self._gathering, dw, grad)

        return dw, gather

    def _unused(self) -> int:
        return 2 * self.weight.shape[0] * self.weight.shape[1] * int((~self._used).sum())


def _knot_degrees(knots: int | Sequence[float], lmax: int) -> np.ndarray:
    if isinstance(knots, int | np.integer):
        if knots < 1:
            raise InputError(f"knots must be at least 1, not {knots}")
        return np.linspace(0, lmax, min(knots, lmax + 1))
    degrees = np.asarray(knots, float)
    if degrees.ndim != 1 or not degrees.size or not (np.diff(degrees, prepend=-np.inf) > 0).all():
        raise InputError(f"knots must be a count, or a list of rising degrees, not {knots!r}")
    return degrees
