"""Real symmetric tensor fields, from their east and north components to spins and back.

A tensor of rank ``r`` has ``r + 1`` components, of which number ``k`` has ``k`` north indices:
``(f,)``, ``(u, v)``, ``(T_ee, T_en, T_nn)`` and so on. It splits into one field for each of the
spins ``r, r - 2, ...`` down to 1 or 0. At rank 2 they are::

    spin 0    (T_ee + T_nn) / 2
    spin 2    (T_nn - T_ee) / 2 - i T_en
"""

from functools import cache

import numpy as np

from so3gpu.backends import backend_of
from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.spectrum import Array
from so3gpu.transforms import SphereTransform


def tensor_spins(rank: int) -> tuple[int, ...]:
    """The spins of a symmetric tensor's parts, in rising order."""
    if not isinstance(rank, int | np.integer) or rank < 0:
        raise InputError(f"the rank must be an integer of at least 0, not {rank!r}")
    return tuple(range(rank % 2, rank + 1, 2))


def from_tensor(components: Array) -> Array:
    """Values ``[..., part, latitude, longitude]`` of ``[..., component, latitude, longitude]``.

    Examples
    --------
    >>> from_tensor(np.array([1.0, 2.0, 7.0]).reshape(3, 1, 1)).ravel()
    array([4.+0.j, 3.-2.j])
    """
    if components.ndim < 3 or np.iscomplexobj(components):
        raise InputError("components must be real, and [..., component, latitude, longitude]")
    return _combine(_matrices(components.shape[-3] - 1)[0], components)


def to_tensor(parts: Array, rank: int) -> Array:
    """The real components that :func:`from_tensor` took these parts from."""
    if parts.shape[-3:-2] != (count := len(tensor_spins(rank)),):
        raise InputError(
            f"a tensor of rank {rank} has the parts [..., {count}, latitude, longitude], "
            f"not {list(parts.shape)}"
        )
    return _combine(_matrices(rank)[1], parts).real


class TensorTransform:
    """Between components ``[..., component, latitude, longitude]`` and a layer's spectra.

    The spectra are ``[..., part, l, m + lmax]``. The other parameters, and the meaning of the
    four operations, are those of :class:`so3gpu.SphereTransform`.

    Attributes
    ----------
    spins
        The spin of each part, for a layer's ``in_spins`` or ``out_spins``.

    Examples
    --------
    >>> stress = TensorTransform(Grid.gaussian(8), rank=2)
    >>> stress.spins, stress.analysis(np.ones((5, 3, 8, 16))).shape
    ((0, 2), (5, 2, 8, 15))
    """

    def __init__(
        self,
        grid: Grid,
        rank: int,
        lmax: int | None = None,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        self.grid, self.rank, self.spins = grid, rank, tensor_spins(rank)
        self._spheres = [SphereTransform(grid, lmax, spin, device, dtype) for spin in self.spins]
        self.lmax, self.backend = self._spheres[0].lmax, self._spheres[0].backend

    def analysis(self, components: Array) -> Array:
        """Spectra of the parts."""
        return self._each("analysis", from_tensor(self._components(components)))

    def synthesis(self, c: Array) -> Array:
        """Real components of the parts' spectra."""
        return to_tensor(self._each("synthesis", c), self.rank)

    def adjoint_analysis(self, c: Array) -> Array:
        """The gradient of the components, from that of their spectra."""
        return _combine(_matrices(self.rank)[0].conj().T, self._each("adjoint_analysis", c)).real

    def adjoint_synthesis(self, components: Array) -> Array:
        """The gradient of the spectra, from that of their components."""
        parts = _combine(_matrices(self.rank)[1].conj().T, self._components(components))
        return self._each("adjoint_synthesis", parts)

    def _components(self, array: Array) -> Array:
        return self.backend.checked(array, ("...", self.rank + 1, *self.grid.shape), "components")

    def _each(self, operation: str, parts: Array) -> Array:
        parts = self.backend.checked(parts, ("...", len(self.spins), "l", "m"), "spectra")
        results = [
            getattr(sphere, operation)(parts[..., k, :, :])
            for k, sphere in enumerate(self._spheres)
        ]
        return self.backend.xp.stack(results, axis=-3)


@cache
def _matrices(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """``A`` and ``B`` with ``parts = A @ components`` and ``components = Re(B @ parts)``."""
    spins = np.array(tensor_spins(rank))
    # Row j feeds south + i east to j slots and its conjugate to the rest, which has spin 2j - rank.
    rows = np.ones((1, 1), complex)
    for _ in range(rank):
        conjugated = [np.convolve(row, [-1j, -1]) for row in rows]
        rows = np.array([*conjugated, np.convolve(rows[-1], [1j, -1])])
    rows /= 2 ** max(rank - 1, 0)
    # The part of spin -p is the conjugate of that of spin p, so the two add up to twice one.
    kept = (spins + rank) // 2
    return rows[kept], np.linalg.inv(rows)[:, kept] * np.where(spins, 2, 1)


def _combine(matrix: np.ndarray, fields: Array) -> Array:
    """``matrix`` applied along the axis before latitude and longitude."""
    backend = backend_of(fields)
    flat = backend.asarray(fields, backend.complex).reshape(*fields.shape[:-2], -1)
    mixed = backend.matmul(backend.asarray(matrix), flat)
    return mixed.reshape(*mixed.shape[:-1], *fields.shape[-2:])
