"""The command line of the study."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from so3gpu.atomic import atomic_write
from so3gpu.backends import get_backend
from so3gpu.errors import InputError, require
from so3gpu.plots.canvas import save
from so3gpu.training.folder import versions
from validation.experiments import era5, figures, tables, timing
from validation.experiments.study import MODELS, Effort, Record, Study
from validation.experiments.tasks import TITLES, Source, Task, simulated, three_tasks

# The degree of each task, the shares of the smaller training sets, and the effort.
QUICK = (15, 15, 23), (1 / 3,), Effort(epochs=3, patience=3, tune=False)
USUAL = (47, 23, 31), (1 / 9, 1 / 3), Effort(epochs=10, patience=5)
PAPER = (179,) * 3, tuple(years / 10 for years in range(1, 10)), Effort(epochs=100, patience=20)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
Option = typer.Option


@app.command()
def main(
    out: Annotated[Path, Option(help="The folder for runs, tables and figures.")],
    files: Annotated[
        list[str] | None, typer.Argument(help="Global winds. [default: the simulator]")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A small study of a few minutes.")] = False,
    paper: Annotated[
        bool, Option("--paper", help="Sample ERA5 files or a Zarr store as the paper does.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the study in the folder.")] = False,
    wind: Annotated[str, Option(help="The vector field, such as u10,v10.")] = "wind",
    scalar: Annotated[
        str | None, Option(help="The files' scalar input. [default: the simulator's height]")
    ] = None,
    test_from: Annotated[
        str | None, Option(help="The date on which testing begins. [default: the last tenth]")
    ] = None,
    task: Annotated[list[str] | None, Option(help=f"Only {', '.join(TITLES)}. May repeat.")] = None,
    model: Annotated[
        list[str] | None, Option(help=f"Only {', '.join(MODELS)}. May repeat.")
    ] = None,
    sizes: Annotated[
        list[str] | None, Option(help="Try smaller training sets only on this task. May repeat.")
    ] = None,
    lmax: Annotated[int | None, Option(min=1, help="The degree of every network.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="The most epochs of a full run.")] = None,
    seed: Annotated[int, Option(min=0, help="Seed of weights and data order.")] = 0,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Train CNNs and our networks on the paper's three tasks, with and without rotations."""
    degrees, shares, effort = QUICK if quick else PAPER if paper else USUAL
    effort = replace(effort, seed=seed, loss="paper" if paper else "area")
    if epochs:
        effort = replace(
            effort, epochs=epochs, patience=-(-epochs * effort.patience // effort.epochs)
        )
    try:
        names, chosen = _among(task, TITLES, "task"), _among(model, MODELS, "model")
        smaller = dict.fromkeys(_among(sizes, TITLES, "task"), shares)
        backend = get_backend(device)
        if any(name.startswith("cnn") for name in chosen):
            require("torch", "torch")
        if out.exists() and any(out.iterdir()) and not resume:
            raise InputError(
                f"{out} is not empty: continue with --resume, or choose another folder"
            )
        own_choices = wind != "wind" or scalar or test_from
        if (paper and (own_choices or not files)) or (own_choices and not files):
            raise InputError(
                "--paper, --wind, --scalar and --test-from each need files, and --paper leaves "
                "none of the others to choose"
            )
        if paper:
            forecasts, same_time = era5.extract(files or [], out / "era5")
            sources, wind, scalar = (forecasts, same_time, same_time), era5.WIND, era5.TEMPERATURE
        else:
            own = Source.split("the given files", files, test_from) if files else None
            other = own if own and scalar else simulated(*((120, 23) if quick else (300, 31)))
            sources = own or other, own or other, other
        tasks = three_tasks(*sources, wind, scalar or "height", (lmax,) * 3 if lmax else degrees)
        study = Study(out, effort, device, typer.echo)
        whole = not (quick or task or model or lmax)
        with backend.current():
            typer.echo(
                run(study, [one for one in tasks if one.name in names], chosen, smaller, whole)
            )
    except (InputError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None


def run(
    study: Study, tasks: Sequence[Task], models: Sequence[str], shares: Record, time_full_size: bool
) -> str:
    """Finish the study, write its results beside its runs, and return its tables."""
    for task in tasks:
        task.describe()  # A field that the data lacks is refused before any training.
    found = {task.name: study.results(task, models, shares.get(task.name, ())) for task in tasks}
    found = {name: task for name, task in found.items() if task["models"]}
    if not found:
        raise InputError("an autoencoder takes no static fields: choose the model cnn")
    results: Record = {"clock": timing.clock_name(study.device), "versions": versions()}
    results |= {"effort": vars(study.effort), "tasks": found}
    if time_full_size:
        results["full_size"] = study.remember(
            "full_size", lambda: timing.at_full_size(study.device)
        )
    report = tables.report(results)
    for name, text in ("results.json", json.dumps(results, indent=1)), ("tables.md", report):
        with atomic_write(study.folder / name, overwrite=True) as partial:
            partial.write_text(text, encoding="utf-8")
    first = next(task for task in tasks if task.name in found)
    trained = {k: study.forecaster(runs["NR"]) for k, runs in found[first.name]["models"].items()}
    maps = figures.rotation_maps(first, trained, found[first.name]["units"])
    save(maps, study.folder / "rotation.png", overwrite=True)
    if curves := {name: task for name, task in found.items() if name in shares}:
        save(figures.error_against_size(curves), study.folder / "training_size.png", overwrite=True)
    return report


def _among(chosen: list[str] | None, known: Collection[str], kind: str) -> list[str]:
    if unknown := set(chosen or ()) - set(known):
        raise InputError(f"no {kind} {min(unknown)!r}: choose from {', '.join(known)}")
    return [name for name in known if not chosen or name in chosen]


if __name__ == "__main__":
    app()
