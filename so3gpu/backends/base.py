"""The few operations in which all transforms and layers are written.

Three kinds of data pass between them, each with the leading axes ``[sample, channel]``:

coefficients
    ``c[sample, channel, l, m + lmax, column]``, where ``column`` counts along the basis's values
    of ``n``: a complex array of any strides, or what :meth:`Backend.mix` returns.
rings
    ``g[m, n](ring)``, half way between coefficients and values, in the backend's own layout.
values
    ``x[sample, channel, row, column, gamma]``, contiguous, in the order of the basis's grid.

Coefficients and rings can be cut with two slices, as :meth:`Backend.slabs` does. An operation that
takes rings to values, or activates them, may use them up.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from so3gpu import limits
from so3gpu.errors import InputError
from so3gpu.spectrum import Array
from so3gpu.wigner import Basis

Table: TypeAlias = Any
"""A basis as a backend stores it. It has the attribute ``basis``."""
Coefficients: TypeAlias = Any
Rings: TypeAlias = Any
Part: TypeAlias = tuple[slice, slice]
Spins: TypeAlias = Sequence[tuple[Table, tuple[int, ...]]]
"""Tables of one column on one grid, each with its channels. Every channel has one table."""


@dataclass(frozen=True)
class Pointwise:
    """What happens at each point of SO(3), for the fields of one slab.

    ``smooth(alpha) = sum over gamma of phases * keep * activation(gain * z + offset)``

    Attributes
    ----------
    activation
        A name in ``formulas.ACTIVATIONS``.
    gain, offset, phases
        Complex, ``[sample, channel]``, ``[channel]`` and ``[channel, gamma]``.
    threshold, key, first_field
        Dropout, if ``threshold`` is not 0. ``keep`` is ``formulas.survivors`` of the point
        ``(ring * n_alpha + alpha) * n_gamma + gamma``, with the ``formulas.field_key`` of
        ``first_field + sample * channels + channel``.
    resumed
        The rings are as :meth:`Backend.activate` left them: see :meth:`Backend.kept_bytes`.
    """

    activation: str
    gain: Array
    offset: Array
    phases: Array
    threshold: int = 0
    key: int = 0
    first_field: int = 0
    resumed: bool = False


class ArrayMath:
    """The functions that a pointwise formula needs, on a backend's arrays."""

    def __init__(self, backend: Backend) -> None:
        self.xp, self.real = backend.xp, backend.real.type
        self.sqrt, self.maximum = self.xp.sqrt, self.xp.maximum

    def sigmoid(self, x: Array) -> Array:
        return 0.5 + 0.5 * self.xp.tanh(0.5 * x)

    def where(self, condition: Array, yes: float, no: float) -> Array:
        return self.xp.where(condition, self.real(yes), self.real(no))


