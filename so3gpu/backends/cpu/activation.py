"""The inside of a smoothing layer, from rings to smoothed rings, without storing an SO(3) grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from so3gpu.backends import formulas
from so3gpu.backends.base import Pointwise
from so3gpu.backends.cpu import fft, planes, threads
from so3gpu.backends.cpu.compiler import as_points, call, kernel, loop
from so3gpu.backends.cpu.memory import address, aligned
from so3gpu.backends.cpu.planes import Shape, unwrap, wrap
from so3gpu.backends.cpu.simd import POINT, Code, Complex, Value
from so3gpu.backends.cpu.tables import Table
from so3gpu.backends.cpu.threads import next_task

# With this many values of gamma, the direct sum in registers beats an FFT.
_DIRECT = 16
_IN_ORDER = fft.Plan(np.empty((0, 4), np.int64), np.arange(_DIRECT), np.arange(_DIRECT), [])


class _Fields(NamedTuple):
    """Addresses of the rings, and of what each field or block of them needs."""

    rings: int
    smooth: int
    constants: int
    gradients: int
    masks: int
    phases: int
    counters: int


def activate(
    table: Table, step: Pointwise, rings: np.ndarray, smooth: np.ndarray, backward: bool
) -> np.ndarray | None:
    """Fill ``smooth``, or from its gradient find those of the rings, the gain and the offset."""
    basis, real, fields = table.basis, table.data.dtype, rings.shape[:2]
    shape = planes.shape_of(basis, real)
    alpha = fft.plan(shape.n_alpha, real)
    variant = {"activation": step.activation, "dropout": step.threshold > 0, "backward": backward}
    if shape.n_gamma == _DIRECT:
        gamma = _IN_ORDER
        pointwise = kernel(direct_lines, real, order=shape.order, **variant)
    else:
        gamma = fft.plan(shape.n_gamma, real)
        pointwise = kernel(sampled_line, real, **variant)

    numbers = np.empty((*fields, 3, 1), step.gain.dtype)
    numbers[..., 0, 0], numbers[..., 1, 0] = step.gain, step.gain.conj()
    numbers[..., 2, 0] = step.offset
    constants = as_points(numbers, real)
    phases = np.ascontiguousarray(step.phases[:, gamma.samples])
    counters = (table.lanes * shape.n_alpha * shape.n_gamma).astype(np.uint32)
    numbered = (step.first_field + np.arange(fields[0] * fields[1])).astype(np.uint32)
    gradients = aligned((*rings.shape[:3], 2, *rings.shape[-2:]), real)
    threads.run(
        _activate,
        planes.work(rings, basis),
        planes.scratch_bytes(basis),
        (pointwise, kernel(correlate, real)),
        backward,
        shape,
        alpha.passes,
        gamma.passes,
        alpha.samples * shape.n_gamma,
        gamma.samples,
        _Fields(
            *map(address, (rings, smooth, constants, gradients, table.masks, phases, counters))
        ),
        (*rings.shape[1:3], step.threshold, phases.strides[0], counters.strides[0]),
        formulas.field_key(np.uint32(step.key), numbered) if step.threshold else numbered,
    )
    if not backward:
        return None
    sums = gradients.sum(axis=(2, -1))
    return sums[..., 0] + 1j * sums[..., 1]


@loop
def _activate(
    counter: np.ndarray,
    scratch: np.ndarray,
    kernels: tuple[int, int],
    backward: bool,
    s: Shape,
    alpha: np.ndarray,
    gamma: np.ndarray,
    alpha_numbers: np.ndarray,
    gamma_numbers: np.ndarray,
    at: _Fields,
    sizes: tuple[int, int, int, int, int],
    keys: np.ndarray,
) -> None:
    (pointwise, correlate), (channels, blocks, threshold, phases_step, counters_step) = (
        kernels,
        sizes,
    )
    columns, waves = 2 * s.order + 1, (2 * s.lmax + 1) * POINT
    plane = np.int64(scratch.ctypes.data)
    circle = plane + columns * s.row
    line = circle + s.row
    while True:
        task = next_task(counter)
        if task >= len(keys) * blocks:
            return
        field, block = divmod(task, blocks)
        rings, smooth = at.rings + task * columns * waves, at.smooth + task * waves
        gain, mask = at.constants + 3 * field * POINT, at.masks + block * POINT
        phases = at.phases + field % channels * phases_step
        noise = np.int64(keys[field]), at.counters + block * counters_step, threshold
        for n in range(columns):
            row = plane + n * s.row
            wrap(s, row, s.n_alpha, rings + n * waves, POINT, s.lmax, gain)
            if n == s.order:  # A constant is the wave m = n = 0.
                call(s.affine, row, 0, row, 0, 1, s.one, gain + 2 * POINT)
            fft.transform(alpha, row, False)
        if backward:
            wrap(s, circle, s.n_alpha, smooth, POINT, s.lmax, mask)
            fft.transform(alpha, circle, False)

        if s.n_gamma == _DIRECT:
            numbers = np.int64(alpha_numbers.ctypes.data)
            call(pointwise, plane, s.n_alpha, circle, phases, numbers, s.row, *noise)
        for j in range(0 if s.n_gamma == _DIRECT else s.n_alpha):
            wrap(s, line, s.n_gamma, plane + j * POINT, s.row, s.order, s.one)
            fft.transform(gamma, line, False)
            numbers, mean = np.int64(gamma_numbers.ctypes.data), circle + j * POINT
            call(pointwise, line, s.n_gamma, mean, phases, numbers, alpha_numbers[j], *noise)
            if backward:
                fft.transform(gamma, line, True)
                unwrap(s, line, s.n_gamma, plane + j * POINT, s.row, s.order, s.one)

        if not backward:
            fft.transform(alpha, circle, True)
            unwrap(s, circle, s.n_alpha, smooth, POINT, s.lmax, mask)
            continue
        d_gain = at.gradients + 2 * task * POINT
        call(s.affine, d_gain, 0, s.zero, 0, 1, s.one, s.zero)
        for n in range(columns):
            row, source = plane + n * s.row, rings + n * waves
            fft.transform(alpha, row, True)
            if n == s.order:
                call(s.affine, d_gain + POINT, 0, row, 0, 1, s.one, s.zero)
            call(correlate, d_gain, source, row + (s.n_alpha - s.lmax) * POINT, s.lmax)
            call(correlate, d_gain, source + s.lmax * POINT, row, s.lmax + 1)
            unwrap(s, row, s.n_alpha, source, POINT, s.lmax, gain + POINT)


def correlate(code: Code, total: Value, a: Value, b: Value, count: Value) -> None:
    """``total += sum of conj(a[k]) b[k]``, on points."""
    real, imag = code.sums(2)
    with code.loop(0, count) as k:
        term = code.load_point(a + k * POINT).conjugate() * code.load_point(b + k * POINT)
        real.add(term.real)
        imag.add(term.imag)
    code.store_point(total, code.load_point(total) + Complex(real.value, imag.value))


def sampled_line(
    code: Code,
    line: Value,
    n_gamma: Value,
    mean: Value,
    phases: Value,
    numbers: Value,
    first_number: Value,
    key: Value,
    counters: Value,
    threshold: Value,
    activation: str,
    dropout: bool,
    backward: bool,
) -> None:
    """Activate the values along gamma and sum them into ``mean``, or make them their gradient."""
    respond = _response(code, activation, dropout, backward, key, counters, threshold)
    real, imag = code.sums(2)
    d_mean = code.load_point(mean)
    with code.loop(0, n_gamma) as k:
        z, number = code.load_point(line + k * POINT), first_number + code.index(numbers, k)
        y = Complex(respond(z.real, 0, number), respond(z.imag, 1, number))
        phase = code.broadcast_complex(phases + k * 2 * code.item)
        if backward:
            dy = d_mean * phase.conjugate()
            code.store_point(line + k * POINT, Complex(y.real * dy.real, y.imag * dy.imag))
        else:
            term = y * phase
            real.add(term.real)
            imag.add(term.imag)
    if not backward:
        code.store_point(mean, Complex(real.value, imag.value))


def direct_lines(
    code: Code,
    plane: Value,
    n_alpha: Value,
    circle: Value,
    phases: Value,
    numbers: Value,
    row: Value,
    key: Value,
    counters: Value,
    threshold: Value,
    order: int,
    activation: str,
    dropout: bool,
    backward: bool,
) -> None:
    """The same for a whole plane, with the sums over ``n`` done directly in registers.

    The real and the imaginary part are each a real trigonometric series in gamma, whose even and
    odd waves serve both ``gamma`` and ``gamma + pi``.
    """
    respond = _response(code, activation, dropout, backward, key, counters, threshold)
    half, waves = _DIRECT // 2, range(1, order + 1)
    half_turn = code.broadcast(phases + half * 2 * code.item) / code.broadcast(phases)
    # The terms of the series: a constant, then a cosine and a sine for each wave.
    parities = [0] + [n % 2 for n in waves for _ in "cs"]
    with code.loop(0, n_alpha) as j:
        centre, number = plane + j * POINT + row * order, code.index(numbers, j)
        terms = [code.load_point(centre)]
        for n in waves:
            plus, minus = code.load_point(centre + row * n), code.load_point(centre - row * n)
            terms += [plus + minus, (minus - plus) * 1j]
        d_mean = code.load_point(circle + j * POINT)
        totals: list[list[Any]] = [[0] * (len(terms) if backward else 2) for _ in "ri"]
        for k in range(half):
            roots = [fft.root(n * k / _DIRECT) for n in waves]
            weights = [1.0] + [part for root in roots for part in (root.real, root.imag)]
            phase = code.broadcast_complex(phases + k * 2 * code.item)
            dy = d_mean * phase.conjugate()
            for part, name in enumerate(["real", "imag"]):
                series: list[Any] = [0, 0]
                for term, weight, odd in zip(terms, weights, parities, strict=True):
                    series[odd] += getattr(term, name) * weight
                near = respond(series[0] + series[1], part, number + k)
                far = respond(series[0] - series[1], part, number + (k + half)) * half_turn
                if backward:
                    folded = (near + far) * getattr(dy, name), (near - far) * getattr(dy, name)
                    for term_index, (weight, odd) in enumerate(zip(weights, parities, strict=True)):
                        totals[part][term_index] += folded[odd] * weight
                else:
                    totals[part][0] += (near + far) * phase.real
                    totals[part][1] += (near + far) * phase.imag
        sums = list(map(Complex, *totals))
        if backward:
            code.store_point(centre, sums[0])
            for n in waves:
                code.store_point(centre + row * n, sums[2 * n - 1] + sums[2 * n] * 1j)
                code.store_point(centre - row * n, sums[2 * n - 1] - sums[2 * n] * 1j)
        else:
            code.store_point(circle + j * POINT, sums[0] + sums[1] * 1j)


def _response(
    code: Code,
    activation: str,
    dropout: bool,
    backward: bool,
    key: Value,
    counters: Value,
    threshold: Value,
) -> Callable[[Value, int, Value], Any]:
    """The activation's value, or its slope, after dropout, for one part of a numbered point."""
    keys, first, least = code.words(key), code.load_words(counters), code.words(threshold)

    def respond(x: Value, part: int, number: Value) -> Any:
        y = code.vector(formulas.ACTIVATIONS[activation](x, code)[backward])
        if not dropout:
            return y
        return code.where(formulas.survivors(keys, first + code.words(number), least)[part], y, 0)

    return respond
