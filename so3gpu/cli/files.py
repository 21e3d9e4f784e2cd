"""Commands that look into files, and that write exact functions of their fields."""

import json
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from so3gpu.atomic import check_writable
from so3gpu.cli.options import Files, Levels, Member, Overwrite, Start, Until
from so3gpu.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Out = Annotated[Path, Option(metavar="FILE", help="The netCDF file to write.")]
Names = Annotated[
    list[str] | None,
    Option(
        "--field",
        metavar="NAME",
        help="wind, temperature, a variable, or a pair such as uo,vo. May repeat.",
    ),
]
Lmax = Annotated[
    int | None,
    Option(metavar="N", help="The largest degree to keep. [default: all that the grid resolves]"),
]
Radius = Annotated[
    float | None, Option(metavar="METRES", help="The sphere's radius. [default: 6371220]")
]
Every = Annotated[
    str | None,
    Option(metavar="SPAN", help="Keep frames this far apart, such as 6h, from the first."),
]


def inspect(
    files: Files,
    field: Names = None,
    level: Levels = None,
    member: Member = None,
    scan: Annotated[
        bool, Option("--scan", help="Seek missing values in every frame, however many.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Show the grid, times and fields that files hold."""
    from so3gpu import data
    from so3gpu.data.summary import describe, summarise

    dataset = data.open_all(files, level, member)
    summary = summarise(dataset, _find(dataset, field), scan)
    print(json.dumps(summary, indent=2) if as_json else _printable("\n".join(describe(summary))))


def extract(
    files: Files,
    out: Out,
    field: Names = None,
    level: Levels = None,
    member: Member = None,
    start: Start = None,
    until: Until = None,
    every: Every = None,
    overwrite: Overwrite = False,
) -> None:
    """Copy fields into one plain netCDF file. By default, all."""
    _Job(files, out, overwrite, field, level, member, start, until, every).run(lambda piece: piece)


def regrid(
    files: Files,
    out: Out,
    to: Annotated[
        str,
        Option(
            metavar="GRID",
            help="A spacing in degrees such as 1.5, poles:N, centred:N or gaussian:N with N "
            "latitudes, or a file whose grid to take.",
        ),
    ],
    field: Names = None,
    lmax: Lmax = None,
    level: Levels = None,
    member: Member = None,
    start: Start = None,
    until: Until = None,
    every: Every = None,
    overwrite: Overwrite = False,
) -> None:
    """Bring fields to another grid. By default all, and never with aliasing."""
    from so3gpu import data, fields
    from so3gpu.fields.resampling import parse_grid

    target = data.grid_of(data.open_all(to)) if Path(to).exists() else parse_grid(to)
    job = _Job(files, out, overwrite, field, level, member, start, until, every)
    job.resample(lambda one: fields.regrid(one, target, lmax), target.shape[0] * target.shape[1])


def rotate(
    files: Files,
    out: Out,
    euler: Annotated[
        tuple[float, float, float],
        Option(
            metavar="ALPHA BETA GAMMA",
            help="ZYZ angles in degrees. The north pole moves to longitude ALPHA, colatitude BETA.",
        ),
    ],
    field: Names = None,
    lmax: Lmax = None,
    level: Levels = None,
    member: Member = None,
    start: Start = None,
    until: Until = None,
    overwrite: Overwrite = False,
) -> None:
    """Rotate fields with the sphere. By default all; vectors turn too."""
    from scipy.spatial.transform import Rotation

    from so3gpu import fields

    if not all(map(isfinite, euler)):
        raise InputError("the Euler angles must be finite numbers of degrees")
    rotation = Rotation.from_euler("ZYZ", euler, degrees=True)
    job = _Job(files, out, overwrite, field, level, member, start, until)
    job.resample(lambda one: fields.rotate(one, rotation, lmax))


def truncate(
    files: Files,
    out: Out,
    lmax: Annotated[int, Option(metavar="N", help="The largest degree to keep.")],
    field: Names = None,
    level: Levels = None,
    member: Member = None,
    start: Start = None,
    until: Until = None,
    overwrite: Overwrite = False,
) -> None:
    """Remove the degrees above --lmax. By default, from all fields."""
    from so3gpu import fields

    job = _Job(files, out, overwrite, field, level, member, start, until)
    job.resample(lambda one: fields.truncate(one, lmax))


def _derivative(name: str, spin: int, functions: list[str], help: str) -> Callable[..., None]:
    """A command that writes these functions of :mod:`so3gpu.fields`, of a field with this spin."""

    def command(
        files: Files,
        out: Out,
        field: Names = None,
        radius: Radius = None,
        lmax: Lmax = None,
        level: Levels = None,
        member: Member = None,
        start: Start = None,
        until: Until = None,
        overwrite: Overwrite = False,
    ) -> None:
        from so3gpu import fields

        def derive(*components: "xr.DataArray") -> list["xr.DataArray"]:
            size = fields.EARTH_RADIUS if radius is None else radius
            results = [getattr(fields, one)(*components, size, lmax) for one in functions]
            if name == "helmholtz":
                results += fields.helmholtz(components[0], components[1], lmax).values()
            return results if spin else list(results[0])

        names = field or ["wind" if spin else "temperature"]
        _Job(files, out, overwrite, names, level, member, start, until).derive(derive, spin)

    command.__name__, command.__doc__ = name, help
    return command


vorticity = _derivative("vorticity", 1, ["vorticity"], "Write the vorticity of the wind.")
divergence = _derivative("divergence", 1, ["divergence"], "Write the divergence of the wind.")
gradient = _derivative("gradient", 0, ["gradient"], "Write the gradient of the temperature.")
helmholtz = _derivative(
    "helmholtz",
    1,
    ["stream_function", "velocity_potential"],
    "Split the wind into rotational and divergent parts. Their potentials are written too.",
)


def spectrum(
    files: Files,
    out: Out,
    field: Names = None,
    lmax: Lmax = None,
    level: Levels = None,
    member: Member = None,
    start: Start = None,
    until: Until = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the power of the wind by degree. A vector has a rotational and a divergent part."""
    from so3gpu import fields

    def power(first: "xr.DataArray", second: "xr.DataArray | None" = None) -> list["xr.DataArray"]:
        if second is None:
            return [fields.power_spectrum(first, lmax)]
        return list(fields.power_spectra(first, second, lmax).values())

    _Job(files, out, overwrite, field or ["wind"], level, member, start, until).derive(power)


COMMANDS = (
    *(inspect, extract, regrid, rotate, truncate),
    *(vorticity, divergence, gradient, helmholtz, spectrum),
)


class _Job:
    """The chosen fields and frames of some files, on their way to a new file block by block."""

    def __init__(
        self,
        files: list[str],
        out: Path,
        overwrite: bool,
        names: list[str] | None,
        level: list[str] | None,
        member: str | None,
        start: str | None,
        until: str | None,
        every: str | None = None,
    ) -> None:
        from so3gpu import data

        self.out, self.overwrite = check_writable(out, overwrite), overwrite
        dataset = data.open_all(files, level, member)
        self.left_out = [] if names else list(dataset.encoding["left_out"].values())
        self.fields = _find(dataset, names)
        frames = data.frames_between(dataset, start, until, every)
        if not frames.size:
            first, last = map(data.format_time, dataset["time"].values[[0, -1]])
            raise InputError(f"no frame is left: the data runs from {first} to {last}")
        variables = dict.fromkeys(name for field in self.fields for name in field.variables)
        self.dataset = dataset[list(variables)].isel(time=frames)

    def resample(self, function: Callable[[Any], Any], points: int = 0) -> None:
        """Replace each scalar and each ``(u, v)`` by a function of it, on this many points."""
        import xarray as xr

        def change(piece: xr.Dataset) -> xr.Dataset:
            groups = (tuple(piece[name] for name in field.variables) for field in self.fields)
            return xr.Dataset({new.name: new for group in groups for new in function(group)})

        self.run(change, points)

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

        self.run(change)

    def run(self, change: Callable[["xr.Dataset"], "xr.Dataset"], points: int = 0) -> None:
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
        print(
            _printable("\n".join([*lines, f"wrote {frames} of {', '.join(names)} to {self.out}"]))
        )


def _find(dataset: "xr.Dataset", names: list[str] | None) -> list:
    from so3gpu import data

    if not names:
        return data.list_fields(dataset)
    return [field for name in names for field in data.find_fields(dataset, name, batched=True)]


def _printable(text: str) -> str:
    """Attributes come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