class Backend(ABC):
    """A device and a precision.

    Attributes
    ----------
    xp
        The array module: NumPy or CuPy.
    real, complex
        The NumPy types of its numbers.
    """

    def __init__(self, device: str, dtype: str, xp: Any) -> None:
        self.device, self.dtype, self.xp = device, dtype, xp
        self.real, self.complex = np.dtype(dtype), np.result_type(dtype, np.complex64)
        self._tables: WeakValueDictionary[Basis, Table] = WeakValueDictionary()

    def current(self) -> AbstractContextManager[Any]:
        """A context in which this thread's array arithmetic runs on this device."""
        return nullcontext()

    def synchronize(self) -> None:  # noqa: B027
        """Wait until the device has done all that it was given."""

    def asarray(self, array: Any, dtype: Any = None) -> Array:
        """The array on this device, in its real or complex type, copied only if it must be."""
        return self.xp.asarray(array, self.dtype_of(array) if dtype is None else dtype)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """A new array, for work that recurs at every step."""
        return self.xp.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """The same, set to zero."""
        return self.xp.zeros(shape, dtype)

    def dtype_of(self, array: Any) -> np.dtype:
        """The type that an array has on this device."""
        return self.complex if np.iscomplexobj(array) else self.real

    def prefetch(self, batches: Iterable[dict[str, np.ndarray]]) -> Iterator[dict[str, Array]]:
        """Each batch of named arrays on this device. A GPU copies one ahead of the one in use."""
        return ({key: self.asarray(array) for key, array in batch.items()} for batch in batches)

    def checked(self, array: Any, shape: tuple[int | str, ...], name: str) -> Array:
        """A caller's array on this device. In ``shape`` text is any length, ``"..."`` any axes."""
        if np.ma.is_masked(array):
            raise InputError(f"{name} must have no masked points: fill them, as with filled(0)")
        array = self.asarray(array)
        fixed = shape[1:] if shape[0] == "..." else shape
        found = array.shape[-len(fixed) :] if shape[0] == "..." else array.shape
        if len(found) != len(fixed) or any(
            isinstance(want, int) and want != got for want, got in zip(fixed, found, strict=True)
        ):
            wanted = ", ".join(map(str, shape))
            raise InputError(f"{name} must have the shape [{wanted}], not {list(array.shape)}")
        return array

    def to_host(self, array: Array) -> np.ndarray:
        """The array as a NumPy array."""
        return np.asarray(array)

    def memory_budget(self) -> int:
        """Bytes that a job may use on this device."""
        return limits.memory_budget()

    def update(self, formula: Callable[..., None], *operands: Any) -> None:
        """Run ``formula(*operands, math)``, which changes real vectors in place, point by point.

        The operands are contiguous vectors of one length, then numbers. A backend may trace the
        formula into one kernel, as it does those of :mod:`formulas`.
        """
        formula(*operands, ArrayMath(self))

    def table(self, basis: Basis) -> Table:
        """The basis on this device, shared among all who hold it."""
        table = self._tables.get(basis)
        if table is None:
            table = self._tables[basis] = self.build_table(basis)
        return table

    def for_real_values(self, table: Table) -> Table:
        """A table that may spare work, for use only with real values or :meth:`rings_to_real`."""
        return table

    def slabs(self, basis: Basis, samples: int, channels: int, spare: int) -> Iterator[Part]:
        """Cut ``[sample, channel]`` into contiguous parts whose work fits in ``spare`` bytes."""
        fields = max(1, min(self.slab_fields(basis), spare // self.work_bytes(basis)))
        if fields >= channels:
            step = fields // max(channels, 1)
            for sample in range(0, samples, step):
                yield slice(sample, min(sample + step, samples)), slice(0, channels)
            return
        step = -(-channels // -(-channels // fields))
        for sample in range(samples):
            for channel in range(0, channels, step):
                yield slice(sample, sample + 1), slice(channel, min(channel + step, channels))

    def map_slabs(
        self, work: Callable[[Part], Any], basis: Basis, samples: int, channels: int, spare: int
    ) -> list:
        """``work`` of each slab, listed in order. Several slabs may be worked on at once."""
        return [work(part) for part in self.slabs(basis, samples, channels, spare)]

    def slab_fields(self, basis: Basis) -> int:
        """The number of fields at which this device works best."""
        # A large table is read once for each slab, so the slabs grow with it.
        return max(self.slab_bytes, 2 * self.table_bytes(basis)) // self.rings_bytes(basis)

    def fixed_bytes(self, basis: Basis) -> int:
        """Memory that the work on a basis needs besides its table, whatever the slab's size."""
        return 0

    def mixing_bytes(self, inputs: int, weights: int) -> int:
        """Memory that :meth:`mix` keeps for its backward pass, for operands of these bytes."""
        return 0

    def kept_bytes(self, basis: Basis, fields: int) -> int:
        """Memory of activated rings that are worth keeping for backward, or 0 to recompute them."""
        return 0

    # Plain array code for steps that a GPU does in one launch each.

    def raise_spins(self, spins: Spins, spectra: Array, rings: Rings) -> None:
        """:meth:`sum_degrees` of ``spectra[sample, channel, l, m]``, each with its own table."""
        for table, channels in spins:
            self.sum_degrees(table, spectra[..., None], rings, channels)

    def lower_spins(self, spins: Spins, rings: Rings) -> Array:
        """The adjoint of :meth:`raise_spins`, as new spectra."""
        lmax = spins[0][0].basis.lmax
        spectra = self.zeros((*rings.shape[:2], lmax + 1, 2 * lmax + 1), self.complex)
        for table, channels in spins:
            self.sum_rings(table, rings, spectra[..., None], channels)
        return spectra

    def along_degrees(self, matrix: Array, w: Array, total: Array | None = None) -> Array:
        """A real matrix times the third axis of ``w[o, i, l, n]``, added into ``total`` if any."""
        # One product, in place of one for each filter.
        columns = self.xp.ascontiguousarray(w.transpose(2, 0, 1, 3)).reshape(w.shape[2], -1)
        product = self.matmul(matrix, columns.view(self.real)).view(self.complex)
        product = product.reshape(-1, *w.shape[:2], w.shape[3]).transpose(1, 2, 0, 3)
        if total is None:
            return self.xp.ascontiguousarray(product)
        total += product
        return total

    def add_samples(self, totals: tuple[Array, Array], terms: tuple[Array, Array]) -> None:
        """Add the sums over samples of two complex ``[sample, channel]`` into their totals."""
        for total, term in zip(totals, terms, strict=True):
            total += term.sum(axis=0)

    def add_leading(self, x: Array, update: Array) -> Array:
        """A copy of the complex ``x``, with ``update`` added to its first channels."""
        y, width = self.empty(x.shape, x.dtype), update.shape[1]
        self.xp.add(x[:, :width], update, out=y[:, :width])
        y[:, width:] = x[:, width:]
        return y

    @property
    @abstractmethod
    def slab_bytes(self) -> int:
        """The size of rings at which this device works best."""

    @abstractmethod
    def table_bytes(self, basis: Basis) -> int:
        """Memory of the basis's table."""

    @abstractmethod
    def rings_bytes(self, basis: Basis) -> int:
        """Memory of one field's rings."""

    @abstractmethod
    def work_bytes(self, basis: Basis) -> int:
        """Memory that one field of a slab needs at its peak, its rings included."""

    @abstractmethod
    def mixed_bytes(self, lmax: int, order: int) -> int:
        """Memory of one field of what :meth:`mix` returns."""

    @abstractmethod
    def build_table(self, basis: Basis) -> Table:
        """Run the basis's recurrence in float64, fold it, and store it in this precision."""

    @abstractmethod
    def matmul(self, a: Array, b: Array) -> Array:
        """``a @ b``, broadcast over leading axes."""

    @abstractmethod
    def rotate(self, c: Array, turns: np.ndarray) -> Array:
        """``last * (d.T @ (middle * (d @ (first * c[l]))))``, where ``d = d^l(pi / 2)``.

        ``c`` is ``[sample, channel, l, m]``, and ``turns[(first, middle, last), sample, m]`` is
        on the host.
        """

    @abstractmethod
    def rings(self, table: Table, samples: int, channels: int, reuse: str | None = None) -> Rings:
        """Uninitialised rings. The thread's next call with the same ``reuse`` may recycle them."""

    @abstractmethod
    def sum_degrees(
        self, table: Table, c: Coefficients, rings: Rings, channels: tuple[int, ...] | None = None
    ) -> None:
        """Set ``rings[m, n] = sum over l of table[l, m, n] c[l, m, n]``, in these channels."""

    @abstractmethod
    def sum_rings(
        self, table: Table, rings: Rings, c: Coefficients, channels: tuple[int, ...] | None = None
    ) -> None:
        """The adjoint of :meth:`sum_degrees`. It sets ``c`` only where ``l >= max(|m|, |n|)``."""

    @abstractmethod
    def rings_to_values(self, table: Table, rings: Rings, values: Array) -> None:
        """Set ``values = sum over m, n of rings[m, n] exp(-i m alpha - i n gamma)``.

        ``alpha`` is ``2 pi grid.columns / n_alpha``. With one gamma, ``n`` plays no part.
        """

    def rings_to_real(self, table: Table, rings: Rings, values: Array) -> None:
        """The real part of :meth:`rings_to_values`."""
        whole = self.xp.empty(values.shape, self.complex)
        self.rings_to_values(table, rings, whole)
        values[...] = whole.real

    @abstractmethod
    def values_to_rings(self, table: Table, values: Array, rings: Rings) -> None:
        """The adjoint of :meth:`rings_to_values`. The values may be real."""

    @abstractmethod
    def activate(self, table: Table, step: Pointwise, rings: Rings, smooth: Rings) -> None:
        """Set ``smooth[m] = sum over alpha of smooth(alpha) exp(i m alpha)``.

        ``z`` stands for the values of ``rings``, and ``smooth`` has one column.
        """

    @abstractmethod
    def activate_backward(
        self, table: Table, step: Pointwise, rings: Rings, d_smooth: Rings
    ) -> tuple[Array, Array]:
        """Replace ``rings`` by their gradient. Return those of gain and offset, for each field."""

    @abstractmethod
    def mix(
        self, x: Array, w: Array, signs: Array | None, measure: bool
    ) -> tuple[Coefficients, Array | None]:
        """``z[b, o, l, m, n] = sum over i of x[b, i, l, m] w[o, i, l, n]``, for ``|m|, |n| <= l``.

        With ``signs[i, m]``, ``x`` is first extended by the channels ``signs * conj(x[l, -m])``.
        With ``measure``, the second result is ``energy[b, l] = sum of |z[b, :, l]|^2``.
        """

    @abstractmethod
    def empty_like(self, z: Coefficients) -> Coefficients:
        """Room for the gradient of what :meth:`mix` returned, for :meth:`sum_rings` to fill."""

    @abstractmethod
    def mix_backward(
        self,
        x: Array,
        w: Array,
        signs: Array | None,
        z: Coefficients,
        dz: Coefficients,
        d_energy: Array | None,
        dw: Array,
    ) -> Array:
        """Add the gradient of ``w`` into ``dw`` and return that of ``x``. ``dz`` is used up."""
