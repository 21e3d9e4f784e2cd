"""Put the kernels' sources together, and launch them. Only launching needs CuPy."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from so3gpu.backends import formulas
from so3gpu.backends.cuda import tracing

BLOCK = 128
FIELDS = 4
"""Fields that one thread moves between sums and rings."""
TILE = 5
"""Sums that one thread keeps while it mixes channels: at order 2, all the columns."""


def _read(name: str) -> str:
    return (files(__package__) / f"{name}.cu").read_text(encoding="utf-8")


def _join(dtype: str, *parts: str, **constants: int) -> str:
    lines = [f"typedef {'float' if dtype == 'float32' else 'double'} real;"]
    lines += [f"#define {name} {value}" for name, value in constants.items()]
    return "\n".join([*lines, _read("prelude"), *parts])


@cache
def fixed_source(dtype: str) -> str:
    """The kernels that depend on no formula."""
    parts = map(_read, ("transforms", "direct", "mixing", "wiring"))
    return _join(dtype, *parts, FIELDS=FIELDS, TILE=TILE)


@cache
def activation_source(dtype: str, activation: str, order: int | None, backward: bool) -> str:
    """The kernel ``activate``: on values along gamma, or on the columns of a small ``order``."""
    formula, function = formulas.ACTIVATIONS[activation], tracing.device_function
    return _join(
        dtype,
        function("activation", lambda trace, x: formula(x, trace), "real", 1, ["real", "real"]),
        function("field_key", lambda _, *x: formulas.field_key(*x), "u32", 2, ["u32"]),
        function("survivors", lambda _, *x: formulas.survivors(*x), "u32", 3, ["bool", "bool"]),
        _read("activation"),
        ORDER=-1 if order is None else order,
        BACKWARD=int(backward),
    )


@cache
def update_source(dtype: str, formula: Callable[..., None], ranks: tuple[int | None, ...]) -> str:
    """The kernel ``update``, which applies a formula to real vectors in place."""
    return _join(dtype, tracing.update_kernel(formula, ranks))


class Launcher:
    """The compiled kernels of one device. CuPy also keeps their code on disk between runs."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._modules: dict[str, Any] = {}
        self._kernels: dict[tuple[str, str], Any] = {}

    def __call__(self, source: str, name: str, threads: int, *arguments: Any) -> None:
        """Run a kernel on the current stream, with the number of threads as its first argument.

        An ``int`` arrives as 64 bits, a ``float`` as a double, ``None`` as a null pointer, and an
        array as the address of its first element, whatever its strides.
        """
        kernel = self._kernels.get((source, name))
        if kernel is None:
            if source not in self._modules:
                self._modules[source] = self._cupy.RawModule(code=source)
            kernel = self._kernels[source, name] = self._modules[source].get_function(name)
        if threads:
            kernel((-(-threads // BLOCK),), (BLOCK,), (threads, *arguments))
