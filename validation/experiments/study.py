"""Train and score every model on every task. Each finished run is kept, so a study resumes."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from so3gpu import evaluate, models, train
from so3gpu.atomic import atomic_write
from so3gpu.data import find_field
from so3gpu.errors import InputError
from so3gpu.models.paper import PAPER_LMAX
from so3gpu.training import Forecaster
from so3gpu.training.loop import best_epoch
from so3gpu.training.samples import find_samples
from validation.experiments.planar import Planar
from validation.experiments.tasks import Task
from validation.experiments.timing import milliseconds_a_sample

Record = dict[str, Any]
# The first three see the bare fields, as in the paper. The last two also see static fields.
MODELS = {
    "cnn": "CNN",
    "spin-weighted": "spin-weighted",
    "paper": "the paper's model",
    "cnn-static": "CNN, our inputs",
    "default": "our default",
}
RATES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)


@dataclass(frozen=True)
class Effort:
    """What all models of a study share.

    Attributes
    ----------
    patience
        Epochs without a better validation loss after which a run stops.
    tune
        Whether to search for the CNNs' learning rates.
    """

    epochs: int
    patience: int
    batch_size: int = 2
    tune: bool = True
    loss: str = "area"
    seed: int = 0


def preset_name(task: Task, model: str) -> str:
    """The preset behind one of our models on a task."""
    name = {"paper": "paper-temperature" if task.name == "scalar" else "paper-wind"}.get(
        model, model
    )
    return models.autoencoder_for(name) if task.name == "autoencoder" else name


class Study:
    """The runs in a folder."""

    def __init__(self, folder: Path, effort: Effort, device: str, say: Callable[[str], None]):
        self.folder, self.effort, self.device, self.say = folder, effort, device, say

    def results(self, task: Task, chosen: Sequence[str], shares: Sequence[float]) -> Record:
        """For each model its runs ``NR`` and ``R``, its ``search``, and its ``smaller`` runs.

        Those train on ``shares`` of the data, a share ``s`` for ``1 / sqrt(s)`` times the epochs.
        """
        described = task.describe()
        plan = json.loads(json.dumps(described | vars(self.effort)))
        earlier = self.remember(f"{task.name}/plan", lambda: plan)
        if changed := [key for key in plan if plan[key] != earlier.get(key)]:
            raise InputError(
                f"{self.folder} holds a study with another {', '.join(changed)}: give the same "
                "files and options, or choose another folder"
            )
        # Static fields would be a way around an autoencoder's latent.
        names = [name for name in chosen if (task.name, name) != ("autoencoder", "cnn-static")]
        return described | {
            "models": {name: self._model_results(task, name, shares) for name in names}
        }

    def forecaster(self, record: Record) -> Forecaster:
        """The trained network of a run."""
        return Forecaster.load(self.folder / record["run"], self.device, Planar)

    def remember(self, name: str, compute: Callable[[], Record]) -> Record:
        """What an earlier call computed under this name, or else ``compute()``."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            text = json.dumps(compute(), indent=1)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, overwrite=True) as partial_file:
                partial_file.write_text(text)
        return json.loads(path.read_text())

    def _model_results(self, task: Task, model: str, shares: Sequence[float]) -> Record:
        search = self._search(task, model) if model.startswith("cnn") else []
        best = min(search, key=_validation_loss)["choice"] if search else {}
        runs = [self._train(task, model, best, rotate=rotate) for rotate in (False, True)]
        runs += [self._train(task, model, best, share=share) for share in shares]
        plain, turned, *smaller = (self._scored(task, run) for run in runs)
        # Timed afresh, so that the models of a resumed study are timed under the same conditions.
        network = self.forecaster(plain).model
        plain["milliseconds"] = milliseconds_a_sample(network, self.effort.batch_size)
        return {"NR": plain, "R": turned, "smaller": smaller, "search": search}

    def _search(self, task: Task, model: str) -> list[Record]:
        """Whole runs along the learning rates, until the best has a worse one on either side."""
        tried: dict[int, Record] = {}
        best = RATES.index(1e-2)
        reach = (0, 1, -1) if self.effort.tune else (0,)
        while untried := [k for d in reach if 0 <= (k := best + d) < len(RATES) and k not in tried]:
            tried[untried[0]] = self._train(task, model, {"learning_rate": RATES[untried[0]]})
            best = min(tried, key=lambda k: _validation_loss(tried[k]))
        runs = [tried[k] for k in sorted(tried)]
        # Mirrored samples are part of our recipe, and need not suit a CNN.
        if self.effort.tune and tried[best]["settings"]["mirror"]:
            runs.append(self._train(task, model, tried[best]["choice"] | {"mirror": False}))
        return runs

    def _train(
        self, task: Task, model: str, choice: Record, rotate: bool = False, share: float = 1.0
    ) -> Record:
        parts = [model, "R" if rotate else "NR", *(f"{key}={x}" for key, x in choice.items())]
        name = f"{task.name}/{'_'.join(parts)}" + f"_share={share:.3g}" * (share < 1)
        source, effort, stretch = task.source, self.effort, share**-0.5
        start = source.start_of(share)

        def run() -> Record:
            self.say(f"training {name}")
            began = time.process_time()
            forecaster = train(
                source.data,
                self.folder / name,
                input=task.input,
                target=task.wind,
                lead=task.lead,
                lmax=task.lmax,
                start=start,
                until=source.validate_from,
                validate_from=source.validate_from,
                validate_until=source.test_from,
                epochs=round(effort.epochs * stretch),
                patience=round(effort.patience * stretch),
                batch_size=effort.batch_size,
                loss=effort.loss,
                seed=effort.seed,
                rotate=rotate,
                cache=str(self.folder / "spectra"),
                resume=True,
                device=self.device,
                quiet=True,
                **self._model_settings(task, model) | choice,
            )
            pairs = find_samples(source.dataset, task.lead, 1, 1, start, source.validate_from)
            best, network = best_epoch(forecaster.history), forecaster.model
            return {
                "run": name,
                "choice": choice,
                "training_pairs": len(pairs),
                "validation_loss": best["validation_loss"],
                "best_epoch": best["epoch"],
                "parameters": network.n_parameters,
                "latent_size": getattr(getattr(network, "network", network), "latent_size", None),
                "cpu_seconds": time.process_time() - began,
                "settings": forecaster.settings.to_json() | {"cache": None},
            }

        return self.remember(name, run)

    def _model_settings(self, task: Task, model: str) -> Record:
        """A CNN has the recipe of the model whose inputs it shares, and no fewer weights."""
        if model == "spin-weighted":
            return {"model": preset_name(task, model), "channels": _matched_channels(task)}
        if not model.startswith("cnn"):
            return {"model": preset_name(task, model)}
        encodes, static = task.name == "autoencoder", model == "cnn-static"
        spin = find_field(task.source.dataset, task.input).spin
        # Latitude and the fields' means and spreads join the default model's inputs.
        ours = {"paper": [spin], "default": [spin] if encodes else [spin, 0, spin, 0, 1, 0]}
        least = max(
            models.preset(preset_name(task, name), task.lmax, spins, [1]).n_parameters
            for name, spins in ours.items()
        )
        rival = models.PRESETS[preset_name(task, "default" if static or encodes else "paper")]
        shared = {k: v for k, v in vars(rival.recipe).items() if k not in ("epochs", "batch_size")}
        options = {"autoencoder": encodes, "least_parameters": least}
        return shared | {"model": Planar, "static_fields": static, "options": options}

    def _scored(self, task: Task, run: Record) -> Record:
        """The run with its test scores: rotated, unrotated at the same degree, and as they are."""

        def score() -> Record:
            test = partial(
                evaluate, self.forecaster(run), task.source.data, start=task.source.test_from
            )
            turned, plain = test(rotate=True, details=False), test(details=False)
            views = {"rotated": turned.scores, "unrotated": turned.unrotated, "plain": plain.scores}
            scores = {
                view: {
                    forecast: {key: row[key] for key in ("rmse", "distance", "paper_distance")}
                    for forecast, row in rows.items()
                }
                for view, targets in views.items()
                for rows in (targets or {}).values()
            }
            error = turned.equivariance_error
            return scores | {"test_pairs": turned.pairs, "equivariance_error": error}

        return run | self.remember(f"{run['run']}_scores", score)


def _matched_channels(task: Task) -> list[int]:
    """Spin-weighted channels that keep the paper's ratio of weights at a lower degree.

    A full-order filter grows as the square of the degree, and a spin-weighted one as the degree.
    """
    name = preset_name(task, "spin-weighted")
    channels = signature(models.PRESETS[name].build).parameters["channels"].default
    scaled = [max(2, round(width * (task.lmax / PAPER_LMAX) ** 0.5)) for width in channels]
    if task.name == "autoencoder":
        latent = len(channels) // 2
        scaled[latent] = channels[latent]
    return scaled


def _validation_loss(run: Record) -> float:
    return run["validation_loss"]
