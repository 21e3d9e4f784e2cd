"""The chosen fields and frames of some files, on their way to a new file block by block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from so3gpu.atomic import check_writable
from so3gpu.cli.options import Files, Netcdf, Overwrite, Selection
from so3gpu.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Names = Annotated[
    list[str] | None,
    Option(
        "--field",
        metavar="NAME",
        help="wind, temperature, a variable, or a pair such as uo,vo. May repeat.",
    ),
]
Every = Annotated[
    str | None,
    Option(metavar="SPAN", help="Keep frames this far apart, such as 6h, from the first."),
]


@dataclass(kw_only=True)
class Request(Selection):
    """The options of every command that makes one file of others."""

    files: Files
    out: Netcdf
    field: Names = None
    every: Every = None
    overwrite: Overwrite = False


class Job:
    """A request with its files open. Where it names no field, it takes ``default``, or else all."""

    def __init__(self, request: Request, default: str | None = None) -> None:
        from so3gpu import data
        from so3gpu.data.opening import at_times_of
        from so3gpu.data.times import require_frames

        self.out, self.overwrite = check_writable(request.out, request.overwrite), request.overwrite
        dataset = data.open_all(request.files, request.level, request.member)
        names = request.field or ([default] if default else [])
        self.left_out = [] if names else list(dataset.encoding["left_out"].values())
        self.fields = find(dataset, names)
        variables = dict.fromkeys(name for field in self.fields for name in field.variables)
        dataset = at_times_of(dataset, variables)
        frames = require_frames(dataset, request.start, request.until, request.every)
        self.dataset = dataset[list(variables)].isel(time=frames)

    def resample(self, function: Callable[[Any], Any], points: int = 0) -> None:
        """Replace each scalar and each ``(u, v)`` by a function of it, on this many points."""
        import xarray as xr

        def change(piece: xr.Dataset) -> xr.Dataset:
            groups = (tuple(piece[name] for name in field.variables) for field in self.fields)
            return xr.Dataset({new.name: new for group in groups for new in function(group)})

        self.write(change, points)

    def derive(self, function: Callable[..., list], spin: int | None = None) -> None:
        """Write the arrays that a function makes of each field's components."""
        import xarray as xr

        for field in self.fields:
            if spin not in (None, field.spin):
                wanted = "a vector, such as wind or u,v" if spin else "a scalar"
                raise InputError(f"this needs {wanted}, and {field.name} is not one")

        def change(piece: xr.Dataset) -> xr.Dataset:
            results = {}
            for field in self.fields:
                suffix = f"_{field.name.replace(',', '_')}" if spin != 0 and self.fields[1:] else ""
                for new in function(*(piece[name] for name in field.variables)):
                    results[new.name + suffix] = new
            return xr.Dataset(results)

        self.write(change)

    def write(self, change: Callable[["xr.Dataset"], "xr.Dataset"], points: int = 0) -> None:
        """Write the changed blocks of frames, and say what was written."""
        from rich.console import Console
        from rich.progress import track

        from so3gpu import data

        dataset, count = self.dataset, self.dataset.sizes["time"]
        growth = max(1, points // (dataset.sizes["latitude"] * dataset.sizes["longitude"]))
        blocks: list = list(data.frame_blocks(count, 8 * growth * dataset.nbytes // count))
        if all(array.encoding["static"] for array in dataset.values()):
            dataset, blocks, count = dataset.drop_vars("time"), [0], 1
        console = Console(stderr=True)
        steps = track(blocks, "", console=console, transient=True, disable=not console.is_terminal)
        pieces = (change(dataset.isel(time=block).compute()) for block in steps)
        names = data.write_pieces(pieces, self.out, self.overwrite)
        frames = f"{count} frame{'s' * (count != 1)}"
        lines = [f"left out: {reason}" for reason in self.left_out]
        print(printable("\n".join([*lines, f"wrote {frames} of {', '.join(names)} to {self.out}"])))


def find(dataset: "xr.Dataset", names: list[str] | None) -> list:
    """The fields with these names, or else all."""
    from so3gpu import data

    if not names:
        return data.list_fields(dataset)
    return [field for name in names for field in data.find_fields(dataset, name, batched=True)]


def printable(text: str) -> str:
    """Attributes come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
