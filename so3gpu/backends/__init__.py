"""Devices. This package is the only home of Numba and CuPy."""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from so3gpu.backends.base import Backend, Pointwise
from so3gpu.backends.cuda.devices import check_gpu, count_gpus
from so3gpu.errors import InputError

__all__ = ["Backend", "Pointwise", "available_devices", "backend_of", "get_backend", "on_device"]

Function = TypeVar("Function", bound=Callable[..., Any])


def get_backend(device: str = "cpu", dtype: Any = "float32") -> Backend:
    """The backend of ``"cpu"``, ``"cuda"`` or ``"cuda:N"``, in ``"float32"`` or ``"float64"``."""
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise InputError(f'dtype must be "float32" or "float64", not {dtype!r}')
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}')
    kind, _, index = str(device).partition(":")
    name = kind if kind == "cpu" else f"cuda:{int(index or 0)}"
    return _backend(name, np.dtype(dtype).name)


def available_devices() -> list[str]:
    """``"cpu"``, then ``"cuda:N"`` for each GPU that CuPy can use."""
    try:
        gpus = count_gpus()
    except InputError:
        gpus = 0
    return ["cpu", *(f"cuda:{index}" for index in range(gpus))]


def backend_of(array: Any) -> Backend:
    """The backend that an array lives on, in its precision."""
    device = f"cuda:{array.device.id}" if hasattr(array, "__cuda_array_interface__") else "cpu"
    single = np.dtype(getattr(array, "dtype", float)).char in "efF"
    return get_backend(device, "float32" if single else "float64")


def on_device(function: Function) -> Function:
    """Run a function with the device of its first argument current: an array, or a backend's owner.

    CuPy computes on the current GPU, wherever the operands are.
    """
    name = function.__code__.co_varnames[0]

    @wraps(function)
    def placed(*arguments: Any, **options: Any) -> Any:
        first = arguments[0] if arguments else options[name]
        with (getattr(first, "backend", None) or backend_of(first)).current():
            return function(*arguments, **options)

    return cast(Function, placed)


@cache
def _backend(device: str, dtype: str) -> Backend:
    if device == "cpu":
        from so3gpu.backends.cpu import CpuBackend

        return CpuBackend(dtype)
    check_gpu(int(device.partition(":")[2]))
    from so3gpu.backends.cuda.backend import CudaBackend

    return CudaBackend(device, dtype)
