"""The loss of a batch of samples."""

import numpy as np

from so3gpu import losses
from so3gpu.spectrum import Array
from so3gpu.training.cache import Batch
from so3gpu.training.settings import Settings
from so3gpu.training.stepping import Pose, Stepper
from so3gpu.training.task import Task, pick


def needs_grid(task: Task, settings: Settings) -> bool:
    """Whether the loss weights points in a way that spectra cannot."""
    return settings.loss == "paper" or any(task.climates[k].mask.any() for k in task.targets)


class Objective:
    """Mean squared error of the scaled targets, over samples, steps, fields and area."""

    def __init__(self, stepper: Stepper, settings: Settings) -> None:
        self.stepper, self.history, self.steps = stepper, settings.history, settings.rollout
        self._weights = None
        if needs_grid(stepper.task, settings):
            grid, valid = stepper.task.grid, stepper.targets.valid
            rows = np.sin(grid.beta) ** 2 if settings.loss == "paper" else grid.area_weights
            weights = rows[:, None] * valid
            self._weights = stepper.backend.asarray(weights / weights.sum((1, 2), keepdims=True))

    def value(self, batch: Batch, pose: Pose) -> Array:
        """The loss without dropout, on the device."""
        outputs = self.stepper.forecast(self._frames(batch), self.steps, pose)
        return sum(self._compare(y, batch, k)[0] for k, y in enumerate(outputs)) / self.steps

    def learn(self, batch: Batch, pose: Pose, share: float) -> Array:
        """Add the gradient of ``share`` times the loss into the model's, and return that part."""
        outputs, backward = self.stepper.unroll(self._frames(batch), self.steps, pose)
        results = [self._compare(y, batch, step) for step, y in enumerate(outputs)]
        gradients = [gradient * (share / self.steps) for _, gradient in results]
        if self._weights is not None:
            gradients = [self.stepper.targets.transform("adjoint_synthesis", g) for g in gradients]
        backward(gradients)
        return sum(loss for loss, _ in results) * (share / self.steps)

    def _frames(self, batch: Batch) -> list[Array]:
        places, xp = self.stepper.task.inputs, self.stepper.backend.xp
        return [pick(batch["spectra"][:, k], places, xp) for k in reversed(range(self.history))]

    def _compare(self, y: Array, batch: Batch, step: int) -> tuple[Array, Array]:
        stepper, frame = self.stepper, self.history + step
        if self._weights is None:
            truth = pick(batch["spectra"][:, frame], stepper.task.targets, stepper.backend.xp)
            return losses.spectral_mse(y, truth)
        values = stepper.targets.transform("synthesis", y)
        return losses.mse(values, batch["values"][:, frame], self._weights)
