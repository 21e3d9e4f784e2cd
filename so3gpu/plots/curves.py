"""Charts: learning curves, power spectra, and errors by latitude, degree and lead."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from so3gpu import fields
from so3gpu.data import parse_duration
from so3gpu.data.units import convert_units, squared, units_of
from so3gpu.errors import InputError
from so3gpu.plots.canvas import FAINT, INK, PALETTE, degrees, literal, new_figure, with_units
from so3gpu.plots.surface import Field, components_of
from so3gpu.training.checkpoint import Checkpoint
from so3gpu.training.loop import best_epoch

if TYPE_CHECKING:
    from so3gpu.training import Evaluation, Forecaster
    from so3gpu.training.evaluation import Details

_DECADES = 9  # Below this many, a spectrum is rounding error.
_LOSSES = {"training": "train_loss", "validation": "validation_loss"}
_DEGREE = "spherical harmonic degree"


def learning_curves(run: Forecaster | Evaluation | str | os.PathLike) -> Figure:
    """The training and validation loss of each epoch, of a run that may be unfinished."""
    is_path = isinstance(run, str | os.PathLike)
    history = Checkpoint.read(run).values["history"] if is_path else run.history  # type: ignore[arg-type,union-attr]
    if not history:
        raise InputError("this run has not finished an epoch yet, so it has no learning curve")
    figure, axes = _new_chart("Learning curves")
    epochs, best = [row["epoch"] for row in history], best_epoch(history)
    for colour, (name, key) in zip(PALETTE, _LOSSES.items(), strict=False):
        if best[key] is not None:
            losses = [row[key] for row in history]
            axes.plot(epochs, losses, color=colour, marker=".", markersize=4, label=name)
    if (loss := best["validation_loss"]) is not None:
        label = f"kept: epoch {best['epoch']}"
        axes.plot(best["epoch"], loss, "o", color=INK, fillstyle="none", markersize=9, label=label)
    if axes.dataLim.ymax > 5 * axes.dataLim.ymin > 0:
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _finish(axes, "epoch", "loss, in scaled fields")
    return figure


def spectra(
    field: Field | Mapping[str, Field], lmax: int | None = None, title: str = "Power spectra"
) -> Figure:
    """Power by degree, averaged over all other axes. A vector's is rotational and divergent.

    ``field`` is a DataArray, a pair ``(u, v)``, or a dictionary of those by label. All are shown
    in the units of the first.
    """
    named = field if isinstance(field, Mapping) else {"": field}
    if not named:
        raise InputError("give at least one field")
    figure, axes = _new_chart(title)
    units = units_of(components_of(next(iter(named.values())))[0])
    for colour, (label, one) in zip(cycle(PALETTE), named.items(), strict=False):
        first, *rest = components_of(one)
        zero, unit = convert_units(np.arange(2.0), units_of(first), units, str(first.name))
        if rest:
            powers = list(fields.power_spectra(first, rest[0], lmax).values())
            names = [f"{label} {kind}".strip() for kind in ("rotational", "divergent")]
        else:
            powers, names = (
                [fields.power_spectrum(first, lmax)],
                [label or str(first.name or "field")],
            )
        for power, name, dashes in zip(powers, names, ("-", "--"), strict=False):
            mean = power.mean([dim for dim in power.dims if dim != "degree"]).values
            _by_degree(
                axes, mean * (unit - zero) ** 2, color=colour, ls=dashes, label=literal(name)
            )
    _log_log(axes)
    _finish(axes, _DEGREE, with_units("power in each degree", squared(units) if units else ""))
    return figure


def error_by_latitude(evaluation: Evaluation, target: str | None = None) -> Figure:
    """The rmse of the model and of each baseline along each circle of latitude.

    Here and in the other charts of an evaluation, ``target`` is by default its first.
    """
    target, details = _details(evaluation, target)
    figure, axes = _new_chart(f"Error by latitude: {describe(target, evaluation.leads[0].lead)}")
    latitude = details.truth["latitude"].values
    order = np.argsort(latitude)
    for name, style in _styles(details.rmse_by_latitude):
        axes.plot(latitude[order], details.rmse_by_latitude[name][order], **style)
    ticks = range(-90, 91, 30)
    axes.set_xticks(ticks, [degrees(tick, "S", "N") for tick in ticks])
    axes.set(xlim=(-90, 90), ylim=(0, None))
    _finish(axes, "latitude", with_units("rmse", evaluation.units[target]))
    return figure


def error_by_degree(evaluation: Evaluation, target: str | None = None) -> Figure:
    """Each degree's part of the mean squared error: skill ends where a curve meets climatology."""
    target, details = _details(evaluation, target)
    figure, axes = _new_chart(f"Error by scale: {describe(target, evaluation.leads[0].lead)}")
    for name, style in _styles(details.spectra):
        _by_degree(axes, details.spectra[name], **style)
    _log_log(axes)
    units = evaluation.units[target]
    _finish(axes, _DEGREE, with_units("squared error in each degree", units and squared(units)))
    return figure


