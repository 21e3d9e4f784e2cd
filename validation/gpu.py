"""All that a GPU must show, in one report: ``python -m validation.gpu``.

It needs no data and no network. Each part runs in a fresh process, so that a crash or a hang in
one leaves the others to run, and the report is rewritten after each.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from so3gpu.atomic import atomic_write, check_writable
from so3gpu.backends import get_backend
from so3gpu.errors import InputError

ROOT = Path(__file__).parents[1]
# As many pairs at a lead of 24 h as the documented training has.
TRAINING_FRAMES = 269
app = typer.Typer(add_completion=False)


class Part(NamedTuple):
    """Python's arguments, and the seconds that they may take."""

    name: str
    arguments: Sequence[str]
    seconds: float


class Outcome(NamedTuple):
    """``verdict`` is "passed", or says what went wrong."""

    part: Part
    verdict: str
    seconds: float
    output: str


def parts(device: str) -> list[Part]:
    """The parts, the most telling first. Their limits add up to under 8 minutes."""
    bench = ["-m", "validation.bench", "--device", device, "--markdown", "--only"]
    training = f"from validation.gpu import time_training; time_training({device!r})"
    # The options leave out what needs hypothesis.
    tests = ["tests/cuda", "--confcutdir=tests/cuda", "--ignore=tests/cuda/test_properties.py"]
    return [
        Part("devices", ["-m", "so3gpu", "info"], 30),
        Part("validation", ["-m", "validation.run", "--device", device], 80),
        Part("tests", ["-m", "pytest", "-q", "-m", "gpu", "--tb=short", *tests], 80),
        Part("paper-wind", [*bench, "paper"], 45),
        Part("training", ["-c", training], 100),
        Part("layer", [*bench, "layer"], 140),
    ]


def run_part(part: Part, seconds: float) -> Outcome:
    """Run a part for at most this long. What it printed is kept even if it has to be stopped."""
    command, start = [sys.executable, "-u", *part.arguments], time.monotonic()
    options = {"cwd": ROOT, "env": os.environ | {"COLUMNS": "120"}, "timeout": seconds}
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)  # type: ignore[call-overload]
        output = done.stdout
        verdict = f"FAILED with status {done.returncode}" if done.returncode else "passed"
    except subprocess.TimeoutExpired as error:
        verdict, output = "FAILED to finish in time", error.stdout or b""
    return Outcome(part, verdict, time.monotonic() - start, output.decode(errors="replace"))


def report(device: str, outcomes: Sequence[Outcome]) -> str:
    """Markdown: a table of verdicts, then what each part printed."""
    lines = [f"# so3gpu on {device}", "", "| part | result | seconds |", "|---|---|---|"]
    lines += [f"| {o.part.name} | {o.verdict} | {o.seconds:.0f} |" for o in outcomes]
    lines += [
        "",
        "A part passes if it ran without a fault. Its own text says if it met its targets.",
    ]
    for outcome in outcomes:
        fence = "``" + max(re.findall("`+", outcome.output), key=len, default="`")
        lines += ["", f"## {outcome.part.name}", "", fence, outcome.output.rstrip(), fence]
    return "\n".join(lines) + "\n"


def time_training(
    device: str, frames: int = TRAINING_FRAMES, rows: int = 181, **settings: object
) -> None:
    """Train the default model on simulated weather, and print its time and its later scores."""
    from so3gpu import Grid, evaluate, train
    from so3gpu.data.simulator import simulate

    data = simulate(frames + 28, lmax=min(31, rows - 2), grid=Grid.equiangular(rows))
    past, later = data.isel(time=slice(frames)), data.isel(time=slice(frames, None))
    start = time.perf_counter()
    forecaster = train(past, device=device, quiet=True, **settings)
    seconds, steps = time.perf_counter() - start, forecaster.record["step"]
    stepping = sum(epoch["seconds"] for epoch in forecaster.history)
    print(f"{forecaster} on {rows} x {data.sizes['longitude']} points, {frames} frames")
    print(f"{seconds:.1f} s in all (target: 60 s), {steps} steps")
    print(f"{1e3 * stepping / steps:.1f} ms for each step")
    print(evaluate(forecaster, later, details=False))


@app.command()
def main(
    device: Annotated[str, typer.Option(help="cuda or cuda:N.")] = "cuda",
    out: Annotated[Path, typer.Option(help="The report, in Markdown.")] = Path("gpu-report.md"),
    only: Annotated[list[str] | None, typer.Option(help="Run just this part. Repeatable.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the report.")] = False,
) -> None:
    """Validate, test and time a GPU. Exit with 1 if a part fails."""
    known = {part.name: part for part in parts(device)}
    try:
        if unknown := sorted(set(only or ()) - set(known)):
            raise InputError(f"no part {unknown[0]!r}: choose from {', '.join(known)}")
        if get_backend(device).device == "cpu":
            raise InputError(
                "this checks a GPU: for the CPU, run validation.run and validation.bench"
            )
        check_writable(out, overwrite)
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    # A part may use the time that the earlier ones left, and that of the parts left out.
    outcomes: list[Outcome] = []
    waiting = [part for name, part in known.items() if not only or name in only]
    left = sum(part.seconds for part in known.values())
    while waiting:
        part = waiting.pop(0)
        outcomes.append(run_part(part, left - sum(later.seconds for later in waiting)))
        left -= outcomes[-1].seconds
        typer.echo(f"{part.name}: {outcomes[-1].verdict} ({outcomes[-1].seconds:.0f} s)")
        with atomic_write(out, overwrite=True) as path:
            path.write_text(report(device, outcomes), encoding="utf-8")
    typer.echo(f"wrote {out}")
    raise typer.Exit(any(outcome.verdict != "passed" for outcome in outcomes))


if __name__ == "__main__":
    app()
