"""The command line of the benchmark."""

import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from so3gpu import limits
from so3gpu.atomic import atomic_write, check_writable
from so3gpu.backends import get_backend
from so3gpu.errors import InputError
from validation.bench import layers, machine, rotations, scale, spheres, startup
from validation.bench.contest import Setting
from validation.bench.report import Section

GROUPS = {
    "layer": layers.layer_sections,
    "paper": layers.paper_sections,
    "sphere": spheres.sphere_sections,
    "ducc0": rotations.ducc_sections,
    "s2fft": rotations.s2fft_sections,
    "rotate": rotations.rotate_sections,
    "curves": scale.curve_sections,
    "resources": scale.resource_sections,
    "startup": startup.startup_sections,
}
GPU_GROUPS = ("layer", "paper")
_THREAD_VARIABLES = ("SO3GPU_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
app = typer.Typer(add_completion=False)


@app.command()
def main(
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
    only: Annotated[
        list[str] | None, typer.Option(help=f"One of {', '.join(GROUPS)}. Repeatable.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A few small cases, as a check.")] = False,
    threads: Annotated[
        int | None, typer.Option(min=1, help="For every side; by default as so3gpu chooses.")
    ] = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", help="Also write the figures to this file.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
) -> None:
    """Time so3gpu beside its peers. Exit with 1 if a side fails or computes something else."""
    try:
        groups = _choose(only, device)
        get_backend(device)
        if json_file:
            check_writable(json_file, overwrite=True)
        setting = Setting(device, threads or limits.threads(), quick)
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(setting.threads)))
    described, start = machine.describe(setting), time.perf_counter()
    rows = [{"what": key, "here": value} for key, value in described.items()]
    note = "Sizes are cut down, so the targets do not apply." if quick else f"Device: {device}."
    _show(Section("Machine", note, rows), markdown)

    results: dict[str, list[dict]] = {group: [] for group in groups}
    failures = {}
    for group in groups:
        try:
            for section in GROUPS[group](setting):
                _show(section, markdown)
                results[group].append(asdict(section))
        except (RuntimeError, InputError) as error:
            failures[group] = str(error)
            typer.echo(f"FAIL {group}: {error}", err=True)
    if json_file:
        report = asdict(setting) | {"machine": described, "groups": results, "failures": failures}
        with atomic_write(json_file, overwrite=True) as path:
            path.write_text(json.dumps(report, indent=1) + "\n")
    verdicts = [row.get("met") for group in results.values() for s in group for row in s["rows"]]
    met, missed, seconds = verdicts.count(True), verdicts.count(False), time.perf_counter() - start
    typer.echo(f"{met} targets met and {missed} missed, in {seconds:.0f} s", err=True)
    raise typer.Exit(1 if failures else 0)


def _choose(only: list[str] | None, device: str) -> list[str]:
    known = list(GROUPS if device == "cpu" else GPU_GROUPS)
    if unknown := [group for group in only or () if group not in known]:
        raise InputError(f"no group {unknown[0]!r} on {device}: choose from {', '.join(known)}")
    return list(dict.fromkeys(only or known))


def _show(section: Section, markdown: bool) -> None:
    if markdown:
        typer.echo(section.markdown())
        return
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 132)
    console.print(section.title, style="bold")
    console.print(section.note, section.table())


if __name__ == "__main__":
    app()
