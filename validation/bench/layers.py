"""The smoothing layer against the PyTorch yardstick, and `paper-wind` against its floor."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from so3gpu.layers import Layer, SmoothingLayer
from so3gpu.models import preset
from so3gpu.spectrum import random_spectra
from validation.bench import machine
from validation.bench.contest import (
    OURS,
    Setting,
    Side,
    Task,
    Timing,
    contest,
    fastest,
    keep_freed_memory,
    ours,
    relative_error,
    saved,
)
from validation.bench.report import Row, Section, ahead, figures, versus

# Rounding puts a few values on the other side of the ReLU's kink, where the slope jumps. A share
# of 1e-6 of them changes a gradient by the square root of that.
_LIMITS = {"output": 1e-4, "input gradient": 5e-3, "weight gradient": 5e-3}
# The lead over the yardstick that we aim for in each case and in the mean: on a GPU, on a CPU.
_LEADS = (2, 2), (3, 4)
_PAPER_OPERATIONS, _PAPER_POINTS = 42e9, 2 * 128e6


class Case(NamedTuple):
    """The size of a layer. Its outputs are scalars and vectors in turn."""

    lmax: int
    inputs: int
    outputs: int
    batch: int
    order: int | None = None

    def __str__(self) -> str:
        return ", ".join("full" if size is None else str(size) for size in self)

    @property
    def out_spins(self) -> list[int]:
        return [channel % 2 for channel in range(self.outputs)]

    def layer(self, activation: str = "leaky_relu", device: str = "cpu") -> SmoothingLayer:
        spins = [0] * self.inputs, self.out_spins
        return SmoothingLayer(
            self.lmax, *spins, self.order, activation=activation, oversample=1, device=device
        )

    def spectra(self) -> np.ndarray:
        # A mean square of about 1 on the sphere keeps a smooth activation in its curved range.
        return random_spectra(self.lmax, [0] * self.inputs, self.batch) / (2 * self.lmax + 2) ** 0.5


STANDARD = (
    Case(31, 16, 16, 8),
    Case(63, 8, 8, 1),
    Case(100, 2, 8, 1),
    Case(31, 16, 16, 8, 2),
    Case(63, 16, 16, 4, 2),
    Case(179, 16, 16, 1, 2),
)
AWKWARD = (
    Case(16, 7, 9, 5),
    Case(37, 3, 5, 3),
    Case(50, 11, 13, 1),
    Case(48, 5, 7, 3, 1),
    Case(82, 13, 6, 2, 4),
    Case(120, 3, 11, 1, 9),
)
QUICK = (STANDARD[3], AWKWARD[0])


def layer_sections(setting: Setting) -> Iterator[Section]:
    """Each case with a leaky ReLU beside the yardstick, and with the default activation."""
    smooth = preset("default", lmax=1, device=setting.device).settings["activation"]
    cases = QUICK if setting.quick else STANDARD + AWKWARD * (setting.device == "cpu")
    rows = [_compare(case, smooth, setting) for case in cases]
    each, overall = _LEADS[setting.device == "cpu"]
    if all("torch ratio" in row for row in rows):
        mean = statistics.geometric_mean(row["torch ratio"] for row in rows)
        rows.append({"case": "geometric mean", "torch ratio": mean, "met": mean >= overall})
    note = (
        "Forward and backward, float32. A case is lmax, inputs, outputs, batch, order. Targets: "
        f"{each} times as fast as PyTorch in each case and {overall} in the mean; {smooth} at most "
        "1.5 times the leaky ReLU's time."
    )
    yield Section("Smoothing layer", note, rows)


def paper_sections(setting: Setting) -> Iterator[Section]:
    """One sample through `paper-wind`, in alternation with the rates that set its floor."""
    lmax = 31 if setting.quick else None
    sides = [Side(OURS, partial(_paper_tasks, lmax, setting.device))]
    on_cpu = setting.device == "cpu"
    timings = contest(sides + machine.rate_sides(setting.threads) * on_cpu, setting.rounds)
    own = ours(timings)
    row = {"model": f"paper-wind at lmax {own.facts['lmax']}"} | figures(own) | _device(own, "")
    note = "One sample, forward and backward, float32."
    if on_cpu:
        rates = [t for t in timings if t is not own]
        yield Section("Machine rates", "Float32, on all the threads.", list(map(_rate_row, rates)))
    if on_cpu and not setting.quick:
        product, fft = (max(_rate(t) for t in rates if t.side == s) for s in ("product", "fft"))
        floor = _PAPER_OPERATIONS / product + _PAPER_POINTS / fft
        row |= {"floor ms": 1e3 * floor, "over floor": own.seconds / floor}
        row["met"] = own.seconds <= 2 * floor and own.peak <= 2.5e9
        note += (
            " The floor is 42 GFLOP of products and two FFT passes over 128 million points, at "
            "the best rates above. Targets: at most twice the floor, and 2500 MB."
        )
    elif not setting.quick:
        row["met"] = own.seconds <= 0.02 and own.facts["device"] <= 4e9
        note += " Targets: at most 20 ms, and 4000 MB of the device's memory."
    yield Section("The paper's model", note, [row])


def passes(layer: Layer, x: np.ndarray) -> Callable[[], tuple[Any, Any]]:
    """A step that returns the output, and the input's gradient of the output's squared norm."""
    x = layer.backend.asarray(x)

    def step() -> tuple[Any, Any]:
        with layer.backend.current():
            y, backward = layer.forward(x)
            dx = backward(2 * y)
        layer.backend.synchronize()
        return y, dx

    return step


def layer_tasks(case: Case, activation: str = "leaky_relu", device: str = "cpu") -> list[Task]:
    """Our side of a case."""
    layer = case.layer(activation, device)
    return [Task("layer", passes(layer, case.spectra()), facts=partial(_facts, layer, case.batch))]


def reference(case: Case, device: str = "cpu") -> dict[str, np.ndarray]:
    """Our inputs and results, with the weights in the yardstick's order ``[l, i, n, o]``."""
    layer, x = case.layer(device=device), case.spectra()
    host = layer.backend.to_host
    y, dx = map(host, passes(layer, x)())
    w, dw = (host(w).transpose(2, 1, 3, 0) for w in (layer.weight.value, layer.weight.grad))
    return {"x": x, "w": w} | dict(zip(_LIMITS, (y, dx, dw), strict=True))


