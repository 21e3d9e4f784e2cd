"""Arguments and options that several commands share. A dataclass is a group of them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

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
Steps = Annotated[int, Option(metavar="N", help="Steps of one lead each.")]
Netcdf = Annotated[Path, Option(metavar="FILE", help="The netCDF file to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]


@dataclass
class Choice:
    """Which level and member to read."""

    level: Levels = None
    member: Member = None


@dataclass
class Selection(Choice):
    """Which level, member and period to read."""

    start: Start = None
    until: Until = None


@dataclass
class Machine:
    """Where to compute. Making one applies its limits."""

    device: Device = "auto"
    threads: Threads = None
    memory: Memory = None

    def __post_init__(self) -> None:
        limits.set_threads(self.threads)
        limits.set_memory_budget(self.memory)


def ungrouped(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: each dataclass among its parameters becomes its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {k: p.annotation for k, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{key: values.pop(key) for key in members[name]})
        command(**values)

    alone = [p for name, p in own.items() if name not in groups]
    set_parameters(flat, [*alone, *(p for group in members.values() for p in group.values())])
    return flat


def set_parameters(command: Any, parameters: list[inspect.Parameter]) -> None:
    """Make these the arguments and options that Typer sees."""
    named = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(named)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
