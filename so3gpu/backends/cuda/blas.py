"""Batched products straight from cuBLAS.

CuPy's ``matmul`` would copy a transposed table, and ``CUPY_TF32`` could lower its precision.
"""

from typing import Any

import numpy as np

from so3gpu.spectrum import Array

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_ZERO_AND_ONE = {char: np.array([0, 1], char) for char in _PREFIXES}
_ADDRESSES = {char: array.ctypes.data for char, array in _ZERO_AND_ONE.items()}


def multiply(
    cupy: Any,
    a: Array,
    b: Array,
    out: Array,
    sizes: tuple[int, int, int, int],
    transpose: bool = False,
    shared: bool = False,
) -> None:
    """``out[batch, rows, columns] = a[batch, rows, inner] @ b[batch, inner, columns]``.

    The arrays are contiguous, of one type and of any shape: ``sizes`` is ``(batch, rows, inner,
    columns)``. With ``transpose``, ``b`` is ``[batch, columns, inner]``. With ``shared``, ``a`` is
    one matrix for the whole batch.
    """
    cublas, char, (batch, rows, inner, columns) = cupy.cuda.cublas, out.dtype.char, sizes
    zero = _ADDRESSES[char]
    # cuBLAS counts by columns, so it is asked for the transposed product.
    getattr(cublas, f"{_PREFIXES[char]}gemmStridedBatched")(
        cupy.cuda.get_cublas_handle(),
        cublas.CUBLAS_OP_T if transpose else cublas.CUBLAS_OP_N,
        cublas.CUBLAS_OP_N,
        *(columns, rows, inner),
        zero + out.itemsize,
        *(b.data.ptr, inner if transpose else columns, inner * columns),
        *(a.data.ptr, inner, 0 if shared else rows * inner),
        zero,
        *(out.data.ptr, columns, rows * columns),
        batch,
    )
