"""The yardstick: the smoothing layer in idiomatic PyTorch, for the CPU or CUDA, in float32.

It is one batched product with a dense Wigner table, ``torch.fft`` and autograd. Its grid and
conventions are those of ``SmoothingLayer`` with a leaky ReLU at ``oversample=1``.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.fft import next_fast_len


def wigner_table(lmax: int, order: int, beta: np.ndarray) -> np.ndarray:
    """Return d^l_mn(beta) as [m + lmax, n + order, l, beta], by diagonalising J_y."""
    table = np.zeros((2 * lmax + 1, 2 * order + 1, lmax + 1, beta.size), np.float32)
    for l in range(lmax + 1):
        m, k = np.arange(-l, l), min(l, order)
        raising = np.diag(np.sqrt((l - m) * (l + m + 1.0)), -1)
        values, vectors = np.linalg.eigh((raising - raising.T) / 2j)
        phases = np.exp(-1j * beta[:, None, None] * values)
        d = (vectors @ (phases * vectors.conj()[l - k : l + k + 1]).transpose(0, 2, 1)).real
        table[lmax - l : lmax + l + 1, order - k : order + k + 1, l] = d.transpose(1, 2, 0)
    return table


def contract(table: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
    """Real [..., i, j] times complex [..., j, k], as one real batched product."""
    product = table @ torch.view_as_real(z.contiguous()).flatten(-2)
    return torch.view_as_complex(product.unflatten(-1, (-1, 2)))


class Layer(torch.nn.Module):
    """Convolve, apply a leaky ReLU on SO(3), smooth. Spectra are [batch, channel, l, m + lmax]."""

    def __init__(self, lmax: int, inputs: int, spins: Sequence[int], order: int | None = None):
        super().__init__()
        self.lmax, self.order = lmax, lmax if order is None else min(order, lmax)
        self.n_alpha = next_fast_len(2 * lmax + 1)
        self.n_gamma = max(next_fast_len(2 * self.order + 1), 16)
        nodes, weights = np.polynomial.legendre.leggauss(lmax + 1)
        beta = np.arccos(nodes[::-1])
        table = torch.from_numpy(wigner_table(lmax, self.order, beta))
        self.register_buffer("table", table)
        top = max(abs(s) for s in spins)
        columns = wigner_table(lmax, top, beta)[:, [s + top for s in spins]]
        scale = (np.arange(lmax + 1)[:, None] + 0.5) * weights
        self.register_buffer("analysis", torch.from_numpy((columns * scale).astype(np.float32)))
        gamma = 2 * np.pi * np.arange(self.n_gamma) / self.n_gamma
        phases = np.exp(1j * np.outer(gamma, spins)) / self.n_gamma
        self.register_buffer("phases", torch.from_numpy(phases.astype(np.complex64)))
        shape = (lmax + 1, inputs, 2 * self.order + 1, len(spins))
        self.weight = torch.nn.Parameter(torch.randn(shape, dtype=torch.complex64) / inputs**0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        lmax, order = self.lmax, self.order
        z = torch.einsum("bilm,lino->mnlbo", x, self.weight)
        g = contract(self.table.transpose(-1, -2), z.flatten(-2)).unflatten(-1, z.shape[-2:])
        m = torch.arange(-lmax, lmax + 1, device=x.device) % self.n_alpha
        n = torch.arange(-order, order + 1, device=x.device) % self.n_gamma
        planes = g.new_zeros((*g.shape[2:], self.n_alpha, self.n_gamma))
        planes[..., m[:, None], n] = g.permute(2, 3, 4, 0, 1)
        values = torch.view_as_real(torch.fft.fft2(planes))
        values = torch.view_as_complex(torch.nn.functional.leaky_relu(values, 0.01))
        smooth = torch.einsum("jboag,go->aojb", values, self.phases)
        rings = torch.fft.ifft(smooth, dim=0)[m]
        return contract(self.analysis, rings).permute(3, 1, 2, 0)
