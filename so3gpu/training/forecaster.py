"""A trained network with all that it needs to forecast."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from so3gpu import models
from so3gpu.data import frame_blocks, open_all, open_fields, parse_duration
from so3gpu.data.opening import at_times_of
from so3gpu.data.sources import Sources, as_list
from so3gpu.errors import InputError
from so3gpu.layers import Layer
from so3gpu.spectrum import Array
from so3gpu.training.checkpoint import Checkpoint
from so3gpu.training.ranks import choose_device
from so3gpu.training.settings import Settings
from so3gpu.training.stepping import Stepper, check_steps
from so3gpu.training.task import Task

Factory: TypeAlias = Callable[..., Layer]
"""Builds a network from ``lmax, in_spins, out_spins, seed, device, dtype`` and any options."""

CUSTOM = "custom"
_LARGEST_BATCH = 8


@dataclass(repr=False)
class Forecaster:
    """What :func:`train` returns and a checkpoint holds.

    Attributes
    ----------
    model
        The network, with the weights that validated best.
    task
        Its fields, their statistics and its static inputs.
    settings
        The run's settings, with none left to a preset.
    history
        For each epoch: ``epoch``, ``step``, ``train_loss``, ``validation_loss``,
        ``learning_rate`` and the ``seconds`` that its steps took.
    record
        ``model`` (what builds the network), ``data`` (a digest), ``period`` (the first and last
        time that training saw), ``versions``, ``step`` and ``finished``.
    """

    model: Layer
    task: Task
    settings: Settings
    history: list[dict[str, Any]]
    record: dict[str, Any]

    def __repr__(self) -> str:
        settings = self.settings
        fields = f"{' + '.join(settings.input)} -> {' + '.join(settings.target)}"
        return f"Forecaster({settings.model}, {fields}, lead={settings.lead}, lmax={settings.lmax})"

    @classmethod
    def load(
        cls, run: str | os.PathLike, device: str = "cpu", model: Factory | None = None
    ) -> Forecaster:
        """Read a run folder or a checkpoint. A run of your own ``model`` needs its factory."""
        checkpoint = Checkpoint.read(run)
        values = checkpoint.values
        settings = Settings.from_values(values["settings"])
        network = build_model(
            values["record"]["model"], model, choose_device(device), settings.dtype
        )
        set_weights(network, checkpoint.arrays["weights"])
        task = Task.from_stored(values["task"], checkpoint.arrays["task"])
        return cls(network, task, settings, values["history"], values["record"])

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        """Write a checkpoint for scoring and prediction, without the state of the optimiser."""
        self.checkpoint().write(path, overwrite)

    def checkpoint(self) -> Checkpoint:
        """A copy on the host of all that :meth:`load` reads."""
        task, arrays = self.task.to_stored()
        values = {"settings": self.settings.to_json(), "task": task}
        parameters, to_host = self.model.parameters(), self.model.backend.to_host
        weights = {name: to_host(p.value).copy() for name, p in parameters.items()}
        return Checkpoint(
            values | {"history": self.history, "record": self.record},
            {"task": arrays, "weights": weights},
        )

    def evaluate(self, data: Sources, **options: Any) -> Any:
        """See :func:`evaluate`."""
        from so3gpu.training.evaluation import evaluate

        return evaluate(self, data, **options)

    def predict(self, data: Sources, **options: Any) -> Any:
        """See :func:`predict`."""
        from so3gpu.training.prediction import predict

        return predict(self, data, **options)

    @contextmanager
    def meet(
        self, data: Sources, level: Any, member: Any, steps: int, with_targets: bool
    ) -> Iterator[tuple[xr.Dataset, Stepper]]:
        """Open data for a forecast of some steps, and fit the task to its grid, names and units.

        Where the data has several levels or members, those of the training are the default.
        The model's device is current within the block.
        """
        task, settings, data = self.task, self.settings, as_list(data)
        lacking = [task.climates[k].field.name for k in task.inputs if k not in task.targets]
        check_steps(steps, not parse_duration(settings.lead), lacking)
        if (settings.level and level is None) or (settings.member and member is None):
            axes = {str(dim).partition("_")[0] for dim in open_all(data, level, member).dims}
            level = settings.level or None if level is None and "level" in axes else level
            member = settings.member if member is None and "member" in axes else member
        self.model.spare_memory(1, training=False)
        backend = self.model.backend
        with open_fields(data, level, member) as dataset, backend.current():
            task = task.fitted_to(dataset, backend, with_targets)
            used = task.inputs + task.targets * with_targets
            names = (name for place in used for name in task.climates[place].field.variables)
            yield at_times_of(dataset, names), self.stepper(task)

    def stepper(self, task: Task) -> Stepper:
        """The network on a task. One that learned both mirror images forecasts their mean."""
        # An autoencoder that saw both would have two latents.
        encodes = not parse_duration(self.settings.lead) and set(task.inputs) == set(task.targets)
        return Stepper(self.model, task, bool(self.settings.mirror) and not encodes)

    def blocks(self, count: int, sample_bytes: int) -> Iterator[slice]:
        """Slices over samples that fit in memory, if each takes ``sample_bytes`` on the grid."""
        size, budget = _LARGEST_BATCH, self.model.backend.memory_budget()
        while size > 1 and self.model.memory(size, training=False) > budget // 2:
            size //= 2
        size = min(size, next(frame_blocks(size, 2 * sample_bytes)).stop)
        return (slice(first, min(first + size, count)) for first in range(0, count, size))


Run: TypeAlias = Forecaster | str | os.PathLike


def as_forecaster(run: Run, device: str | None) -> Forecaster:
    """A forecaster on its own device, or one loaded from a run on the ``device``."""
    if not isinstance(run, Forecaster):
        return Forecaster.load(run, device or "cpu")
    if device not in (None, "auto", run.model.backend.device):
        raise InputError(
            f"this forecaster is on {run.model.backend.device}: for {device}, pass its folder"
        )
    return run


def read_start(stepper: Stepper, dataset: xr.Dataset, frames: np.ndarray) -> list[Array]:
    """The input spectra of frames ``[sample, history]``, the latest first."""
    inputs = stepper.inputs
    return [inputs.transform("analysis", inputs.read(dataset, past)) for past in frames.T[::-1]]


def build_model(plan: dict[str, Any], factory: Factory | None, device: str, dtype: str) -> Layer:
    """The network of a preset's settings, or of the user's factory."""
    if plan["name"] != CUSTOM:
        return models.preset(**plan, device=device, dtype=dtype)
    if factory is None:
        raise InputError(
            "this run trained a model of its own, whose code no checkpoint holds: "
            "pass the same factory as model= in Python"
        )
    arguments = {k: v for k, v in plan.items() if k != "name"} | {"device": device, "dtype": dtype}
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"model= takes a function that builds a layer from {', '.join(arguments)}, since the "
            f"data decides the channels ({error})"
        ) from error
    return factory(**arguments)


def set_weights(model: Layer, weights: dict[str, np.ndarray]) -> None:
    """Copy stored weights into a network of the same structure."""
    parameters = model.parameters()
    if {k: p.shape for k, p in parameters.items()} != {k: w.shape for k, w in weights.items()}:
        raise InputError(
            "the checkpoint's weights do not fit this model: use the model and the version of "
            "so3gpu that trained it (see versions.json in the run folder)"
        )
    with model.backend.current():
        for name, parameter in parameters.items():
            parameter.value = model.backend.asarray(weights[name])
