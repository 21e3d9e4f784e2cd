"""What all layers share: parameters, input checks, dropout's place in a run, memory estimates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import numpy as np

from so3gpu.backends import Backend, get_backend, on_device
from so3gpu.errors import InputError
from so3gpu.layers.parameters import Flat, Parameter, flatten
from so3gpu.limits import check_memory
from so3gpu.spectrum import Array
from so3gpu.wigner import Basis

Backward = Callable[[Array], Array]
"""Maps the output's gradient to the input's, and adds into the parameters' gradients."""

OUTER_SPARE: ContextVar[int] = ContextVar("outer_spare", default=2**63)
"""What the containers around the running layer leave of the memory budget."""


@dataclass(frozen=True)
class Footprint:
    """A layer's memory: its tables, the bytes ``kept`` for backward and those ``passing``."""

    tables: frozenset[Basis] = field(default_factory=frozenset)
    kept: int = 0
    passing: int = 0


class Layer(ABC):
    """A differentiable map with manual gradients.

    A subclass calls ``super().__init__(device, dtype)``, assigns each :class:`Parameter` and
    inner layer to an attribute, and defines :meth:`forward`. That, and the function that it
    returns, run with the layer's device current.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "forward" in vars(cls):
            cls.forward = _placed(cls.forward)  # type: ignore[method-assign]

    def __init__(self, device: str = "cpu", dtype: str = "float32") -> None:
        self.backend: Backend = get_backend(device, dtype)
        self._step = self._calls = self._first_sample = 0
        self._needs: dict[tuple[int, bool], int] = {}

    @abstractmethod
    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        """The output, and the function that takes its gradient back. Dropout needs ``training``."""

    def __call__(self, x: Array) -> Array:
        """Inference: no dropout, and nothing is kept."""
        return self.forward(x, training=False)[0]

    def named_layers(self, prefix: str = "") -> Iterator[tuple[str, Layer]]:
        """This layer and all within it, each with the prefix of its parameters' names."""
        yield prefix, self
        for name, value in vars(self).items():
            if isinstance(value, Layer):
                yield from value.named_layers(f"{prefix}{name}.")
            elif isinstance(value, list | tuple):
                for k, item in enumerate(value):
                    if isinstance(item, Layer):
                        yield from item.named_layers(f"{prefix}{name}.{k}.")

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter once, by its dotted name, in the order of :attr:`flat`."""
        found: dict[Parameter, str] = {}
        for prefix, layer in self.named_layers():
            for name, value in vars(layer).items():
                if isinstance(value, Parameter):
                    found.setdefault(value, prefix + name)
        return {name: parameter for parameter, name in found.items()}

    @property
    def flat(self) -> Flat:
        """All values and all gradients, as two writable real vectors."""
        return flatten(self.backend, list(self.parameters().values()))

    @property
    def n_parameters(self) -> int:
        """Number of real numbers that have an effect on the output."""
        layers = {layer for _, layer in self.named_layers()}
        return sum(p.size for p in self.parameters().values()) - sum(x._unused() for x in layers)

    @on_device
    def zero_grad(self) -> None:
        """Set all gradients to zero."""
        self.flat.grad[...] = 0

    def seek(self, step: int, first_sample: int = 0) -> None:
        """Place dropout at a step of a run, and at a sample of that step's whole batch.

        Masks depend only on these and on the calls since, so a resumed run, or a batch that is
        split among ranks, draws the same ones.
        """
        for _, layer in self.named_layers():
            layer._step, layer._calls, layer._first_sample = step, 0, first_sample

    def footprint(self, batch: int) -> Footprint:
        """The memory of this layer alone, without those within it."""
        return Footprint()

    def memory(self, batch: int, training: bool = True) -> int:
        """Estimated peak bytes of a pass over a batch, with tables and parameters."""
        parts = [layer.footprint(batch) for _, layer in self.named_layers()]
        tables = frozenset().union(*(part.tables for part in parts))
        held = sum(map(self.backend.table_bytes, tables))
        held += 2 * self.backend.real.itemsize * sum(p.room for p in self.parameters().values())
        if training:
            return held + sum(part.kept for part in parts) + max(part.passing for part in parts)
        return held + max(part.kept + part.passing for part in parts)

    def spare_memory(self, batch: int, training: bool = True) -> int:
        """What a pass leaves of the memory budget. A pass that cannot fit is refused."""
        key = batch, training
        if key not in self._needs:
            self._needs[key] = self.memory(batch, training)
        budget, job = self.backend.memory_budget(), f"{type(self).__name__} on a batch of {batch}"
        check_memory(self._needs[key], budget, job, "the batch size, lmax, order or channels")
        return min(budget - self._needs[key], OUTER_SPARE.get())

    def spectra(self, x: Array, channels: int, lmax: int, batch: int | str = "batch") -> Array:
        """A caller's spectra on this device, after checking their shape."""
        x = self.backend.checked(x, (batch, channels, lmax + 1, 2 * lmax + 1), "spectra")
        if not len(x):
            raise InputError("a batch needs at least one sample")
        return self.backend.asarray(x, self.backend.complex)

    def _next_key(self, seed: int) -> int:
        """32 random bits for this call's dropout."""
        self._calls += 1
        return int(np.random.SeedSequence([seed, self._step, self._calls]).generate_state(1)[0])

    def _unused(self) -> int:
        """How many of this layer's own stored reals have no effect."""
        return 0


def _placed(forward: Callable[..., tuple[Array, Backward]]) -> Any:
    """A ``forward`` that makes its layer's device current both ways, and checks ``dy``."""

    @wraps(forward)
    def placed(self: Layer, *arguments: Any, **options: Any) -> tuple[Array, Backward]:
        with self.backend.current():
            y, backward = forward(self, *arguments, **options)
        shape = y.shape

        def placed_backward(dy: Array) -> Array:
            with self.backend.current():
                return backward(self.backend.checked(dy, shape, "the output's gradient"))

        return y, placed_backward

    return placed


def check_spins(spins: Sequence[int], lmax: int) -> tuple[int, ...]:
    """One integer for each channel, each of which can exist below ``lmax``."""
    listed = np.asarray(spins)
    if listed.ndim != 1 or listed.dtype.kind not in "iu" or np.abs(listed).max(initial=0) > lmax:
        raise InputError(
            f"spins must list one integer from -{lmax} to {lmax} for each channel, not {spins!r}"
        )
    return tuple(listed.tolist())


def check_rate(dropout: float) -> float:
    """A dropout rate."""
    if not 0 <= dropout <= 0.999:
        raise InputError(f"dropout must be from 0 to 0.999, not {dropout!r}")
    return float(dropout)
