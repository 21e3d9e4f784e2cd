"""The steps of a forecast and their gradients, shared by training, scoring and prediction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from so3gpu.errors import InputError
from so3gpu.layers import Layer
from so3gpu.layers.base import Backward
from so3gpu.spectrum import Array, mirror, real_part
from so3gpu.training.task import LATITUDE, Channels, Task, pick
from so3gpu.transforms import rotate


@dataclass(frozen=True)
class Pose:
    """How each sample is shown to the network: reflected in the equator, then rotated.

    The output is turned back, so masks, targets and losses stay on the data's own grid.
    """

    mirrored: np.ndarray | None = None
    rotations: Rotation | None = None

    @classmethod
    def draw(cls, key: Sequence[int], places: range, mirror: bool, rotate: bool) -> Pose:
        """Poses of the samples at these places of a batch, whatever other places are drawn."""
        if not mirror and not rotate:
            return cls()
        draws = np.random.default_rng(key).standard_normal((places.stop, 5))[places.start :]
        # Gaussian quaternions are uniform on SO(3).
        rotations = Rotation.from_quat(draws[:, 1:]) if rotate else None
        return cls(draws[:, 0] > 0 if mirror else None, rotations)


class Stepper:
    """A network with its task. Spectra go in as a list of frames, the latest first.

    With ``both_ways``, a forecast is the mean of the plain one and that of the mirrored planet.
    """

    def __init__(self, model: Layer, task: Task, both_ways: bool = False) -> None:
        self.both_ways = both_ways
        self.model, self.task, self.backend = model, task, model.backend
        self.inputs = Channels(task, task.inputs, self.backend)
        self.targets = Channels(task, task.targets, self.backend)
        self._statics = self.backend.asarray(task.statics)[None]
        # A mirrored planet obeys the same equations only if it still spins the same way.
        signs = np.where([name == LATITUDE for name in task.static_names], -1.0, 1.0)
        self._mirrored = mirror(self._statics) * self.backend.asarray(signs.reshape(-1, 1, 1))
        self._valid = None if self.inputs.valid.all() else self.backend.asarray(self.inputs.valid)

    def step(self, frames: list[Array], pose: Pose, training: bool) -> tuple[Array, Backward]:
        """The targets one lead later. ``backward`` returns the frames' gradients, side by side."""
        xp, count = self.backend.xp, len(frames[0])
        x = xp.concatenate(frames, axis=1)
        statics = xp.broadcast_to(self._statics, (count, *self._statics.shape[1:]))
        flags = None
        if pose.mirrored is not None and pose.mirrored.any():
            flags = self.backend.asarray(pose.mirrored.reshape(-1, 1, 1, 1), bool)
            statics = xp.where(flags, self._mirrored, statics)

        def reflect(c: Array) -> Array:
            return c if flags is None else xp.where(flags, mirror(c), c)

        def turn(c: Array, back: bool = False) -> Array:
            if pose.rotations is None:
                return c
            return rotate(c, pose.rotations.inv() if back else pose.rotations)

        shown = turn(xp.concatenate([reflect(x), statics], axis=1))
        y, inner = self.model.forward(shown, training)
        y = self.backend.checked(y, (count, len(self.task.targets), *x.shape[2:]), "the output")

        def backward(dy: Array) -> Array:
            dx = inner(turn(reflect(self._real(dy))))
            return reflect(turn(dx[:, : x.shape[1]], back=True))

        return self._real(reflect(turn(y, back=True))), backward

    def forecast(
        self, frames: list[Array], steps: int, pose: Pose | None = None
    ) -> Iterator[Array]:
        """The targets after each step, without dropout and with nothing kept."""
        poses = [pose or Pose()]
        if self.both_ways:
            poses = [replace(poses[0], mirrored=np.full(len(frames[0]), way)) for way in (0, 1)]
        for step in range(steps):
            y = sum(self.step(frames, one, training=False)[0] for one in poses) / len(poses)
            yield y
            if step + 1 < steps:
                frames = [self._as_input(y), *frames[:-1]]

    def unroll(
        self, frames: list[Array], steps: int, pose: Pose
    ) -> tuple[list[Array], Callable[[list[Array]], None]]:
        """The targets after each step, and the function that takes all their gradients back."""
        outputs, backwards, width = list[Array](), [], len(self.task.inputs)
        for _ in range(steps):
            if outputs:
                frames = [self._as_input(outputs[-1]), *frames[:-1]]
            y, step_back = self.step(frames, pose, training=True)
            outputs.append(y)
            backwards.append(step_back)

        def backward(gradients: list[Array]) -> None:
            fed_back: list[Array] = [0] * steps  # The gradient of each output in its use as input.
            for step in reversed(range(steps)):
                dy = gradients[step]
                if step + 1 < steps:
                    dy = dy + self._as_input_adjoint(fed_back[step], dy)
                dx = backwards.pop()(dy)
                for age in range(min(step, len(frames))):
                    fed_back[step - 1 - age] += dx[:, age * width : (age + 1) * width]

        return outputs, backward

    def _real(self, y: Array) -> Array:
        """Drop the imaginary part of the scalar fields. This is its own adjoint."""
        if all(self.targets.spins):
            return y
        parts = [
            y[:, k] if spin else real_part(y[:, k]) for k, spin in enumerate(self.targets.spins)
        ]
        return self.backend.xp.stack(parts, axis=1)

    def _as_input(self, y: Array) -> Array:
        """An output as the next input, which like the data is zero under its mask."""
        x = pick(y, [self.task.targets.index(k) for k in self.task.inputs], self.backend.xp)
        if self._valid is None:
            return x
        return self.inputs.transform(
            "analysis", self._valid * self.inputs.transform("synthesis", x)
        )

    def _as_input_adjoint(self, dx: Array, like: Array) -> Array:
        if self._valid is not None:
            values = self._valid * self.inputs.transform("adjoint_analysis", dx)
            dx = self.inputs.transform("adjoint_synthesis", values)
        dy = self.backend.xp.zeros_like(like)
        for channel, place in enumerate(self.task.inputs):
            dy[:, self.task.targets.index(place)] = dx[:, channel]
        return dy


def check_steps(steps: int, same_time: bool, unpredicted: Sequence[str]) -> None:
    """Refuse a rollout that has nothing to go on from."""
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise InputError(f"steps must be a positive integer, not {steps!r}")
    if steps > 1 and same_time:
        raise InputError("with a lead of 0h there is only one step: take one, or train with a lead")
    if steps > 1 and unpredicted:
        raise InputError(
            f"a second step needs {' and '.join(unpredicted)}, which the model does not predict: "
            "take one step, or train with every input among the targets"
        )
