"""Check the mathematics on this machine: ``python -m validation.run [--device cuda]``."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import typer
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from so3gpu.backends import get_backend
from so3gpu.errors import InputError
from validation.checks import FAMILIES, Check, Setting, family_checks

DTYPES = ("float64", "float32")
app = typer.Typer(add_completion=False)


class Result(NamedTuple):
    """One check in one precision. ``crash`` is the exception, if it raised one."""

    family: str
    name: str
    dtype: str
    error: float
    tolerance: float
    crash: str = ""

    @property
    def passed(self) -> bool:
        """Whether the error is within the tolerance, which a NaN never is."""
        return self.error <= self.tolerance


def select(
    device: str, dtypes: Sequence[str], only: Sequence[str]
) -> Iterator[tuple[str, str, Check]]:
    """Family, precision and check, wherever ``family: name`` holds one of the texts ``only``."""
    for family in FAMILIES:
        for dtype in dtypes:
            for check in family_checks(family, Setting(device, dtype)):
                title = f"{family}: {check.name}".lower()
                if not only or any(text.lower() in title for text in only):
                    yield family, dtype, check


def measure(family: str, dtype: str, check: Check) -> Result:
    """Run one check. An exception fails it and leaves the others to run."""
    try:
        error, crash = float(check.error()), ""
    except Exception as exception:
        error, crash = math.nan, f"{type(exception).__name__}: {exception}"
    return Result(family, check.name, dtype, error, check.tolerance, crash)


def tabulate(results: Sequence[Result], dtypes: Sequence[str]) -> Table:
    """A row for each check, with the precisions side by side."""
    table = Table("check", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in [*(text for dtype in dtypes for text in (dtype, "limit")), ""]:
        table.add_column(heading, justify="right", no_wrap=True)
    rows: dict[str, dict[str, dict[str, Result]]] = {}
    for result in results:
        rows.setdefault(result.family, {}).setdefault(result.name, {})[result.dtype] = result
    for family, checks in rows.items():
        table.add_row(Text(family, "bold"))
        for name, by_dtype in checks.items():
            cells = [cell for dtype in dtypes for cell in _cells(by_dtype.get(dtype))]
            passed = all(result.passed for result in by_dtype.values())
            verdict = Text("ok", "green") if passed else Text("FAIL", "bold red")
            table.add_row(Text(f" {name}"), *cells, verdict)
    return table


def _cells(result: Result | None) -> tuple[Text, Text]:
    if result is None:
        return Text(), Text()
    error = Text(f"{result.error:.1e}", "" if result.passed else "bold red")
    return error, Text(f"{result.tolerance:.0e}", "dim")


@app.command()
def main(
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
    dtype: Annotated[
        list[str] | None, typer.Option(help="float64 or float32; both by default.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Run the checks whose family or name holds this text. Repeatable."),
    ] = None,
) -> None:
    """Print each check's relative error beside its limit, and exit with 1 if any is over."""
    console, errors = Console(markup=False, highlight=False), Console(stderr=True)
    dtypes = list(dict.fromkeys(dtype or DTYPES))
    try:
        checks = list(select(device, dtypes, only or ()))
        if not checks:
            raise InputError(f"no check matches {only}: the families are {', '.join(FAMILIES)}")
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    steps = track(
        checks, "Checking", console=errors, transient=True, disable=not errors.is_terminal
    )
    with get_backend(device).current():
        results = [measure(*step) for step in steps]
    console.print(tabulate(results, dtypes))
    failures = [result for result in results if not result.passed]
    for failure in failures:
        cause = failure.crash or f"error {failure.error:.1e}, limit {failure.tolerance:.1e}"
        typer.echo(f"FAIL {failure.family}: {failure.name} ({failure.dtype}): {cause}")
    typer.echo(f"{len(results) - len(failures)} of {len(results)} checks passed on {device}")
    raise typer.Exit(1 if failures else 0)


if __name__ == "__main__":
    app()
