"""The four operations that every transform has, from one expansion and its adjoint."""

import math
from collections.abc import Callable
from dataclasses import replace

from so3gpu.backends import get_backend, on_device
from so3gpu.backends.base import Part, Rings, Table
from so3gpu.limits import check_memory
from so3gpu.spectrum import Array
from so3gpu.wigner import Basis


class Transform:
    """Between values and coefficients. Leading axes are a batch, and adjoints are under Re<a, b>.

    Attributes
    ----------
    lmax
        The largest degree.
    value_shape, spectrum_shape
        The trailing axes of values and of coefficients.
    """

    def __init__(
        self,
        basis: Basis,
        value_shape: tuple[int, ...],
        spectrum_shape: tuple[int, ...],
        device: str,
        dtype: str,
    ) -> None:
        self.backend = get_backend(device, dtype)
        self.lmax, self.value_shape, self.spectrum_shape = basis.lmax, value_shape, spectrum_shape
        self._basis = basis
        self._tables: dict[bool, Table] = {}
        self._spare_bytes(fields=1, dual=False)

    def analysis(self, values: Array) -> Array:
        """Coefficients of real or complex values: exact for a band-limited field."""
        return self._project(values, dual=True)

    def synthesis(self, c: Array, real: bool = False) -> Array:
        """Complex values of the coefficients, or with ``real`` their real part, which is faster."""
        return self._expand(c, dual=False, real=real)

    def adjoint_analysis(self, c: Array) -> Array:
        """The gradient of the values, from that of their coefficients."""
        return self._expand(c, dual=True)

    def adjoint_synthesis(self, values: Array) -> Array:
        """The gradient of the coefficients, from that of their values."""
        return self._project(values, dual=False)

    @on_device
    def _expand(self, c: Array, dual: bool, real: bool = False) -> Array:
        backend = self.backend
        c = backend.checked(c, ("...", *self.spectrum_shape), "coefficients")
        batch = c.shape[: -len(self.spectrum_shape)]
        spare = self._spare_bytes(math.prod(batch), dual)
        values = backend.xp.empty(
            batch + self.value_shape, backend.real if real else backend.complex
        )
        sum_waves = backend.rings_to_real if real else backend.rings_to_values
        c = self._turn(backend.asarray(c, backend.complex), adjoint=False)

        def expand(table: Table, rings: Rings, c: Array, values: Array) -> None:
            backend.sum_degrees(table, c, rings)
            sum_waves(table, rings, values)

        self._in_slabs(expand, c, values, dual, spare)
        return values

    @on_device
    def _project(self, values: Array, dual: bool) -> Array:
        backend = self.backend
        values = backend.checked(values, ("...", *self.value_shape), "values")
        batch = values.shape[: -len(self.value_shape)]
        spare = self._spare_bytes(math.prod(batch), dual)
        c = backend.xp.zeros(batch + self.spectrum_shape, backend.complex)

        def project(table: Table, rings: Rings, c: Array, values: Array) -> None:
            backend.values_to_rings(table, values, rings)
            backend.sum_rings(table, rings, c)

        self._in_slabs(project, c, values, dual, spare)
        return self._turn(c, adjoint=True)

    def _turn(self, c: Array, adjoint: bool) -> Array:
        """Account for a grid whose longitudes miss the prime meridian."""
        return c

    def _in_slabs(
        self, step: Callable[..., None], c: Array, values: Array, dual: bool, spare: int
    ) -> None:
        basis, fields = self._basis, c.size // math.prod(self.spectrum_shape)
        if dual not in self._tables:
            self._tables[dual] = self.backend.table(replace(basis, dual=dual))
        table = self._tables[dual]
        if values.dtype == self.backend.real:
            table = self.backend.for_real_values(table)
        c = c.reshape(1, fields, self.lmax + 1, 2 * self.lmax + 1, len(basis.columns))
        values = values.reshape(1, fields, *basis.grid.shape, basis.n_gamma)

        def work(part: Part) -> None:
            rings = self.backend.rings(table, 1, c[part].shape[1], reuse="slab")
            step(table, rings, c[part], values[part])

        self.backend.map_slabs(work, basis, min(fields, 1), fields, spare)

    def _spare_bytes(self, fields: int, dual: bool) -> int:
        """What the budget leaves for slabs. A job that leaves no room for one is refused."""
        backend, basis = self.backend, self._basis
        numbers = math.prod(self.value_shape) + math.prod(self.spectrum_shape)
        held = len({dual, *self._tables}) * backend.table_bytes(basis) + backend.fixed_bytes(basis)
        held += fields * numbers * backend.complex.itemsize
        budget = backend.memory_budget()
        job = f"a transform of {fields} field(s) at lmax {self.lmax}"
        check_memory(held + backend.work_bytes(basis), budget, job, "lmax or the fields in a call")
        return budget - held
