"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from so3gpu import limits

Files = Annotated[
    list[str],
    Argument(metavar="FILE...", help="netCDF, GRIB or Zarr data: files, folders or patterns."),
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder, or a checkpoint in one.")]
Levels = Annotated[
    list[str] | None,
    Option("--level", metavar="P", help="The level to take, in hPa for a pressure. May repeat."),
]
Member = Annotated[str | None, Option(metavar="M", help="The ensemble member to take.")]
Start = Annotated[
    str | None, Option("--from", metavar="DATE", help="Use frames from this date (inclusive).")
]
Until = Annotated[
    str | None, Option(metavar="DATE", help="Use frames before this date (exclusive).")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[
    int | None, Option(metavar="N", help="CPU threads. [default: all that the process may use]")
]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="Memory budget, such as 4GB. [default: 80% of all]")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]


def set_limits(threads: int | None, memory: str | None) -> None:
    """Apply ``--threads`` and ``--memory``."""
    limits.set_threads(threads)
    limits.set_memory_budget(memory)
