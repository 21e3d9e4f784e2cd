"""Commands that look into files, and that write exact functions of their fields."""

import json
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from so3gpu.cli.job import Job, Names, Request, find, printable
from so3gpu.cli.options import Choice, Files
from so3gpu.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Lmax = Annotated[
    int | None,
    Option(metavar="N", help="The largest degree to keep. [default: all that the grid resolves]"),
]
Radius = Annotated[
    float | None, Option(metavar="METRES", help="The sphere's radius. [default: 6371220]")
]


def inspect(
    files: Files,
    choice: Choice,
    field: Names = None,
    scan: Annotated[
        bool, Option("--scan", help="Seek missing values in every frame, however many.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Show the grid, times and fields that files hold."""
    from so3gpu import data
    from so3gpu.data.summary import describe, summarise

    dataset = data.open_all(files, **vars(choice))
    summary = summarise(dataset, find(dataset, field), scan)
    print(json.dumps(summary, indent=2) if as_json else printable("\n".join(describe(summary))))


def extract(request: Request) -> None:
    """Copy fields into one plain netCDF file. By default, all."""
    Job(request).write(lambda piece: piece)


def regrid(
    request: Request,
    to: Annotated[
        str,
        Option(
            metavar="GRID",
            help="A spacing in degrees such as 1.5, poles:N, centred:N or gaussian:N with N "
            "latitudes, or a file whose grid to take.",
        ),
    ],
    lmax: Lmax = None,
) -> None:
    """Bring fields to another grid. By default all, and never with aliasing."""
    from so3gpu import data, fields
    from so3gpu.fields.resampling import parse_grid

    target = data.grid_of(data.open_all(to)) if Path(to).exists() else parse_grid(to)
    Job(request).resample(
        lambda one: fields.regrid(one, target, lmax), target.shape[0] * target.shape[1]
    )


def rotate(
    request: Request,
    euler: Annotated[
        tuple[float, float, float],
        Option(
            metavar="ALPHA BETA GAMMA",
            help="ZYZ angles in degrees. The north pole moves to longitude ALPHA, colatitude BETA.",
        ),
    ],
    lmax: Lmax = None,
) -> None:
    """Rotate fields with the sphere. By default all; vectors turn too."""
    from scipy.spatial.transform import Rotation

    from so3gpu import fields

    if not all(map(isfinite, euler)):
        raise InputError("the Euler angles must be finite numbers of degrees")
    rotation = Rotation.from_euler("ZYZ", euler, degrees=True)
    Job(request).resample(lambda one: fields.rotate(one, rotation, lmax))


def truncate(
    request: Request,
    lmax: Annotated[int, Option(metavar="N", help="The largest degree to keep.")],
) -> None:
    """Remove the degrees above --lmax. By default, from all fields."""
    from so3gpu import fields

    Job(request).resample(lambda one: fields.truncate(one, lmax))


def _derivative(name: str, spin: int, help: str) -> Callable[..., None]:
    """A command that writes this function of :mod:`so3gpu.fields`, of a field with this spin."""

    def command(request: Request, radius: Radius = None, lmax: Lmax = None) -> None:
        from so3gpu.fields import calculus

        size = calculus.EARTH_RADIUS if radius is None else radius

        def derive(*parts: Any) -> list["xr.DataArray"]:
            if name == "helmholtz":
                u, v = parts
                split = calculus.helmholtz(u, v, lmax).values()
                return [*calculus.potentials(u, v, size, lmax), *split]
            result = getattr(calculus, name)(*parts, size, lmax)
            return [result] if spin else list(result)

        Job(request, "wind" if spin else "temperature").derive(derive, spin)

    command.__name__, command.__doc__ = name, help
    return command


vorticity = _derivative("vorticity", 1, "Write the vorticity of the wind.")
divergence = _derivative("divergence", 1, "Write the divergence of the wind.")
gradient = _derivative("gradient", 0, "Write the gradient of the temperature.")
helmholtz = _derivative(
    "helmholtz", 1, "Split the wind into rotational and divergent parts, with their potentials."
)


def spectrum(request: Request, lmax: Lmax = None) -> None:
    """Write the power of the wind by degree. A vector has a rotational and a divergent part."""
    from so3gpu import fields

    def power(first: "xr.DataArray", second: "xr.DataArray | None" = None) -> list["xr.DataArray"]:
        if second is None:
            return [fields.power_spectrum(first, lmax)]
        return list(fields.power_spectra(first, second, lmax).values())

    Job(request, "wind").derive(power)


COMMANDS = (
    *(inspect, extract, regrid, rotate, truncate),
    *(vorticity, divergence, gradient, helmholtz, spectrum),
)
