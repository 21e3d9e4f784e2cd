"""ducc0 as a peer on the sphere, and spin by spin on SO(3)."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from so3gpu.grid import Grid
from so3gpu.spectrum import conjugate, lmax_of, parity
from validation.bench.contest import Task, keep_freed_memory, matches

LIMIT = 1e-4
"""Relative error within which two float32 transforms agree."""


def to_alm(c: np.ndarray, spin: int) -> np.ndarray:
    """ducc0's ``[field, 2, (m, l)]`` for the maps of Re and Im of fields with ``spin >= 0``."""
    lmax = lmax_of(c)
    m, l = np.triu_indices(lmax + 1)
    scale = np.sqrt(np.pi / (2 * l + 1)) * (-1 if spin else 1)
    plus, minus = c[:, l, lmax + m].conj(), parity(m) * c[:, l, lmax - m]
    return (scale * np.stack([plus + minus, 1j * (plus - minus)], axis=1)).astype(c.dtype)


def to_maps(values: np.ndarray) -> np.ndarray:
    """Real maps ``[field, component, latitude, longitude]``."""
    parts = [values.real, values.imag] if np.iscomplexobj(values) else [values]
    return np.stack(parts, axis=1)


def sphere_tasks(path: Path, spin: int, threads: int) -> list[Task]:
    """Both directions on an equiangular grid with poles, into arrays allocated once."""
    from ducc0 import sht

    keep_freed_memory()
    arrays = np.load(path)
    c, maps = arrays["c"], to_maps(arrays["values"])
    alm = np.ascontiguousarray(to_alm(c, spin)[:, : maps.shape[1]])
    new_alm, new_maps = np.empty_like(alm), np.empty_like(maps)
    options = {"spin": spin, "lmax": lmax_of(c)}
    rings = _rings(Grid.equiangular(*maps.shape[2:]))

    def analysis(k: int, nthreads: int) -> None:
        sht.analysis_2d(map=maps[k], alm=new_alm[k], geometry="CC", nthreads=nthreads, **options)

    def synthesis(k: int, nthreads: int) -> None:
        sht.synthesis_2d(alm=alm[k], map=new_maps[k], geometry="CC", nthreads=nthreads, **options)

    def batched() -> np.ndarray:
        flat = new_maps.reshape(*maps.shape[:2], -1)
        sht.synthesis(alm=alm, map=flat, nthreads=threads, **rings, **options)
        return new_maps

    def task(operation: str, route: str, work: Callable[[], Any], out: Any, truth: Any) -> Task:
        return Task(operation, work, _fresh(work, out, matches(truth, LIMIT)), route)

    tasks = [task("synthesis", "ntrans", batched, new_maps, maps)]
    for route, each in _routes(range(len(c)), threads).items():
        tasks.append(task("analysis", route, partial(each, analysis), new_alm, alm))
        tasks.append(task("synthesis", route, partial(each, synthesis), new_maps, maps))
    return tasks


def group_tasks(path: Path, threads: int) -> list[Task]:
    """A batched transform for each column ``n``, straight into the array of the gamma FFT."""
    from ducc0 import fft, sht

    keep_freed_memory()
    arrays = np.load(path)
    values = np.ascontiguousarray(np.moveaxis(arrays["values"], -1, 1))
    fields, n_gamma, n_beta, n_alpha = values.shape
    lmax, grid = n_beta - 1, Grid.gaussian(n_beta, n_alpha)
    alm = _columns_to_alm(arrays["c"])
    new_alm, work = np.empty_like(alm), np.empty_like(values)
    parts = work.view(work.real.dtype).reshape(fields, n_gamma, -1, 2).swapaxes(2, 3)
    weights = 4 * np.pi * grid.area_weights / (n_alpha * n_gamma)
    rings = _rings(grid) | {"lmax": lmax}

    def column(
        transform: Any, coefficients: np.ndarray, n: int, nthreads: int, **more: Any
    ) -> None:
        # With Re and Im swapped, a column of spin -n is i times its conjugate, of spin n.
        a, x = coefficients[n + lmax], parts[:, n, :: -1 if n < 0 else 1]
        # A complex scalar is two real transforms.
        for k in [slice(2)] if n else [slice(1), slice(1, 2)]:
            transform(alm=a[:, k], map=x[:, k], spin=abs(n), nthreads=nthreads, **rings, **more)

    def synthesis(each: Callable[..., None]) -> np.ndarray:
        work[:, lmax + 1 : n_gamma - lmax] = 0
        each(partial(column, sht.synthesis, alm))
        return fft.c2c(work, axes=[1], out=work, nthreads=threads)

    def analysis(each: Callable[..., None]) -> np.ndarray:
        fft.c2c(values, axes=[1], forward=False, out=work, nthreads=threads)
        each(partial(column, sht.adjoint_synthesis, new_alm, ringfactor=weights))
        return new_alm

    tasks = []
    for route, each in _routes(range(-lmax, lmax + 1), threads).items():
        for step, out, truth in (analysis, new_alm, alm), (synthesis, work, values):
            bound = partial(step, each)
            tasks.append(
                Task(step.__name__, bound, _fresh(bound, out, matches(truth, LIMIT)), route)
            )
    return tasks


def rotation_tasks(path: Path, angles: tuple[float, ...], threads: int) -> list[Task]:
    """Vector spectra turned by ZYZ Euler angles, all their components in one call."""
    from ducc0 import sht

    keep_freed_memory()
    arrays = np.load(path)
    lmax = lmax_of(arrays["c"])
    alm, turned = (np.concatenate(to_alm(arrays[name], 1)) for name in ("c", "turned"))
    step = partial(sht.rotate_alm, alm, lmax, *angles[::-1], nthreads=threads)
    return [Task("rotate", step, matches(turned, LIMIT))]


def _columns_to_alm(c: np.ndarray) -> np.ndarray:
    lmax = c.shape[1] - 1
    columns = zip(range(-lmax, lmax + 1), np.moveaxis(c, -1, 0), strict=True)
    return np.stack([to_alm(1j * conjugate(x, n) if n < 0 else x, abs(n)) for n, x in columns])


def _rings(grid: Grid) -> dict[str, Any]:
    n_beta, n_alpha = grid.shape
    return {
        "theta": grid.beta,
        "nphi": np.full(n_beta, n_alpha, np.uint64),
        "phi0": np.zeros(n_beta),
        "ringstart": np.arange(n_beta, dtype=np.uint64) * n_alpha,
    }


def _routes(items: Iterable[int], threads: int) -> dict[str, Callable[..., None]]:
    """The two ways to run ``function(item, nthreads)`` for all the items on these threads."""
    items, pool = list(items), ThreadPoolExecutor(threads)

    def within(function: Callable[[int, int], None], part: list[int], nthreads: int) -> None:
        for item in part:
            function(item, nthreads)

    def across(function: Callable[[int, int], None]) -> None:
        shares = [items[k::threads] for k in range(threads)]
        list(pool.map(partial(within, function, nthreads=1), shares))

    routes: dict[str, Callable[..., None]]
    routes = {"threads in a call": partial(within, part=items, nthreads=threads)}
    return routes | ({"threads across calls": across} if min(threads, len(items)) > 1 else {})


def _fresh(step: Callable[[], Any], out: np.ndarray, errors: Callable[[Any], Any]) -> Any:
    """Check a step on a cleared output, since another route has written the answer there."""

    def check(_: Any) -> Any:
        out[...] = 0
        step()
        return errors(out)

    return check
