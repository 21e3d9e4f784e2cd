"""s2fft's Wigner transforms as a peer: each of its routes that fits in memory.

Its on-the-fly recursion is missing because s2fft refuses it past order 8.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from so3gpu.grid import Grid
from so3gpu.limits import memory_budget
from so3gpu.spectrum import parity
from validation.bench.contest import Side, Task, keep_freed_memory, matches

LIMIT = 1e-10
"""Relative error within which two float64 transforms agree."""

Route = tuple[str, Callable[[Any], Any], Callable[[Any], Any]]
"""A sampling scheme, the analysis and the synthesis."""

# The Fourier route is several times slower than the others, and its memory grows as lmax^4.
_FOURIER_LMAX = 31


def sides(lmax: int, path: Path, threads: int) -> list[Side]:
    """A process for each route, so that each has its own peak memory."""
    kernel_bytes = 16 * ((lmax + 1) * (2 * lmax + 1)) ** 2
    routes: dict[str, Callable[[int], Route]] = {"SSHT on ducc0": _ssht}
    if 4 * kernel_bytes < memory_budget():
        routes["precomputed"] = _precomputed
    if lmax <= _FOURIER_LMAX:
        routes["Fourier"] = _fourier
    return [
        Side(
            "s2fft",
            partial(_tasks, name, route, path, threads),
            ("jax", "s2fft", *["pyssht"] * (route is _ssht)),
            {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu"},
        )
        for name, route in routes.items()
    ]


def _tasks(name: str, route: Callable[[int], Route], path: Path, threads: int) -> list[Task]:
    import jax
    from s2fft.sampling import s2_samples

    keep_freed_memory()
    if hasattr(os, "sched_setaffinity"):
        # XLA has no setting for its threads: it starts one for each core that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    arrays = np.load(path)
    c = arrays["c"]
    size, k = len(c), np.arange(1 - len(c), len(c))
    sampling, analysis, synthesis = route(size)
    scale = 8 * np.pi**2 / (2 * np.arange(size)[:, None, None] + 1) * parity(k[:, None] - k)
    flmn = jax.numpy.asarray(np.moveaxis(scale * c[:, ::-1, ::-1], -1, 0))
    f = jax.numpy.asarray(_resample(arrays["values"], s2_samples.thetas(size, sampling)))
    return [
        Task("analysis", lambda: analysis(f).block_until_ready(), matches(flmn, LIMIT), name),
        Task("synthesis", lambda: synthesis(flmn).block_until_ready(), matches(f, LIMIT), name),
    ]


def _resample(values: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Our values as s2fft's ``[gamma, beta, alpha]``, by exact trigonometric interpolation."""
    size = len(values)
    k = np.fft.ifftshift(np.arange(1 - size, size))
    waves = np.fft.fft2(values, norm="forward")[:, k[:, None], k]
    for odd, wave in enumerate([np.cos, np.sin]):
        orders = np.arange(odd, size)
        known, wanted = (wave(np.outer(b, orders)) for b in (Grid.gaussian(size).beta, beta))
        chosen = (k[:, None] + k) % 2 == odd
        waves[:, chosen] = wanted @ np.linalg.pinv(known) @ waves[:, chosen]
    return np.moveaxis(np.fft.ifft2(waves, norm="forward"), -1, 0)


def _precomputed(size: int) -> Route:
    import jax
    from s2fft.precompute_transforms import construct, wigner
    from s2fft.utils.quadrature import quad_weights_transform

    inverse = construct.wigner_kernel(size, size, sampling="gl")
    # The forward kernel differs by its weights alone, which saves a second slow recursion.
    weights = quad_weights_transform(size, "gl")[:, None, None] * 2 * np.pi / (2 * size - 1)
    forward = inverse * (weights * 8 * np.pi**2 / (2 * np.arange(size)[:, None] + 1))
    options = {"L": size, "N": size, "sampling": "gl", "reality": False, "nside": None}
    return (
        "gl",
        partial(wigner.forward_transform_jax, kernel=jax.numpy.asarray(forward), **options),
        partial(wigner.inverse_transform_jax, kernel=jax.numpy.asarray(inverse), **options),
    )


def _fourier(size: int) -> Route:
    import jax
    from s2fft.precompute_transforms import construct, fourier_wigner

    kernel = tuple(map(jax.numpy.asarray, construct.fourier_wigner_kernel(size)))
    options = {"L": size, "N": size, "precomps": kernel}
    return (
        "mw",
        partial(fourier_wigner.forward_transform_jax, **options),
        partial(fourier_wigner.inverse_transform_jax, **options),
    )


def _ssht(size: int) -> Route:
    from s2fft import wigner

    options = {"L": size, "N": size, "sampling": "mw", "method": "jax_ssht"}
    return "mw", partial(wigner.forward, **options), partial(wigner.inverse, **options)
