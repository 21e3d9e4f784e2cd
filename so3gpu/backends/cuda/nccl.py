"""Sums over the GPUs of all ranks with NCCL, which never pass through the host."""

import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from so3gpu.backends.base import Backend
from so3gpu.spectrum import Array


def load() -> Any:
    """CuPy's NCCL module, or None if the library is not installed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        nccl = import_module("cupy.cuda.nccl")
    return nccl if nccl.available else None


def reducer(
    nccl: Any, backend: Backend, rank: int, size: int, broadcast: Callable[[np.ndarray], np.ndarray]
) -> Callable[[Array], None]:
    """A function that queues the in-place sum of a contiguous real array on the current stream."""
    name = broadcast(np.frombuffer(nccl.get_unique_id(), np.uint8).copy()).tobytes()
    with backend.current():
        communicator = nccl.NcclCommunicator(size, name, rank)
    kind = nccl.NCCL_FLOAT32 if backend.dtype == "float32" else nccl.NCCL_FLOAT64

    def reduce(array: Array) -> None:
        address, stream = array.data.ptr, backend.xp.cuda.get_current_stream().ptr
        communicator.allReduce(address, address, array.size, kind, nccl.NCCL_SUM, stream)

    return reduce
