"""Measure how training scales: ``python -m validation.scaling``. Run it on a quiet machine.

Each measurement trains the default model on generated winds, in a fresh process.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
import xarray as xr

import so3gpu
from so3gpu.data import write_pieces
from so3gpu.layers import Sequential
from so3gpu.layers.base import Backward
from so3gpu.spectrum import Array


class Timed(Sequential):
    """The default model, with a clock on its training passes."""

    seconds = 0.0

    def __init__(self, **settings: Any) -> None:
        super().__init__(so3gpu.models.preset("default", **settings))

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        if not training:
            return self.layers[0].forward(x, training)
        y, backward = self._clocked(self.layers[0].forward)(x)
        return y, self._clocked(backward)

    def _clocked(self, function: Callable[[Array], Any]) -> Callable[[Array], Any]:
        def clocked(x: Array) -> Any:
            began = time.monotonic()
            result = function(x)
            self.seconds += time.monotonic() - began
            return result

        return clocked


def write_winds(path: Path, frames: int, rows: int) -> None:
    """Random 6-hourly winds. Their values do not change the time or the memory of training."""
    grid, rng = so3gpu.Grid.equiangular(rows), np.random.default_rng(0)

    def pieces() -> Iterator[xr.Dataset]:
        for block in np.array_split(np.arange(frames), -(-frames // 32)):
            times = np.datetime64("2000-01-01", "ns") + block * np.timedelta64(6, "h")
            coords = {"time": times, "latitude": grid.latitude, "longitude": grid.longitude}
            u, v = rng.standard_normal((2, block.size, *grid.shape), np.float32)
            yield xr.Dataset({"u": (tuple(coords), u), "v": (tuple(coords), v)}, coords)

    write_pieces(pieces(), path)


def train_once(path: str, settings: dict[str, Any]) -> None:
    """Train in this process, and print its measurements as JSON."""
    trained = so3gpu.train(path, model=Timed, lead="6h", quiet=True, **settings)
    assert isinstance(trained.model, Timed)
    seconds = [epoch["seconds"] for epoch in trained.history]
    samples = trained.history[0]["step"] * settings["batch_size"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = {
        "ms_per_sample": 1e3 * float(np.median(seconds)) / samples,
        "share_in_model": trained.model.seconds / sum(seconds),
        "peak_mb": peak / 2 ** (20 if sys.platform == "darwin" else 10),
    }
    print(json.dumps(result) + "\n", end="", flush=True)


def measure(path: Path, settings: dict[str, Any], ranks: int = 0) -> dict[str, float]:
    """One training run: with all threads, or with this many ranks of one thread each."""
    code = f"from validation.scaling import train_once; train_once({str(path)!r}, {settings!r})"
    command, environment = [sys.executable, "-c", code], dict(os.environ)
    if ranks:
        environment |= dict.fromkeys(("SO3GPU_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    if ranks > 1:
        command = [find_launcher() or "mpiexec", "-n", str(ranks), *command]
    done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[0])


def find_launcher() -> str | None:
    """The ``mpiexec`` beside this Python, or else the one on the path."""
    return shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")


def main(
    pairs: Annotated[int, typer.Option(help="Pairs of the shorter series.", min=1)] = 64,
    rows: Annotated[int, typer.Option(help="Latitudes of the grid.", min=5)] = 181,
    lmax: Annotated[int | None, typer.Option(help="[default: the model's]")] = None,
    batch_size: Annotated[int, typer.Option(min=1)] = 4,
    rounds: Annotated[int, typer.Option(help="Turns of one rank and two.", min=1)] = 7,
) -> None:
    """Ranks against one, ten times the frames against one, and a step's share in the model."""
    pairs = -(-pairs // batch_size) * batch_size
    settings = {"lmax": lmax, "batch_size": batch_size, "validation": 0}
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder) / "short.nc", Path(folder) / "long.nc"
        write_winds(short, pairs + 1, rows)
        write_winds(long, 10 * pairs + 1, rows)
        measure(short, settings | {"epochs": 1, "max_samples": batch_size})  # Compiles kernels.
        small = measure(short, settings | {"epochs": 3})
        large = measure(long, settings | {"epochs": 1})
        print(f"{'pairs':>6} {'peak MB':>8} {'ms a sample':>12} {'in the model':>13}")
        for count, row in (pairs, small), (10 * pairs, large):
            print(
                f"{count:6} {row['peak_mb']:8.0f} {row['ms_per_sample']:12.2f} "
                f"{row['share_in_model']:13.1%}"
            )
        if not find_launcher():
            print("no mpiexec was found, so ranks were not measured")
            return
        # In alternation, since a shared machine's speed drifts.
        runs = [measure(short, settings | {"epochs": 3}, ranks) for ranks in (1, 2) * rounds]
        times = np.reshape([run["ms_per_sample"] for run in runs], (rounds, 2))
        (one, two), ratios = np.median(times, axis=0), times[:, 0] / times[:, 1]
        print(
            f"ms a sample on one-thread ranks: one {one:.2f}, two {two:.2f}: "
            f"{np.median(ratios):.2f}x (from {ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    typer.run(main)
