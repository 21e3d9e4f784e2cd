"""Scores of a forecaster beside persistence, climatology and their blend."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.data import format_duration, format_time, frame_pairs, has_dates, parse_duration
from so3gpu.data.sources import Sources
from so3gpu.errors import InputError
from so3gpu.training.forecaster import Run, as_forecaster, read_start
from so3gpu.training.samples import find_samples, spread
from so3gpu.training.scorer import Details, Lead, Scorer, Scores
from so3gpu.training.scores import degree_power
from so3gpu.training.settings import RULES
from so3gpu.training.stepping import Pose, Stepper

_EQUIVARIANCE_PAIRS = 4


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What :func:`evaluate` found. Printing it gives a table.

    Attributes
    ----------
    leads
        The scores of each step that has pairs.
    equivariance_error
        ``|f(R x) - R f(x)| / |f(x)|`` of the network's output, under generic rotations.
    units, details
        By target. ``details`` is empty if it was not asked for.
    seen
        How many of the pairs begin within the period of the training.
    history
        The forecaster's, for learning curves.
    """

    leads: list[Lead]
    equivariance_error: float
    units: dict[str, str]
    details: dict[str, Details]
    seen: int
    history: list[dict[str, Any]]

    @property
    def pairs(self) -> int:
        """Number of pairs at the first lead."""
        return self.leads[0].pairs

    @property
    def scores(self) -> Scores:
        """The scores at the first lead."""
        return self.leads[0].scores

    @property
    def unrotated(self) -> Scores | None:
        """With rotation, the scores at the first lead of the same fields unrotated."""
        return self.leads[0].unrotated

    def to_json(self, leads: bool = False) -> dict[str, Any]:
        """``rmse`` and ``distance`` at the first lead and, with ``leads``, all scores of all."""

        def brief(scores: Scores) -> Scores:
            return {
                target: {n: {k: s[k] for k in ("rmse", "distance")} for n, s in rows.items()}
                for target, rows in scores.items()
            }

        result = {"pairs": self.pairs, "equivariance_error": self.equivariance_error}
        extra: dict[str, Any] = {"scores": brief(self.scores)}
        if self.unrotated:
            extra["unrotated"] = brief(self.unrotated)
        if leads:
            extra["leads"] = [{k: v for k, v in vars(one).items() if v} for one in self.leads]
        return _without_nan(result | extra)

    def __repr__(self) -> str:
        from so3gpu.training.table import format_evaluation

        return format_evaluation(self)


def evaluate(
    run: Run,
    data: Sources,
    *,
    start: Any = None,
    until: Any = None,
    steps: int = 1,
    stride: str | None = None,
    rotate: bool = False,
    seed: int = 0,
    details: bool = True,
    level: Any = None,
    member: Any = None,
    device: str | None = None,
) -> Evaluation:
    """Score a forecaster on the data's own grid, in the data's units.

    Parameters
    ----------
    run
        A :class:`Forecaster`, a run folder or a checkpoint.
    data
        Files or a dataset, on any grid that resolves the model's degree.
    start, until, stride
        Use the frames from ``start`` (inclusive) to ``until`` (exclusive), and start a forecast
        once in each ``stride``.
    steps
        Score each of this many steps of a rollout, on all the pairs that it has.
    rotate, seed
        Turn each pair, with the static fields, by a seeded generic rotation. That drops what lies
        beyond the grid's degree, so the same fields are also scored truncated but unrotated.
        A mask cannot be rotated exactly: there the forecast is turned back instead.
    details
        Also keep errors by latitude and by degree, and an example.
    """
    forecaster, seed = as_forecaster(run, device), RULES["seed"].checked("seed", seed)
    with forecaster.meet(data, level, member, steps, with_targets=True) as (dataset, stepper):
        settings, span = forecaster.settings, parse_duration(forecaster.settings.lead)
        samples = find_samples(dataset, settings.lead, settings.history, 1, start, until, stride)
        pasts, truths = samples[:, :-1], _truths(dataset, samples, span, steps, until)
        scorer = Scorer(dataset, stepper, bool(span), rotate, details)
        with np.errstate(over="ignore", invalid="ignore"):  # A rollout that blows up scores NaN.
            for block in forecaster.blocks(len(samples), 256 * stepper.targets.valid.size):
                places = range(block.start, block.stop)
                scorer.add(pasts[block], truths[block], Pose.draw([seed], places, False, rotate))
        few = spread(pasts, _EQUIVARIANCE_PAIRS)
        first, last = forecaster.record["period"]
        times = dataset["time"].values[pasts[:, -1]] if has_dates(dataset) else []
        return Evaluation(
            [
                scorer.lead(step, format_duration((step + 1) * span))
                for step in sorted(scorer.steps)
            ],
            _equivariance_error(stepper, dataset, few, seed),
            {climate.field.name: climate.field.units for climate in stepper.targets.climates},
            scorer.details() if details else {},
            sum(first <= format_time(time) <= last for time in times),
            forecaster.history,
        )


def _truths(
    dataset: xr.Dataset, samples: np.ndarray, span: np.timedelta64, steps: int, until: Any
) -> np.ndarray:
    """The frame ``[sample, step]`` that verifies each forecast, or -1."""
    starts, columns = samples[:, -2], [samples[:, -1]]
    if steps >= max(2, dataset.sizes["time"]):
        raise InputError(f"{dataset.sizes['time']} frames cannot verify {steps} steps: take fewer")
    for step in range(2, steps + 1):
        pairs = frame_pairs(dataset, [0 * span, step * span], until=until)
        later = np.full(dataset.sizes["time"], -1)
        later[pairs[:, 0]] = pairs[:, 1]
        columns.append(later[starts])
    if (columns[-1] < 0).all():
        lead = format_duration(steps * span)
        raise InputError(f"no pairs at a lead of {lead}: take fewer steps, or a longer period")
    return np.stack(columns, axis=1)


def _equivariance_error(
    stepper: Stepper, dataset: xr.Dataset, pasts: np.ndarray, seed: int
) -> float:
    error = size = 0.0
    for place, past in enumerate(pasts):
        frames = read_start(stepper, dataset, past[None])
        poses = None, Pose.draw([seed], range(place, place + 1), False, True)
        y, turned = (next(stepper.forecast(frames, 1, pose)) for pose in poses)
        error += degree_power(turned - y, stepper.backend).sum()
        size += degree_power(y, stepper.backend).sum()
    return math.sqrt(error / size) if size else math.sqrt(error)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
