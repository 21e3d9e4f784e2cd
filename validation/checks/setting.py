"""What a check is, where it runs, and how much error rounding explains."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from so3gpu.backends import get_backend
from so3gpu.spectrum import Array

EPS64 = float(np.finfo(np.float64).eps)


class Check(NamedTuple):
    """A row of the table. It passes if ``error()`` is at most the tolerance."""

    name: str
    error: Callable[[], float]
    tolerance: float


class Setting:
    """A device and a precision. Checks keep their data in NumPy and cross over with :meth:`call`.

    Attributes
    ----------
    options
        The keywords ``device`` and ``dtype``, for a transform, a layer or a model.
    """

    def __init__(self, device: str = "cpu", dtype: str = "float64") -> None:
        self.backend = get_backend(device, dtype)
        self.device, self.dtype, self.eps = device, dtype, float(np.finfo(dtype).eps)
        self.options: dict[str, Any] = {"device": device, "dtype": dtype}

    def tolerance(self, lmax: int, steps: int = 1) -> float:
        """Relative error that rounding explains in a chain of ``steps`` operations at this degree.

        Sums round in the working precision, and grow like a random walk. Tables and angles round
        in float64, and the degree multiplies their error.
        """
        return 4 * steps * (self.eps * math.sqrt(lmax + 1) + 4 * EPS64 * (lmax + 1))

    def host(self, array: Array) -> np.ndarray:
        """A copy in NumPy, in double precision."""
        array = self.backend.to_host(array)
        return array.astype(np.result_type(array, np.float64))

    def call(self, function: Callable[..., Array], x: np.ndarray, *more: Any) -> np.ndarray:
        """``function(x, *more)``, with ``x`` moved to the device and the result moved back."""
        return self.host(function(self.backend.asarray(x), *more))
