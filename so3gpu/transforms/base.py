"""The four operations that every transform has, from one expansion and its adjoint."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from so3gpu.backends import backend_of, get_backend, on_device
from so3gpu.backends.base import Part, Rings, Table
from so3gpu.errors import InputError
from so3gpu.limits import check_memory
from so3gpu.spectrum import Array
from so3gpu.wigner import Basis


class Transform:
    """Between values and coefficients. Leading axes are a batch, and adjoints are under Re<a, b>.

    Each operation returns a new array, or fills ``out``: a contiguous array on the transform's
    device, of the result's shape and type. That spares the cost of fresh memory in a long loop.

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

    def analysis(self, values: Array, *, out: Array | None = None) -> Array:
        """Coefficients of real or complex values: exact for a band-limited field."""
        return self._project(values, out, dual=True)

    def synthesis(self, c: Array, real: bool = False, *, out: Array | None = None) -> Array:
        """Complex values of the coefficients, or with ``real`` their real part, which is faster."""
        return self._expand(c, out, dual=False, real=real)

    def adjoint_analysis(self, c: Array, *, out: Array | None = None) -> Array:
        """The gradient of the values, from that of their coefficients."""
        return self._expand(c, out, dual=True)

    def adjoint_synthesis(self, values: Array, *, out: Array | None = None) -> Array:
        """The gradient of the coefficients, from that of their values."""
        return self._project(values, out, dual=False)

    @on_device
    def _expand(self, c: Array, out: Array | None, dual: bool, real: bool = False) -> Array:
        backend = self.backend
        c = backend.checked(c, ("...", *self.spectrum_shape), "coefficients")
        batch = c.shape[: -len(self.spectrum_shape)]
        spare = self._spare_bytes(math.prod(batch), dual)
        result = batch + self.value_shape, backend.real if real else backend.complex
        values = backend.empty(*result) if out is None else self._checked_out(out, *result, c)
        sum_waves = backend.rings_to_real if real else backend.rings_to_values
        c = self._turn(backend.asarray(c, backend.complex), adjoint=False)

        def expand(table: Table, rings: Rings, c: Array, values: Array) -> None:
            backend.sum_degrees(table, c, rings)
            sum_waves(table, rings, values)

        self._in_slabs(expand, c, values, dual, spare)
        return values

    @on_device
    def _project(self, values: Array, out: Array | None, dual: bool) -> Array:
        backend = self.backend
        values = backend.checked(values, ("...", *self.value_shape), "values")
        batch = values.shape[: -len(self.value_shape)]
        spare = self._spare_bytes(math.prod(batch), dual)
        result = batch + self.spectrum_shape, backend.complex
        c = backend.zeros(*result) if out is None else self._checked_out(out, *result, values)

        def project(table: Table, rings: Rings, c: Array, values: Array) -> None:
            if out is not None:
                c.fill(0)
            backend.values_to_rings(table, values, rings)
            backend.sum_rings(table, rings, c)

        self._in_slabs(project, c, values, dual, spare)
        return self._turn(c, adjoint=True)

    def _checked_out(self, out: Any, shape: tuple[int, ...], dtype: Any, given: Array) -> Array:
        xp = self.backend.xp
        if not (
            isinstance(out, xp.ndarray)
            and backend_of(out).device == self.backend.device
            and (out.shape, out.dtype, out.flags.c_contiguous) == (shape, dtype, True)
            and getattr(out.flags, "writeable", True)
        ):
            raise InputError(
                f"out must be a writable, contiguous {dtype} array on {self.backend.device} "
                f"with the shape {list(shape)}"
            )
        if xp.may_share_memory(out, given):
            raise InputError("out must not overlap the input")
        return out

    def _turn(self, c: Array, adjoint: bool) -> Array:
        """Account for a grid whose longitudes miss the prime meridian. The adjoint is in place."""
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
