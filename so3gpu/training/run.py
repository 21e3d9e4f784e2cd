"""A training run from start to end: settings, folder, statistics, cache and loop."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from so3gpu import limits
from so3gpu.backends import get_backend
from so3gpu.data import format_time, open_fields
from so3gpu.data.sources import Sources, as_list
from so3gpu.errors import InputError
from so3gpu.training import folder as run_folder
from so3gpu.training import survey
from so3gpu.training.cache import Cache
from so3gpu.training.checkpoint import FILE_NAME, Checkpoint
from so3gpu.training.forecaster import CUSTOM, Factory, Forecaster, set_weights
from so3gpu.training.loop import Trainer, at_once, best_epoch
from so3gpu.training.objective import needs_grid
from so3gpu.training.plan import Plan
from so3gpu.training.progress import Progress
from so3gpu.training.ranks import Ranks
from so3gpu.training.settings import Settings, read_toml
from so3gpu.training.task import Task


def train(
    data: Sources,
    out: str | os.PathLike | None = None,
    *,
    model: str | Factory | None = None,
    static: Sources | None = None,
    config: str | os.PathLike | None = None,
    resume: bool = False,
    device: str = "cpu",
    quiet: bool = False,
    **settings: Any,
) -> Forecaster:
    """Train a network to predict some fields from others, one lead later.

    Under an MPI launcher, all ranks call this together and share the work.

    Parameters
    ----------
    data
        Files, or anything else that :func:`open_fields` takes, such as an xarray Dataset.
    out
        The run folder. Without one, nothing is kept on disk.
    model
        A preset's name, or a function of ``lmax, in_spins, out_spins, seed, device, dtype`` and
        any options that returns a ``Layer``. Such a run cannot be loaded without that function.
    static
        Files or datasets with fixed input fields, on any global grid.
    config
        A TOML file of settings. Those given here win.
    resume
        Continue the run in ``out``, with its settings, or start it if it has no checkpoint.
    device
        ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or ``"auto"``.
    quiet
        Print nothing.
    **settings
        Any of :class:`Settings`, such as ``input``, ``target``, ``lead``, ``until``, ``lmax`` and
        ``epochs``, and the model's options, such as ``channels``.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> days = np.arange("2026-01-01", "2026-01-21", dtype="datetime64[D]").astype("datetime64[s]")
    >>> coords = {"time": days, "lat": np.arange(-90, 91, 30), "lon": np.arange(0, 360, 30)}
    >>> noise = xr.DataArray(np.random.default_rng(0).normal(size=(20, 7, 12)), coords, name="h")
    >>> train(noise, input="h", lead="24h", epochs=1, channels=2, quiet=True)
    Forecaster(default, h -> h, lead=24h, lmax=5)
    """
    ranks, data = Ranks(), as_list(data)
    progress = Progress(quiet or not ranks.is_writer)
    with ranks.failing_together(), ExitStack() as stack:
        folder = None if out is None else Path(out).expanduser()
        if resume and not folder:
            raise InputError("there is nothing to resume without a run folder: give out=")
        if folder and ranks.is_writer:
            stack.enter_context(run_folder.claim(folder, resume))
        ranks.wait()
        earlier = Checkpoint.read(folder) if folder and (folder / FILE_NAME).exists() else None

        factory = model if callable(model) else None
        statics = None if static is None else as_list(static)
        settings |= {"model": CUSTOM if factory else model, "static": statics and _labels(statics)}
        layers = earlier.values["settings"] if earlier else {}, read_toml(config) if config else {}
        chosen = Settings.from_values(*layers, settings)
        backend = get_backend(ranks.device(device), chosen.dtype)
        stack.enter_context(backend.current())
        if backend.device == "cpu":
            ranks.share_memory()
        stamps = survey.stamps(data)
        dataset = stack.enter_context(open_fields(data, chosen.level or None, chosen.member))
        plan = Plan(dataset, chosen, statics or list(chosen.static), factory, backend)
        if earlier:
            _check_same_settings(earlier, plan.settings)
        spare = plan.spare_memory(min(at_once(plan.settings, ranks), len(plan.split.training)))
        _introduce(plan, ranks, progress, device)

        if chosen.cache:
            root = Path(chosen.cache).expanduser()
        elif folder:
            root = folder / run_folder.CACHE
        else:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="so3gpu-")))
        found = _survey(plan, stamps, root, ranks, progress)
        forecaster = _forecaster(plan, found, earlier)
        if earlier:
            progress.say(f"resumed at step {forecaster.record['step']}")
        elif resume:
            progress.say(f"{folder} has no checkpoint yet: starting at step 0")

        if not forecaster.record.get("finished"):
            on_grid = needs_grid(forecaster.task, plan.settings)
            cache = Cache(root, found.digest, forecaster.task, plan.split.used, on_grid, backend)
            cache.fill(plan.dataset, ranks, progress)
            cache.keep_on_device(spare // 2)
            trainer = Trainer(forecaster, plan.split, cache, ranks, progress, folder)
            if earlier:
                trainer.restore(earlier)
            trainer.run()
        ranks.wait()
        if folder and ranks.is_writer:
            run_folder.write_records(folder, forecaster)
            shutil.rmtree(folder / run_folder.CACHE, ignore_errors=True)
        ranks.wait()
    kept = f"kept the weights of epoch {best_epoch(forecaster.history)['epoch']}"
    progress.say(f"{kept} in {folder / FILE_NAME}" if folder else kept)
    return forecaster


def _labels(sources: list) -> list[str]:
    """Sources as a run records them: paths, but no address, which may carry a password."""
    return [
        str(one) if isinstance(one, str | os.PathLike) and "://" not in str(one) else "<not a file>"
        for one in sources
    ]


def _check_same_settings(earlier: Checkpoint, settings: Settings) -> None:
    if "state" not in earlier.arrays:
        raise InputError("this checkpoint was saved without its optimiser, so it cannot be resumed")
    if changes := Settings.from_values(earlier.values["settings"]).differences(settings):
        raise InputError(
            f"cannot resume with other settings: the run has {', '.join(changes)}; "
            "leave those out, or train into another folder"
        )


def _introduce(plan: Plan, ranks: Ranks, progress: Progress, wanted: str) -> None:
    settings, device = plan.settings, plan.backend.device
    where = f"device: {device}" + " (chosen automatically)" * (wanted == "auto")
    where += f", {limits.threads()} thread(s)" * (device == "cpu")
    progress.say(where + f" on each of {ranks.size} ranks" * (ranks.size > 1))
    progress.say(
        f"model: {settings.model}, lmax {settings.lmax}, {plan.model.n_parameters:,} parameters"
    )
    progress.say(
        f"data: {len(plan.split.training)} training and {len(plan.split.validation)} validation "
        f"pairs at a lead of {settings.lead}, on {plan.grid.shape[0]} x {plan.grid.shape[1]} points"
    )


def _survey(
    plan: Plan, stamps: list | None, root: Path, ranks: Ranks, progress: Progress
) -> survey.Survey:
    """The survey of the data, from the cache while no source file has changed."""
    split, settings = plan.split, plan.settings
    selection = [field.to_json() for field in plan.fields], settings.level, settings.member
    path = root / f"{survey.cache_name(stamps, selection, split.climate, split.used)}.npz"
    found = survey.recall(path) if stamps else None
    if ranks.largest(found is None)[0] or found is None:
        found = survey.survey(plan.dataset, plan.fields, plan.masks, split, ranks, progress)
        if stamps and ranks.local_rank == 0:
            survey.remember(found, path)
    return found


def _forecaster(plan: Plan, found: survey.Survey, earlier: Checkpoint | None) -> Forecaster:
    """The forecaster to train. A resumed one keeps its statistics to the last bit."""
    split = plan.split
    times = plan.dataset["time"].values[np.union1d(split.climate, split.used)[[0, -1]]]
    record = {
        "model": plan.blueprint,
        "data": survey.fingerprint(found.digest, [static.digest for static in plan.statics]),
        "period": [format_time(time) for time in times],
        "versions": run_folder.versions(),
    }
    forecaster = Forecaster(plan.model, plan.task(found), plan.settings, [], record)
    if not earlier:
        return forecaster
    values = earlier.values
    if values["record"]["data"] != record["data"]:
        raise InputError(
            "cannot resume with other data: the values, times, grid or static fields differ from "
            "those that the run began with; give the same files, or train into another folder"
        )
    set_weights(plan.model, earlier.arrays["weights"])
    task = Task.from_stored(values["task"], earlier.arrays["task"])
    record = values["record"] | {"versions": record["versions"]}
    return replace(forecaster, task=task, history=values["history"], record=record)
