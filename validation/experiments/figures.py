"""The paper's Table 1, which shows a rotation's effect, and its Figure 3."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial.transform import Rotation

from so3gpu import Grid
from so3gpu.data import read_values
from so3gpu.plots.canvas import INK, PALETTE, new_figure, with_units
from so3gpu.plots.maps import ERROR, SPEED, project
from so3gpu.training import Forecaster
from so3gpu.training.forecaster import read_start
from so3gpu.training.samples import find_samples
from so3gpu.training.stepping import Pose
from validation.experiments.study import MODELS, Record
from validation.experiments.tasks import TITLES, Task

TURN = Rotation.from_euler("ZY", [[0, np.pi / 4]])
COLOURS = dict(zip(MODELS, (PALETTE[k] for k in (1, 3, 2, 4, 0)), strict=True))


def example(forecaster: Forecaster, task: Task) -> tuple[Grid, list[np.ndarray]]:
    """The first test pair's truth, its prediction, and that from rotated inputs, turned back."""
    with forecaster.meet(task.source.data, None, None, 1, True) as (dataset, stepper):
        pair = find_samples(dataset, task.lead, 1, 1, task.source.test_from)[:1]
        frames, climate = read_start(stepper, dataset, pair[:, :1]), stepper.targets.climates[0]
        winds = [read_values(dataset, climate.field, pair[:, 1])[0]]
        for pose in Pose(), Pose(rotations=TURN):
            y = stepper.targets.transform("synthesis", next(stepper.forecast(frames, 1, pose)))
            winds.append(stepper.backend.to_host(y)[0, 0] * climate.scale + climate.centre)
    return stepper.task.grid, winds


def rotation_maps(task: Task, forecasters: dict[str, Forecaster], units: str) -> Figure:
    """A row for each model, with speeds on one scale and rotation errors on another."""
    examples = {name: example(forecaster, task) for name, forecaster in forecasters.items()}
    grid, (truth, *_) = next(iter(examples.values()))
    rows, columns = np.argsort(grid.latitude), np.argsort((grid.longitude + 180) % 360)
    middles = (grid.latitude[rows][1:] + grid.latitude[rows][:-1]) / 2
    edges = project(np.r_[-90, middles, 90][:, None], np.linspace(-180, 180, len(columns) + 1))
    top = np.nanpercentile(abs(truth), 99.5)
    figure = new_figure(10, 1.2 + 1.3 * len(examples))
    panels = figure.subplots(len(examples), 4, squeeze=False)
    for row, (name, (_, (_, plain, turned))) in zip(panels, examples.items(), strict=True):
        for axes, wind in zip(row, (truth, plain, turned, turned - plain), strict=True):
            colours, limit = (ERROR, top / 2) if axes is row[-1] else (SPEED, top)
            shades = abs(wind)[np.ix_(rows, columns)]
            axes.pcolormesh(*edges, shades, cmap=colours, vmin=0, vmax=limit, rasterized=True)
            axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(MODELS[name], color=INK, fontsize=9)
        size = np.sqrt(grid.area_weights @ np.nanmean(abs(turned - plain) ** 2, axis=1))
        row[-1].text(
            0.5, 0.5, f"rms {size:.2g}", ha="center", color=INK, transform=row[-1].transAxes
        )
    titles = "Truth", "Prediction", "Rotated by 45°, turned back", "Rotation error"
    for axes, title in zip(panels[0], titles, strict=True):
        axes.set_title(title, color=INK, fontsize=10)
    for under, label, aspect in (panels[:, :3], "speed", 60), (panels[:, 3:], "error", 20):
        mesh, label = under[0, 0].collections[0], with_units(label, units)
        figure.colorbar(mesh, ax=under, location="bottom", shrink=0.7, aspect=aspect, label=label)
    return figure


def error_against_size(tasks: Record) -> Figure:
    """Test error of models that trained without rotations, on unrotated and on rotated pairs."""
    figure = new_figure(max(7, 3.6 * len(tasks)), 4)
    shown = {}
    for axes, task in zip(
        figure.subplots(1, len(tasks), squeeze=False)[0], tasks.values(), strict=True
    ):
        for name, found in task["models"].items():
            runs = sorted([found["NR"], *found["smaller"]], key=lambda run: run["training_pairs"])
            pairs = [run["training_pairs"] for run in runs]
            for view, style in ("unrotated", "o-"), ("rotated", "x--"):
                errors = [run[view]["model"]["rmse"] for run in runs]
                axes.plot(pairs, errors, style, color=COLOURS[name], markersize=4)
            shown[MODELS[name]] = Line2D([], [], color=COLOURS[name], linewidth=3)
            axes.set(xscale="log", xticks=pairs, xticklabels=pairs)
        axes.minorticks_off()
        axes.set(xlabel="training pairs", ylabel=with_units("rmse", task["units"]))
        axes.set_title(TITLES[task["name"]], color=INK)
        axes.spines[["top", "right"]].set_visible(False)
    shown["tested unrotated"] = Line2D([], [], color=INK, marker="o", markersize=4)
    shown["tested rotated"] = Line2D([], [], color=INK, marker="x", markersize=4, linestyle="--")
    figure.legend(shown.values(), shown, loc="outside lower center", ncols=4, frameon=False)
    return figure
