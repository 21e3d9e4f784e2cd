"""``SphereTransform`` on the 1 degree grid, against ducc0 and torch-harmonics."""

import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from so3gpu.grid import Grid
from so3gpu.spectrum import lmax_of, random_spectra, real_part, resize
from so3gpu.transforms import SphereTransform
from so3gpu.transforms.base import Transform
from validation.bench import ducc
from validation.bench.contest import (
    OURS,
    Setting,
    Side,
    Task,
    contest,
    fastest,
    keep_freed_memory,
    matches,
    ours,
    saved,
)
from validation.bench.report import Row, Section, ahead, figures, versus

DIRECTIONS = ("analysis", "synthesis")


def sphere_sections(setting: Setting) -> Iterator[Section]:
    """Both directions, for scalars and vectors, one field and 32."""
    grid = Grid.equiangular(37 if setting.quick else 181)
    cases = [(0, 1), (1, 32)] if setting.quick else [(0, 1), (0, 32), (1, 1), (1, 32)]
    rows = [row for spin, fields in cases for row in _compare(grid, spin, fields, setting)]
    note = (
        f"Float32 on a {grid.shape[0]} x {grid.shape[1]} grid at lmax {grid.lmax}; th is "
        "torch-harmonics. Targets: with 32 fields, twice as fast as both peers; with one, as fast "
        "as ducc0."
    )
    yield Section("SphereTransform", note, rows)


def transform_tasks(
    transform: Transform, path: Path, limit: float, reuse: bool = False
) -> list[Task]:
    """Our two directions between the saved ``c`` and ``values``, into new or reused arrays."""
    arrays = np.load(path)
    c, values = arrays["c"], arrays["values"]
    real = np.isrealobj(values)
    new_c, new_values = (np.zeros_like(array) if reuse else None for array in (c, values))
    synthesis = partial(transform.synthesis, c, real, out=new_values)
    return [
        Task("analysis", partial(transform.analysis, values, out=new_c), matches(c, limit)),
        Task("synthesis", synthesis, matches(values, limit)),
    ]


def sphere_fields(grid: Grid, spin: int, fields: int) -> dict[str, np.ndarray]:
    """Spectra and their values, which are real for spin 0, and the values of the lower half."""
    c = random_spectra(grid.lmax, [spin], fields)[:, 0]
    c = c if spin else real_part(c)
    lower = resize(resize(c, grid.lmax // 2), grid.lmax)
    values = SphereTransform(grid, spin=spin).synthesis(np.stack([c, lower]))
    values = values if spin else values.real
    return {"c": c, "values": values[0], "lower": values[1]}


def peer_sides(path: Path, spin: int, threads: int) -> list[Side]:
    """ducc0 and torch-harmonics, on saved :func:`sphere_fields`."""
    return [
        Side("ducc0", partial(ducc.sphere_tasks, path, spin, threads), ("ducc0",)),
        Side("th", partial(_harmonics_tasks, path, spin), ("torch",), needs=("torch_harmonics",)),
    ]


def _compare(grid: Grid, spin: int, fields: int, setting: Setting) -> Iterator[Row]:
    with saved(**sphere_fields(grid, spin, fields)) as path:
        side = Side(OURS, partial(_our_tasks, grid, spin, path))
        timings = contest([side, *peer_sides(path, spin, setting.threads)], setting.rounds)
    for direction in DIRECTIONS:
        own = ours(timings, direction)
        peers = [fastest(timings, name, direction) for name in ("ducc0", "th")]
        row = {"direction": direction, "spin": spin, "fields": fields} | figures(own)
        row |= versus(own, peers[0], "ducc0") | versus(own, peers[1], "th")
        yield row | {"met": ahead(own, peers, 2) if fields > 1 else ahead(own, peers[:1], 1)}


def _our_tasks(grid: Grid, spin: int, path: Path) -> list[Task]:
    return transform_tasks(SphereTransform(grid, spin=spin), path, ducc.LIMIT)


def _harmonics_transforms() -> ModuleType:
    """Its plain PyTorch transforms, without its extensions, which load under one torch alone."""
    spec = find_spec("torch_harmonics")
    assert spec is not None
    sys.modules[spec.name] = module_from_spec(spec)
    return import_module("torch_harmonics.sht")


def _harmonics_tasks(path: Path, spin: int) -> list[Task]:
    import torch

    th = _harmonics_transforms()
    keep_freed_memory()
    arrays = np.load(path)
    c, maps = arrays["c"], ducc.to_maps(arrays["values"])
    lmax = lmax_of(c)
    m, l = np.triu_indices(lmax + 1)
    alm = np.zeros((*maps.shape[:2], lmax + 1, lmax + 1), c.dtype)
    alm[..., l, m] = ducc.to_alm(c, spin)[:, : maps.shape[1]]
    if spin:
        # It expands in the gradient and the curl of scalar harmonics, without normalising them.
        alm[..., l, m] *= np.array([[1], [-1]]) / np.sqrt(np.maximum(l * (l + 1), 1))
    kinds = (th.RealVectorSHT, th.InverseRealVectorSHT) if spin else (th.RealSHT, th.InverseRealSHT)
    # Without float(), each call would convert the float64 tables.
    forward, inverse = (
        torch.inference_mode()(kind(*maps.shape[2:], lmax + 1, lmax + 1).float()) for kind in kinds
    )

    def analysis_errors(_: Any) -> dict[str, tuple[float, float]]:
        # Its quadrature is exact to half the degree only, so that is where it can be checked.
        found = forward(torch.from_numpy(ducc.to_maps(arrays["lower"])))
        half = slice(lmax // 2 + 1)
        return matches(alm[..., half, :], ducc.LIMIT)(found[..., half, :])

    return [
        Task("analysis", partial(forward, torch.from_numpy(maps)), analysis_errors),
        Task("synthesis", partial(inverse, torch.from_numpy(alm)), matches(maps, ducc.LIMIT)),
    ]
