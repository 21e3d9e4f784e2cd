"""Spectral pooling."""

from so3gpu.layers.base import Backward, Layer
from so3gpu.spectrum import Array, lmax_of, resize
from so3gpu.wigner import check_degree


class Pool(Layer):
    """Change the largest degree to ``lmax``: pool by truncating, or unpool by padding zeros."""

    def __init__(self, lmax: int, device: str = "cpu", dtype: str = "float32") -> None:
        super().__init__(device, dtype)
        self.lmax = check_degree(lmax)

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.asarray(x, self.backend.complex)
        before = lmax_of(x)
        return resize(x, self.lmax), lambda dy: resize(dy, before)
