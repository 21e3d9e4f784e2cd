"""Forecasts and their baselines, tallied against the truth."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from so3gpu.models import Autoencoder
from so3gpu.spectrum import Array
from so3gpu.training.climate import Climate
from so3gpu.training.forecaster import read_start
from so3gpu.training.prediction import as_dataset
from so3gpu.training.scores import Tally, degree_power
from so3gpu.training.stepping import Pose, Stepper
from so3gpu.training.task import Channels
from so3gpu.transforms import rotate as rotate_spectra

Scores: TypeAlias = dict[str, dict[str, dict[str, Any]]]
"""By target, then by forecast (``model``, ``persistence``, ...), then by score (``rmse``, ...)."""


@dataclass(frozen=True)
class Lead:
    """The scores at one lead time. With rotation, ``unrotated`` is what to compare them with."""

    lead: str
    pairs: int
    scores: Scores
    unrotated: Scores | None = None


@dataclass(frozen=True)
class Details:
    """Where and at which scales one target's errors lie, at the first lead and unrotated.

    Attributes
    ----------
    rmse_by_latitude
        For each forecast, over the rows of ``truth``.
    spectra
        For each forecast, each degree's part of the mean squared error.
    truth, forecast
        The target's variables ``(latitude, longitude)`` for the first pair.
    """

    rmse_by_latitude: dict[str, np.ndarray]
    spectra: dict[str, np.ndarray]
    truth: xr.Dataset
    forecast: xr.Dataset


class Scorer:
    """Runs the forecasts of some pairs at a time, and tallies them by step, view and target."""

    def __init__(
        self, dataset: xr.Dataset, stepper: Stepper, later: bool, rotate: bool, details: bool
    ) -> None:
        self.dataset, self.stepper, self.later = dataset, stepper, later
        self.rotate, self.keeps_details = rotate, details
        task, self.backend, self.targets = stepper.task, stepper.backend, stepper.targets
        self.climates: list[Climate] = self.targets.climates
        if rotate or details:
            self.full = Channels(task, task.targets, self.backend, task.grid.lmax)
        self.steps: set[int] = set()
        self.tallies: dict[tuple[int, str], dict[str, list[Tally]]] = {}
        self.power: dict[str, np.ndarray] = {}
        self.example: list[np.ndarray] = []
        valid = self.targets.valid
        scales = np.array([climate.scale for climate in self.climates])[:, None, None]
        shifts = np.stack([climate.centre - climate.mean for climate in self.climates])
        self._scales, self._shifts = (self.backend.asarray(valid * x) for x in (scales, shifts))

    def add(self, pasts: np.ndarray, truths: np.ndarray, pose: Pose) -> None:
        """Count forecasts from frames ``[sample, history]``. A truth of -1 is not in the data."""
        frames, steps = read_start(self.stepper, self.dataset, pasts), truths.shape[1]
        latest = self._read(pasts[:, -1]) if self.later else None
        plain = self.stepper.forecast(frames, steps)
        turned = self.stepper.forecast(frames, steps, pose) if self.rotate else None
        for step, y in enumerate(plain):
            y_turned = next(turned) if turned else None
            rows = np.flatnonzero(truths[:, step] >= 0)
            if not rows.size:
                continue
            index, truth = self.backend.asarray(rows, np.int64), self._read(truths[rows, step])
            fields = {name: x[index] for name, x in self._forecasts(y, latest, frames[0])}
            if self.keeps_details and not step:
                self._note_details(fields, truth)
            if y_turned is None:
                self._count(step, "scores", fields, truth)
                continue
            self._count(step, "unrotated", *self._turned(fields, truth, None))
            fields["model"] = self._departure(self.targets.transform("synthesis", y_turned[index]))
            self._count(step, "scores", *self._turned(fields, truth, pose.rotations[rows]))  # type: ignore[index]

    def lead(self, step: int, name: str) -> Lead:
        """The scores of one step."""
        views = {view: rows for (at, view), rows in self.tallies.items() if at == step}
        scores = {
            view: {
                climate.field.name: {forecast: row[k].scores() for forecast, row in rows.items()}
                for k, climate in enumerate(self.climates)
            }
            for view, rows in views.items()
        }
        pairs = views["scores"]["model"][0].pairs
        return Lead(name, pairs, scores["scores"], scores.get("unrotated"))

    def details(self) -> dict[str, Details]:
        """The details of each target."""
        rows, coords = self.tallies[0, "details"], self.dataset.coords
        return {
            climate.field.name: Details(
                {forecast: row[k].rmse_by_latitude() for forecast, row in rows.items()},
                {name: power[k] / rows[name][k].pairs for name, power in self.power.items()},
                *(as_dataset([climate], [x[k] + climate.mean], coords) for x in self.example),
            )
            for k, climate in enumerate(self.climates)
        }

    def _forecasts(self, y: Array, latest: Array | None, x: Array) -> Iterator[tuple[str, Array]]:
        model = self._departure(self.targets.transform("synthesis", y))
        yield "model", model
        if latest is not None:
            yield "persistence", latest
        yield "climatology", self.backend.xp.zeros_like(model)
        if latest is not None:
            yield "blend", latest / 2
        network, task = self.stepper.model, self.stepper.task
        if isinstance(network, Autoencoder) and not self.later and task.inputs == task.targets:
            cut = self.targets.transform("synthesis", network.truncate(x))
            yield "truncation", self._departure(cut)

    def _read(self, frames: np.ndarray) -> Array:
        return self._departure(self.targets.read(self.dataset, frames))

    def _departure(self, scaled: Array) -> Array:
        """Scaled values as departures from climatology in the data's units, zero under a mask."""
        return self.backend.asarray(scaled * self._scales + self._shifts, self.backend.complex)

    def _turned(self, fields: dict[str, Array], truth: Array, rotations: Any) -> tuple[dict, Array]:
        """Forecasts and truth truncated to the grid's degree, and rotated if they have no mask."""
        whole = self.backend.asarray(self.targets.valid.all(axis=(1, 2), keepdims=True), bool)

        def turn(values: Array) -> Array:
            c = self.full.transform("analysis", values)
            c = c if rotations is None else rotate_spectra(c, rotations)
            return self.backend.xp.where(whole, self.full.transform("synthesis", c), values)

        return {name: turn(values) for name, values in fields.items()}, turn(truth)

    def _count(self, step: int, view: str, fields: dict[str, Array], truth: Array) -> None:
        self.steps.add(step)
        rows, grid = self.tallies.setdefault((step, view), {}), self.stepper.task.grid
        for name, values in fields.items():
            if name not in rows:
                rows[name] = [
                    Tally(grid, ~c.mask, c.field.spin, self.backend) for c in self.climates
                ]
            for k, tally in enumerate(rows[name]):
                tally.add(values[:, k], truth[:, k])

    def _note_details(self, fields: dict[str, Array], truth: Array) -> None:
        self._count(0, "details", fields, truth)
        for name, values in fields.items():
            power = degree_power(self.full.transform("analysis", values - truth), self.backend)
            self.power[name] = self.power.get(name, 0) + power.sum(axis=0)
        if not self.example:
            self.example = [self.backend.to_host(x[0]) for x in (truth, fields["model"])]
