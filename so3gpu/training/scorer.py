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
        near, places = self._load(np.column_stack([pasts, truths[:, 0]]))
        frames, steps = read_start(self.stepper, near, places[:, :-1]), truths.shape[1]
        latest = self._read(near, places[:, -2]) if self.later else None
        plain = self.stepper.forecast(frames, steps)
        turned = self.stepper.forecast(frames, steps, pose) if self.rotate else None
        for step, y in enumerate(plain):
            y_turned = next(turned) if turned else None
            rows = np.flatnonzero(truths[:, step] >= 0)
            if not rows.size:
                continue
            index = self.backend.asarray(rows, np.int64)
            source = (self.dataset, truths[rows, step]) if step else (near, places[:, -1])
            fields = {name: x[index] for name, x in self._forecasts(y, latest, frames[0])}
            fields["truth"] = self._read(*source)
            if self.keeps_details and not step:
                self._note_details(fields)
            if y_turned is None:
                self._count(step, "scores", fields)
                continue
            spectra = {name: self.full.transform("analysis", x) for name, x in fields.items()}
            self._count(step, "unrotated", self._synthesised(spectra, fields))
            fields["model"] = self._departure(self.targets.transform("synthesis", y_turned[index]))
            spectra["model"] = self.full.transform("analysis", fields["model"])
            together = self.backend.xp.stack(list(spectra.values()), axis=1)
            together = rotate_spectra(together, pose.rotations[rows])  # type: ignore[index]
            spectra = {name: together[:, k] for k, name in enumerate(spectra)}
            self._count(step, "scores", self._synthesised(spectra, fields))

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
        yield "model", self._departure(self.targets.transform("synthesis", y))
        if latest is not None:
            yield "persistence", latest
        network, task = self.stepper.model, self.stepper.task
        if isinstance(network, Autoencoder) and not self.later and task.inputs == task.targets:
            cut = self.targets.transform("synthesis", network.truncate(x))
            yield "truncation", self._departure(cut)

    def _compared(self, fields: dict[str, Array]) -> Iterator[tuple[str, Array]]:
        """The forecasts, with the two baselines that follow from the others and so cost nothing."""
        yield from ((name, fields[name]) for name in ("model", "persistence") if name in fields)
        yield "climatology", self.backend.xp.zeros_like(fields["truth"])
        if "persistence" in fields:
            yield "blend", fields["persistence"] / 2
        if "truncation" in fields:
            yield "truncation", fields["truncation"]

    def _load(self, frames: np.ndarray) -> tuple[xr.Dataset, np.ndarray]:
        """These frames in memory, each once although pairs share them, and their places there."""
        climates = self.stepper.task.climates
        names = dict.fromkeys(name for climate in climates for name in climate.field.variables)
        distinct, places = np.unique(frames, return_inverse=True)
        return self.dataset[list(names)].isel(time=distinct).compute(), places.reshape(frames.shape)

    def _read(self, dataset: xr.Dataset, frames: np.ndarray) -> Array:
        return self._departure(self.targets.read(dataset, frames))

    def _departure(self, scaled: Array) -> Array:
        """Scaled values as departures from climatology in the data's units, zero under a mask."""
        return self.backend.asarray(scaled * self._scales + self._shifts, self.backend.complex)

    def _synthesised(self, spectra: dict[str, Array], fields: dict[str, Array]) -> dict[str, Array]:
        """The values of the spectra. A field with a mask has none, and stays as it is."""
        whole = self.backend.asarray(self.targets.valid.all(axis=(1, 2), keepdims=True), bool)
        return {
            name: self.backend.xp.where(whole, self.full.transform("synthesis", c), fields[name])
            for name, c in spectra.items()
        }

    def _count(self, step: int, view: str, fields: dict[str, Array]) -> None:
        self.steps.add(step)
        rows, grid = self.tallies.setdefault((step, view), {}), self.stepper.task.grid
        for name, values in self._compared(fields):
            if name not in rows:
                rows[name] = [
                    Tally(grid, ~c.mask, c.field.spin, self.backend) for c in self.climates
                ]
            for k, tally in enumerate(rows[name]):
                tally.add(values[:, k], fields["truth"][:, k])

    def _note_details(self, fields: dict[str, Array]) -> None:
        self._count(0, "details", fields)
        truth = fields["truth"]
        for name, values in self._compared(fields):
            power = degree_power(self.full.transform("analysis", values - truth), self.backend)
            self.power[name] = self.power.get(name, 0) + power.sum(axis=0)
        if not self.example:
            self.example = [self.backend.to_host(x[0]) for x in (truth, fields["model"])]