def error_by_lead(evaluation: Evaluation, target: str | None = None) -> Figure:
    """The rmse at each step of a rollout."""
    target = choose_target(list(evaluation.units), target)
    figure, axes = _new_chart(f"Error by lead: {target}")
    hours = [parse_duration(one.lead) / np.timedelta64(1, "h") for one in evaluation.leads]
    for name, style in _styles(evaluation.scores[target]):
        errors = [one.scores[target][name]["rmse"] for one in evaluation.leads]
        axes.plot(hours, errors, marker="o", markersize=4, **style)
    axes.margins(y=0.2)
    axes.set(xticks=hours[:: len(hours) // 12 + 1], ylim=(0, None))
    _finish(axes, "lead (h)", with_units("rmse", evaluation.units[target]))
    return figure


def choose_target(names: list[str], target: str | None) -> str:
    """One of a run's targets, by default the first."""
    if target is not None and target not in names:
        raise InputError(f"the run predicts no {target}: choose from {', '.join(names)}")
    return target or names[0]


def describe(target: str, lead: str) -> str:
    """A target with its lead, for a title."""
    return f"{target}, {lead} ahead" if parse_duration(lead) else target


def _details(evaluation: Evaluation, target: str | None) -> tuple[str, Details]:
    if not evaluation.details:
        raise InputError("this evaluation kept no details: evaluate with details=True")
    target = choose_target(list(evaluation.details), target)
    return target, evaluation.details[target]


def _styles(names: Iterable[str]) -> list[tuple[str, dict[str, Any]]]:
    """The model stands out, and the baselines lie behind it."""
    styles = []
    for colour, name in zip(cycle(PALETTE), names, strict=False):
        weight = {"linewidth": 2.4, "zorder": 3} if name == "model" else {"linewidth": 1.2}
        styles.append((name, {"color": colour, "label": literal(name), **weight}))
    return styles


def _by_degree(axes: Axes, power: np.ndarray, **style: Any) -> None:
    """A logarithmic axis has no place for the mean, at degree 0."""
    axes.plot(np.arange(1, power.size), power[1:], **style)


def _log_log(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    if (top := axes.dataLim.ymax) > 0:
        axes.set_yscale("log")
        axes.set_ylim(max(axes.dataLim.minposy / 2, top / 10**_DECADES), 2 * top)


def _new_chart(title: str) -> tuple[Figure, Axes]:
    figure = new_figure(7.5, 4.4, title)
    return figure, figure.subplots()


def _finish(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set_xlabel(xlabel, color=INK)
    axes.set_ylabel(ylabel, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(FAINT)
    axes.tick_params(which="both", color=FAINT, labelcolor=INK)
    axes.grid(color=FAINT, alpha=0.25, linewidth=0.6)
    labels = [str(line.get_label()) for line in axes.lines]
    axes.legend(axes.lines, labels, frameon=False, labelcolor=INK)
