"""Compile emitted vector code into cached machine code that Numba's loops call by address.

The loops themselves deal only in addresses, so each compiles once for every precision,
activation and transform length, and a new variant costs only its own small kernel.
"""

import ast
import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from so3gpu.backends.cpu.memory import aligned
from so3gpu.backends.cpu.simd import VECTOR, Code, Value

_ARGUMENTS = 10
_INT64 = ir.IntType(64)
_HERE = Path(__file__).parent
_SOURCES = b"".join(f.read_bytes() for f in [*sorted(_HERE.glob("*.py")), _HERE / "../formulas.py"])
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()


def loop(function: Callable[..., Any], signature: str | None = None) -> Any:
    """Compile a loop around the kernels."""
    _name_for_cache(function, function.__name__, "")
    return numba.njit(signature, nogil=True, cache=True, error_model="numpy")(function)


def helper(signature: str) -> Any:
    """Like :func:`loop`, with one signature, or Numba compiles a copy for each constant."""
    return partial(loop, signature=signature)


@cache
def kernel(emit: Callable[..., None], dtype: np.dtype, **variant: Any) -> int:
    """Address of the function that ``emit(code, *integers, **variant)`` describes."""
    return _compile(
        emit.__name__, repr((emit.__module__, emit.__name__, dtype.name, variant))
    ).address


def as_points(numbers: np.ndarray, real: np.dtype) -> np.ndarray:
    """Points from complex ``[..., lane]``, where a last axis of length 1 fills every lane."""
    points = aligned((*numbers.shape[:-1], 2, VECTOR // real.itemsize), real)
    points[..., 0, :], points[..., 1, :] = numbers.real, numbers.imag
    return points


@intrinsic
def call(typing: Any, function: Any, *arguments: Any) -> Any:
    """Call a kernel from a Numba loop: ``call(address, integer, ...)``."""
    bundle = numba.types.StarArgTuple.from_types([numba.int64] * len(arguments))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = [builder.extract_value(values[1], k) for k in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [_INT64] * _ARGUMENTS)
        padding = [_INT64(0)] * (_ARGUMENTS - len(given))
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), given + padding)
        return context.get_dummy_value()

    return numba.void(numba.int64, bundle), generate


@intrinsic(prefer_literal=True)
def _emit(typing: Any, recipe: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        module, name, dtype, variant = ast.literal_eval(recipe.literal_value)
        emit = getattr(sys.modules[module], name)
        count = len(inspect.signature(emit).parameters) - 1 - len(variant)
        given = [Value(builder, builder.extract_value(values[1], k)) for k in range(count)]
        emit(Code(builder, dtype), *given, **variant)
        return context.get_dummy_value()

    return numba.void(recipe, integers), generate


def _name_for_cache(function: Callable[..., Any], name: str, variant: str) -> None:
    """Give a function a cache file of its own for this variant and this state of the sources.

    Numba watches only the file that defines a function, not the code that it calls or emits, and
    processes that add variants to one cache file can overwrite each other's.
    """
    key = hashlib.sha256((variant + _DIGEST).encode()).hexdigest()[:12]
    function.__qualname__ = f"{name}_{key}"


@cache
def _compile(name: str, recipe: str) -> Any:
    def entry(
        a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int, i: int, j: int
    ) -> None:
        _emit(recipe, (a, b, c, d, e, f, g, h, i, j))

    _name_for_cache(entry, name, recipe)
    return numba.cfunc(numba.void(*[numba.int64] * _ARGUMENTS), cache=True)(entry)