def yardstick_side(case: Case, path: Path, device: str = "cpu") -> Side:
    """The PyTorch layer, checked against a saved :func:`reference`."""
    return Side("torch", partial(_yardstick_tasks, case, path, device), ("torch",))


def _compare(case: Case, smooth: str, setting: Setting) -> Row:
    device = setting.device
    with saved(**reference(case, device)) as path:
        sides = [
            Side(OURS, partial(layer_tasks, case, "leaky_relu", device)),
            yardstick_side(case, path, device),
            Side(smooth, partial(layer_tasks, case, smooth, device)),
        ]
        timings = contest(sides, setting.rounds)
    own, peer = ours(timings), fastest(timings, "torch")
    cost = ours(timings, side=smooth).seconds / own.seconds
    lead = _LEADS[device == "cpu"][0]
    row = {"case": str(case)} | figures(own) | _device(own, "")
    row |= versus(own, peer, "torch") | _device(peer, "torch ")
    return row | {f"{smooth} ratio": cost, "met": cost <= 1.5 and ahead(own, [peer], lead)}


def _yardstick_tasks(case: Case, path: Path, device: str) -> list[Task]:
    import torch

    from validation.bench.yardstick import Layer

    keep_freed_memory()
    arrays = np.load(path)
    layer = Layer(case.lmax, case.inputs, case.out_spins, case.order)
    layer.weight.data.copy_(torch.from_numpy(arrays["w"]))
    layer.to(device)
    x = torch.from_numpy(arrays["x"]).to(device).requires_grad_()

    def step() -> Sequence[Any]:
        x.grad = layer.weight.grad = None
        y = layer(x)
        torch.view_as_real(y).square().sum().backward()
        if device != "cpu":
            torch.cuda.synchronize(device)
        return y, x.grad, layer.weight.grad

    def errors(results: Sequence[Any]) -> dict[str, tuple[float, float]]:
        return {
            name: (relative_error(result.numpy(force=True), arrays[name]), limit)
            for (name, limit), result in zip(_LIMITS.items(), results, strict=True)
        }

    def facts() -> Row:
        return {} if device == "cpu" else {"device": torch.cuda.max_memory_reserved(device)}

    return [Task("layer", step, errors, facts=facts)]


def _paper_tasks(lmax: int | None, device: str) -> list[Task]:
    model = preset("paper-wind", lmax, device=device)
    step = passes(model, random_spectra(model.lmax, model.in_spins))
    return [Task("model", step, facts=lambda: _facts(model, 1) | {"lmax": model.lmax})]


def _facts(layer: Layer, batch: int) -> Row:
    facts = {"estimate": layer.memory(batch)}
    if layer.backend.device != "cpu":
        # CuPy's pool keeps what it has taken from the card, so its size is the peak.
        with layer.backend.current():
            facts["device"] = layer.backend.xp.get_default_memory_pool().total_bytes()
    return facts


def _device(timing: Timing | None, prefix: str) -> Row:
    if timing is None or "device" not in timing.facts:
        return {}
    return {f"{prefix}device MB": timing.facts["device"] / 1e6}


def _rate(timing: Timing) -> float:
    return timing.facts["work"] / timing.seconds


def _rate_row(timing: Timing) -> Row:
    if timing.side == "fft":
        return {"work": f"scipy.fft, {timing.route}", "ns a point": 1e9 / _rate(timing)}
    return {"work": f"matrix product, {timing.route}", "GFLOP/s": _rate(timing) / 1e9}
