"""``SO3Transform`` against ducc0, run spin by spin, and against s2fft; ``rotate`` against ducc0."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from so3gpu.spectrum import random_spectra, support
from so3gpu.transforms import SO3Transform, rotate
from validation.bench import ducc, s2fft_routes
from validation.bench.contest import OURS, Setting, Side, Task, contest, fastest, ours, saved
from validation.bench.report import Row, Section, ahead, figures, versus
from validation.bench.spheres import DIRECTIONS, transform_tasks

DEGREES = (31, 63, 127)
_NEW = "new array"
_ANGLES = (0.4, 1.1, -2.3)
_TURN = Rotation.from_euler("ZYZ", _ANGLES)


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


def rotate_sections(setting: Setting) -> Iterator[Section]:
    """Vector spectra in float32, one field and 16."""
    rows: list[Row] = []
    for lmax, fields in product((31,) if setting.quick else (31, 179, 719), (1, 16)):
        c = random_spectra(lmax, [1], fields)[:, 0]
        with saved(c=c, turned=rotate(c, _TURN)) as path:
            build = partial(ducc.rotation_tasks, path, _ANGLES, setting.threads)
            sides = [Side(OURS, partial(_rotate_tasks, path)), Side("ducc0", build, ("ducc0",))]
            timings = contest(sides, setting.rounds)
        own, peer = ours(timings), fastest(timings, "ducc0")
        row = {"lmax": lmax, "fields": fields} | figures(own) | versus(own, peer, "ducc0")
        rows.append(row | {"met": ahead(own, [peer], 2 if fields > 1 else 1)})
    note = "Vectors, float32. Targets: with 16 fields, twice as fast as ducc0; with one, as fast."
    yield Section("Rotation", note, rows)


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


def _rotate_tasks(path: Path) -> list[Task]:
    return [Task("rotate", partial(rotate, np.load(path)["c"], _TURN))]
