"""The command ``demo``."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from so3gpu.cli import options

_LMAX = 23
_TEST_SHARE = 0.15


def demo(
    machine: options.Machine,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The picture. [default: so3gpu-demo.png, or a free name]"),
    ] = None,
    frames: Annotated[int, Option(metavar="N", min=40, help="6-hourly frames to simulate.")] = 320,
    epochs: Annotated[int, Option(metavar="N", min=1, help="Passes over the pairs.")] = 4,
    seed: Annotated[int, Option(metavar="N", help="Seed of the weather and the weights.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate weather, learn to forecast it, and draw the result."""
    from so3gpu import Grid, plots, train
    from so3gpu.data import format_time
    from so3gpu.data.simulator import simulate
    from so3gpu.plots.canvas import check_picture

    check_picture(out or _free_name(), overwrite)

    print(f"Simulating {frames // 4} days of shallow water (a first run compiles too)", flush=True)
    series = simulate(frames, _LMAX, seed, Grid.equiangular(61))
    split = format_time(series["time"].values[-round(_TEST_SHARE * frames)])

    print(f"\nLearning the wind 24h ahead, from the frames before {split}", flush=True)
    how: dict = {"lmax": _LMAX, "blocks": 3, "channels": 8, "epochs": epochs, "batch_size": 2}
    how["learning_rate"] = 0.04  # So short a run validates better with larger steps.
    run = train(
        series, input="wind", lead="24h", until=split, seed=seed, device=machine.device, **how
    )

    print(f"\nScores on the later frames\n{run.evaluate(series, start=split, details=False)}")
    picture = plots.forecast_maps(run, series, split)
    path = plots.save(picture, out or _free_name(), overwrite and out is not None)
    print(f"\nSaved truth, forecast and error to {path.absolute()}")


def _free_name() -> Path:
    names = (Path(f"so3gpu-demo{f'-{k}' * (k > 1)}.png") for k in count(1))
    return next(name for name in names if not name.exists() and not name.is_symlink())
