"""cuBLAS and cuFFT as CuPy presents them."""

import ctypes
import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided

from . import signatures
from .arrays import addressed, ndarray, require_current
from .ledger import current, ledger


def _memory(address, dtype, count):
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


def _matrices(address, dtype, rows, columns, leading, stride, batch):
    """Column-major matrices, which must lie within the array that gave the address."""
    known, shape, strides = addressed[address]
    needed = (batch - 1) * stride + (columns - 1) * leading + rows
    assert known == dtype and rows <= leading < 2**31 and needed <= math.prod(shape)
    flat = _memory(address, dtype, math.prod(shape))
    assert as_strided(flat, shape, strides).flags.c_contiguous
    steps = np.array([stride, 1, leading]) * dtype.itemsize
    return as_strided(flat, (batch, rows, columns), steps)


def gemm_strided_batched(
    dtype, handle, transa, transb, m, n, k, alpha, A, lda, strideA, B, ldb, strideB,
    beta, C, ldc, strideC, batchCount,
):  # fmt: skip
    assert handle == current.id and min(m, n, k, batchCount) > 0
    a = _matrices(A, dtype, *((k, m) if transa else (m, k)), lda, strideA, batchCount)
    b = _matrices(B, dtype, *((n, k) if transb else (k, n)), ldb, strideB, batchCount)
    c = _matrices(C, dtype, m, n, ldc, strideC, batchCount)
    ledger.launch("cuBLAS", sum(x.nbytes if x.strides[0] else x[0].nbytes for x in (a, b, c)))
    if not ledger.dry:
        (alpha,), (beta,) = _memory(alpha, dtype, 1), _memory(beta, dtype, 1)
        product = alpha * ((a.mT if transa else a) @ (b.mT if transb else b))
        c[...] = product + beta * c if beta else product


cublas = SimpleNamespace(CUBLAS_OP_N=0, CUBLAS_OP_T=1)
for _prefix, _char in zip("sdcz", "fdFD", strict=True):
    setattr(cublas, f"{_prefix}gemmStridedBatched", partial(gemm_strided_batched, np.dtype(_char)))


def _transform(name, x, **options):
    """As in CuPy, one axis of a view is transformed in a copy, and scaling is a further pass."""
    signatures.check(f"cupyx.scipy.fft.{name}", 1, options)
    assert isinstance(x, ndarray) and x.dtype.kind == "c"
    require_current(x)
    axes, norm = options["axes"], options.get("norm") or "backward"
    in_place = options.get("overwrite_x") and x.flags.c_contiguous
    if not in_place or (len(axes) == 1 and x.base is not None):
        x = x.copy()
    passes = len(axes) + (norm != ("forward" if name == "ifftn" else "backward"))
    ledger.launch("cuFFT", 2 * passes * x.nbytes, passes)
    if not ledger.dry:
        x._host[...] = getattr(scipy.fft, name)(x._host, axes=axes, norm=norm)
    return x


cufft = SimpleNamespace(fftn=partial(_transform, "fftn"), ifftn=partial(_transform, "ifftn"))
