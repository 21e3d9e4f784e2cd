"""A stand-in for CuPy, with two devices, on which the product's CUDA code runs unchanged."""

import sys
from contextlib import contextmanager
from functools import cache
from types import ModuleType, SimpleNamespace

import pytest

from so3gpu import backends

from . import arrays, kernels, libraries
from .ledger import CAPACITY, DEVICES, Device, Stream, current, ledger


def _build():
    cupy = ModuleType("cupy")
    cupy.__version__, cupy.ndarray, cupy.RawModule = "14", arrays.ndarray, kernels.RawModule
    cupy.__getattr__ = lambda name: _missing(name) if name[0] == "_" else arrays.function(name)
    cupy.fft = SimpleNamespace(**{n: arrays.function(f"fft.{n}") for n in ("fftn", "ifftn")})
    runtime = SimpleNamespace(
        getDeviceCount=lambda: DEVICES,
        getDeviceProperties=lambda _: {"name": b"stand-in", "totalGlobalMem": CAPACITY},
        driverGetVersion=lambda: 13000,
    )
    cupy.cuda = SimpleNamespace(
        Device=Device,
        Stream=Stream,
        get_current_stream=lambda: current.stream,
        cublas=libraries.cublas,
        get_cublas_handle=lambda: current.id,
        runtime=runtime,
    )
    return cupy


def _missing(name):
    raise AttributeError(name)


cupy, _real_backend = _build(), backends._backend


@contextmanager
def installed(dry=False):
    """Within this, "cuda:0" and "cuda:1" are stand-ins. It gives their ledger."""
    own_backend = cache(_real_backend.__wrapped__)

    def backend(device, dtype):
        return (_real_backend if device == "cpu" else own_backend)(device, dtype)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setitem(sys.modules, "cupyx.scipy.fft", libraries.cufft)
        patch.setattr(backends, "_backend", backend)
        patch.setattr(ledger, "dry", dry)
        yield ledger
