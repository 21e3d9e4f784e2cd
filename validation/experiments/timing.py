"""The cost of one training sample."""

import time
from typing import Any

from so3gpu import limits, models
from so3gpu.spectrum import random_spectra
from validation.experiments.planar import Planar


def clock_name(device: str) -> str:
    """How times are taken. CPU time ignores other work on the machine, but adds up threads."""
    if device == "cpu" and limits.threads() == 1:
        return "CPU time on one thread"
    return (
        f"wall time on {limits.threads()} threads" if device == "cpu" else f"wall time on {device}"
    )


def milliseconds_a_sample(model: Any, batch: int, repeats: int = 9) -> float:
    """The least time of forward and backward. A CNN is timed alone, without any transform."""
    backend, forward = model.backend, model.forward
    x = backend.asarray(random_spectra(model.lmax, model.in_spins, batch) / (model.lmax + 1))
    if isinstance(model, Planar):
        x, forward = model.images(x, model.in_spins), model.forward_on_grid
    clock = time.process_time if clock_name(backend.device).startswith("CPU") else time.perf_counter
    seconds = []
    for _ in range(repeats):
        began = clock()
        y, backward = forward(x)
        backward(y)
        backend.synchronize()
        seconds.append(clock() - began)
    model.zero_grad()
    return 1000 * min(seconds) / batch


def at_full_size(device: str, lmax: int = 179) -> dict[str, Any]:
    """Parameters and time of each untrained wind-to-wind model at the paper's resolution."""
    found = {}
    for name, preset in ("paper", "paper-wind"), ("spin-weighted",) * 2, ("default",) * 2:
        found[name] = _cost(models.preset(preset, lmax, device=device))
    least = found["paper"]["parameters"]
    return {"cnn": _cost(Planar(lmax, [1], [1], least_parameters=least, device=device))} | found


def _cost(model: Any) -> dict[str, Any]:
    return {"parameters": model.n_parameters, "milliseconds": milliseconds_a_sample(model, 1, 4)}
