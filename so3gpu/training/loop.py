"""The training loop. All that a step does follows from the seed and the step's number."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from so3gpu.data import parse_duration
from so3gpu.errors import InputError
from so3gpu.optimizers import Adam, one_cycle
from so3gpu.spectrum import Array
from so3gpu.training.cache import Cache
from so3gpu.training.checkpoint import FILE_NAME, Checkpoint
from so3gpu.training.folder import COLUMNS, write_records
from so3gpu.training.forecaster import Forecaster
from so3gpu.training.objective import Objective
from so3gpu.training.progress import Progress
from so3gpu.training.ranks import Ranks, Stopped, split
from so3gpu.training.samples import Split
from so3gpu.training.stepping import Pose

# Independent streams of random numbers under one seed.
_ORDER, _POSES, _VALIDATION = 1, 2, 3
_REPORT_SECONDS = 1.0


class Trainer:
    """Takes a forecaster through its epochs, and leaves it with the weights that validated best."""

    def __init__(
        self,
        forecaster: Forecaster,
        samples: Split,
        cache: Cache,
        ranks: Ranks,
        progress: Progress,
        folder: Path | None,
    ) -> None:
        self.forecaster, self.samples, self.cache = forecaster, samples, cache
        self.ranks, self.progress, self.folder = ranks, progress, folder
        self.model, self.history = forecaster.model, forecaster.history
        settings: Any = forecaster.settings  # None of them is left open by now.
        self.settings, self.backend, self.flat = settings, self.model.backend, self.model.flat
        self.objective = Objective(forecaster.stepper(forecaster.task), settings)
        self.epoch_steps = math.ceil(len(samples.training) / settings.batch_size)
        self.total_steps = settings.epochs * self.epoch_steps
        schedule = one_cycle(settings.learning_rate, self.total_steps)
        self.adam = Adam(self.model, schedule, settings.weight_decay, settings.clip)
        self._reduce = ranks.reducer(self.backend)
        # A user's factory need not give every rank the same start.
        start = ranks.broadcast(self.backend.to_host(self.flat.value))
        self.flat.value[...] = self.backend.asarray(start)
        self.best = self.flat.value.copy()
        self.average = self.flat.value.copy() if settings.average else self.flat.value
        self._epoch = np.zeros(2)  # The sum of this epoch's losses, and its seconds.
        self._unread: list[Array] = []
        self._signal = self._saved_step = 0
        self._saved_at = time.monotonic()

    def restore(self, checkpoint: Checkpoint) -> None:
        """Continue from the state in a checkpoint of the same run."""
        state = checkpoint.arrays["state"]
        for name, array in self._state().items():
            array[...] = self.backend.asarray(state[name])
        self.adam.steps = self._saved_step = checkpoint.values["record"]["step"]
        self._epoch[:] = checkpoint.values["epoch"]

    def run(self) -> None:
        """Train to the end. A signal saves the run and raises :class:`Stopped`."""
        bar = self.progress.bar("training", self.adam.steps, self.total_steps)
        # Overflow is reported once, as a loss that is not finite.
        with self._catching_signals(), bar, np.errstate(all="ignore"):
            if not self.adam.steps:
                self.save()
            while not self._is_finished():
                self._train_epoch()
                self._finish_epoch()
        self.flat.value[...] = self.best

    def save(self) -> None:
        """Write the checkpoint, if all in it is finite."""
        state = {name: self.backend.to_host(array) for name, array in self._state().items()}
        if not all(np.isfinite(array).all() for array in state.values()):
            raise self._diverged()
        self.forecaster.record.update(step=self.adam.steps, finished=self._is_finished())
        if self.folder and self.ranks.is_writer:
            with self._weights(self.best if self.history else self.average):
                checkpoint = self.forecaster.checkpoint()
            checkpoint.values["epoch"], checkpoint.arrays["state"] = self._epoch.tolist(), state
            checkpoint.write(self.folder / FILE_NAME, overwrite=True)
            write_records(self.folder, self.forecaster)
        self._saved_step, self._saved_at = self.adam.steps, time.monotonic()

    def _train_epoch(self) -> None:
        settings, epoch = self.settings, len(self.history)
        rng = np.random.default_rng([settings.seed, _ORDER, epoch])
        order = rng.permutation(self.samples.training)
        done = (self.adam.steps - epoch * self.epoch_steps) * settings.batch_size
        firsts = range(done, len(order), settings.batch_size)

        def steps() -> Iterator[np.ndarray]:
            return (order[first : first + settings.batch_size] for first in firsts)

        batches = self.cache.batches(
            frames[part.start : part.stop]
            for frames in steps()
            for part in self._parts(len(frames))
        )
        interval = int(parse_duration(settings.checkpoint_every).astype(np.int64))
        self._read_at = time.monotonic()
        for frames in steps():
            self._step(len(frames), batches)
            now = time.monotonic()
            stop, save, report = self.ranks.largest(
                self._signal,
                now - self._saved_at >= interval,
                now - self._read_at > _REPORT_SECONDS,
            )
            if stop or save or report:
                self._read_losses()
            if stop:
                self._stop(stop)
            if save:
                self.save()
        self._read_losses()

    def _step(self, count: int, batches: Iterator) -> None:
        """One update from a batch of ``count`` samples. Nothing here waits for the device."""
        settings, step = self.settings, self.adam.steps
        loss = self.backend.xp.zeros((), self.backend.real)
        for part in self._parts(count):
            self.model.seek(step, part.start)
            pose = Pose.draw([settings.seed, _POSES, step], part, settings.mirror, settings.rotate)
            loss = loss + self.objective.learn(next(batches), pose, len(part) / count)
        self._unread.append(loss * count)
        self._reduce(self.flat.grad)
        self.adam.step()
        if decay := settings.average:
            # The divisor keeps the initial weights out of the average.
            rate = (1 - decay) / (1 - decay**self.adam.steps)
            self.average += rate * (self.flat.value - self.average)

    def _parts(self, count: int) -> list[range]:
        """The places in a batch that this rank takes, in the parts that it takes at once."""
        mine = self.ranks.shard(count)
        return split(mine, min(self.settings.accumulate, len(mine))) if mine else []

    def _read_losses(self) -> None:
        """Fetch the losses of the latest steps from the device and from the other ranks."""
        if not self._unread:
            return
        losses = self.backend.to_host(self.backend.xp.stack(self._unread)).astype(float)
        self._unread.clear()
        for loss in self.ranks.sum(losses):  # One by one, so that it does not matter when.
            self._epoch[0] += loss
        self._epoch[1] += time.monotonic() - self._read_at
        self._read_at = time.monotonic()
        if not np.isfinite(losses).all():
            raise self._diverged()
        epoch = len(self.history)
        seen = (self.adam.steps - epoch * self.epoch_steps) * self.settings.batch_size
        loss = self._epoch[0] / min(seen, len(self.samples.training))
        status = f"epoch {epoch + 1}/{self.settings.epochs}, loss {loss:.4g}"
        self.progress.update(self.adam.steps, status)

    def _finish_epoch(self) -> None:
        validation, step = self._validate(), self.adam.steps
        loss, seconds = self._epoch.tolist()
        loss /= len(self.samples.training)
        row = len(self.history) + 1, step, loss, validation, self.adam.schedule(step - 1)
        self.history.append(dict(zip(COLUMNS, (*row, round(seconds, 4)), strict=True)))
        self._epoch[:] = 0
        is_best = best_epoch(self.history) is self.history[-1]
        if is_best:
            self.best[...] = self.average
        self.save()
        line = f"epoch {len(self.history)}/{self.settings.epochs}: loss {loss:.4g}"
        if validation is not None:
            line += f", validation {validation:.4g}" + " (best)" * is_best
        self.progress.say(f"{line}, {self.progress.time_left}")

    def _validate(self) -> float | None:
        settings, samples = self.settings, self.samples.validation
        if not len(samples):
            return None
        mine, size = self.ranks.shard(len(samples)), at_once(settings, self.ranks)
        parts = [mine[first : first + size] for first in range(0, len(mine), size)]
        batches = self.cache.batches(samples[part.start : part.stop] for part in parts)
        losses = [self.backend.xp.zeros((), self.backend.real)]
        with self._weights(self.average):
            for part, batch in zip(parts, batches, strict=True):
                if self._signal:
                    break
                pose = Pose.draw([settings.seed, _VALIDATION], part, False, settings.rotate)
                losses.append(self.objective.value(batch, pose) * len(part))
        if stop := self.ranks.largest(self._signal)[0]:
            self._stop(stop)
        total = self.backend.to_host(self.backend.xp.stack(losses)).sum(dtype=float, keepdims=True)
        if not np.isfinite(self.ranks.sum(total)[0]):
            raise self._diverged()
        return float(total[0]) / len(samples)

    def _is_finished(self) -> bool:
        done, patience = len(self.history), self.settings.patience or math.inf
        waited = done - best_epoch(self.history)["epoch"] if done else 0
        return done == self.settings.epochs or waited >= patience

    def _stop(self, number: int) -> None:
        self.save()
        if self.folder:
            self.progress.say(
                f"stopped and saved at step {self.adam.steps}: continue with --resume"
            )
        self.ranks.wait()  # A launcher ends every rank once one has left.
        raise Stopped(number)

    def _diverged(self) -> InputError:
        kept = f"the checkpoint of step {self._saved_step} is kept; " if self.folder else ""
        return InputError(
            f"the loss turned NaN or infinite by step {self.adam.steps}, so training stopped: "
            f"{kept}start a new run with a lower learning rate"
        )

    def _state(self) -> dict[str, Array]:
        weights = {"current": self.flat.value, "average": self.average, "best": self.best}
        return weights | {"moments": self.adam.moments}

    @contextmanager
    def _weights(self, values: Array) -> Iterator[None]:
        """Give the model other weights for a while."""
        current = self.flat.value.copy()
        self.flat.value[...] = values
        try:
            yield
        finally:
            self.flat.value[...] = current

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Let the step finish on Ctrl-C or SIGTERM. A second Ctrl-C does not wait."""

        def note(number: int, _: Any) -> None:
            if self._signal and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._signal = number

        is_main = threading.current_thread() is threading.main_thread()
        before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)


def at_once(settings: Any, ranks: Ranks) -> int:
    """The most samples that a rank takes through the model together."""
    return math.ceil(settings.batch_size / ranks.size / settings.accumulate)


def best_epoch(history: list[dict[str, Any]]) -> dict[str, Any]:
    """The epoch with the least validation loss, or without validation the last."""
    if history[-1]["validation_loss"] is None:
        return history[-1]
    return min(history, key=lambda row: row["validation_loss"])
