"""``SO3Transform`` against ducc0, run spin by spin, and against s2fft."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from so3gpu.spectrum import support
from so3gpu.transforms import SO3Transform
from validation.bench import ducc, s2fft_routes
from validation.bench.contest import OURS, Setting, Side, Task, contest, fastest, ours, saved
from validation.bench.report import Row, Section, ahead, figures, versus
from validation.bench.spheres import DIRECTIONS, transform_tasks

DEGREES = (31, 63, 127)
_NEW = "new array"


def ducc_sections(setting: Setting) -> Iterator[Section]:
    """A batch of 8 in float32."""
    rows: list[Row] = []
    for lmax in (15,) if setting.quick else DEGREES:
        with saved(**group_fields(lmax, (8,), "float32")) as path:
            build = partial(_our_tasks, lmax, "float32", path, ducc.LIMIT)
            own = [Side(OURS, partial(build, reuse=True)), Side(_NEW, build)]
            peer = Side("ducc0", partial(ducc.group_tasks, path, setting.threads), ("ducc0",))
            rows += _compare(lmax, [*own, peer], "ducc0", 2, setting)
    note = (
        "Full order, float32, a batch of 8. Both sides write into arrays that they keep; the new "
        "array's time is ours without `out`. Target: twice as fast as ducc0 with a gamma FFT."
    )
    yield Section("SO3Transform against ducc0", note, rows)


def s2fft_sections(setting: Setting) -> Iterator[Section]:
    """One signal in float64."""
    rows: list[Row] = []
    for lmax in (15,) if setting.quick else DEGREES:
        with saved(**group_fields(lmax, (), "float64")) as path:
            own = Side(OURS, partial(_our_tasks, lmax, "float64", path, s2fft_routes.LIMIT))
            peers = s2fft_routes.sides(lmax, path, setting.threads)
            rows += _compare(lmax, [own, *peers], "s2fft", 10, setting)
    note = "Full order, float64, one signal. Target: 10 times as fast as s2fft's fastest route."
    yield Section("SO3Transform against s2fft", note, rows)


def group_fields(lmax: int, batch: tuple[int, ...], dtype: str) -> dict[str, np.ndarray]:
    """Random coefficients of full order, and their values."""
    group = SO3Transform(lmax, dtype=dtype)
    noise = np.random.default_rng(0).random((*batch, *group.spectrum_shape, 2), group.backend.real)
    noise -= 0.5
    c = noise.view(group.backend.complex)[..., 0]
    c *= support(lmax)[:, :, None] & support(lmax)[:, None, :]
    return {"c": c, "values": group.synthesis(c)}


def _compare(lmax: int, sides: list[Side], name: str, factor: int, setting: Setting) -> list[Row]:
    timings, rows = contest(sides, setting.rounds), []
    for direction in DIRECTIONS:
        own, peer = ours(timings, direction), fastest(timings, name, direction)
        row = {"direction": direction, "lmax": lmax} | figures(own)
        if new := fastest(timings, _NEW, direction):
            row[f"{_NEW} ms"] = 1e3 * new.seconds
        row |= versus(own, peer, name)
        routes = {t.route: 1e3 * t.seconds for t in timings if t.route and t.operation == direction}
        row |= {"route": peer and peer.route, "ms by route": routes}
        rows.append(row | {"met": ahead(own, [peer], factor)})
    return rows


def _our_tasks(lmax: int, dtype: str, path: Path, limit: float, reuse: bool = False) -> list[Task]:
    return transform_tasks(SO3Transform(lmax, dtype=dtype), path, limit, reuse)
