"""``so3gpu info``: what is installed, and whether each device computes correctly."""

import platform

import typer

from so3gpu import __version__, limits
from so3gpu.errors import InputError

_PACKAGES = (
    "numpy scipy numba xarray h5py netCDF4 matplotlib "
    "cupy cupy-cuda12x cupy-cuda13x cfgrib zarr mpi4py torch"
)
_TOLERANCE = 1e-4


def info() -> None:
    """Show versions, threads and devices, and run a small check on each device."""
    from so3gpu.backends import available_devices

    print(f"so3gpu {__version__}, Python {platform.python_version()}, {platform.platform()}")
    from importlib import metadata

    installed = (next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES.split())
    print("packages:", ", ".join(f"{found.name} {found.version}" for found in installed if found))
    print(f"threads: {limits.threads()}")
    devices = available_devices()
    passed = [_report(device) for device in devices]
    if len(devices) == 1:
        print(f"cuda: {_why_no_gpu()}")
    if not all(passed):
        raise typer.Exit(1)


def device_error(device: str) -> float:
    """The worst relative error of two identities that pass through all of a device's libraries.

    Analysis undoes synthesis, and a small layer's gradient is the slope of its output.
    """
    import numpy as np

    from so3gpu import Grid, SphereTransform
    from so3gpu.layers import SmoothingLayer
    from so3gpu.spectrum import random_spectra

    x, direction, dy = (random_spectra(7, [1], seed=seed) / 8 for seed in range(3))
    sphere = SphereTransform(Grid.gaussian(8), spin=1, device=device)
    host = sphere.backend.to_host
    returned = host(sphere.analysis(sphere.synthesis(x)))
    # Central differences of a quadratic layer are exact at any step.
    layer = SmoothingLayer(7, [1], [1], order=2, activation="quadratic", device=device)
    slope = np.vdot(host(layer(x + direction)) - host(layer(x - direction)), dy).real / 2
    gradient = np.vdot(host(layer.forward(x)[1](dy)), direction).real
    return float(
        np.max([np.linalg.norm(returned - x) / np.linalg.norm(x), abs(gradient / slope - 1)])
    )


def _report(device: str) -> bool:
    """Print a device's line. A broken installation is a finding here, whatever it raises."""
    try:
        description, error = _describe(device), device_error(device)
    except Exception as failure:
        print(f"{device}: check FAILED with {type(failure).__name__}: {failure}")
        return False
    passed = error <= _TOLERANCE
    print(f"{device}: {description}, check {'ok' if passed else 'FAILED'} (error {error:.0e})")
    return passed


def _describe(device: str) -> str:
    from so3gpu.backends import get_backend
    from so3gpu.backends.cuda.devices import describe_gpu

    name = platform.machine() if device == "cpu" else describe_gpu(int(device.partition(":")[2]))
    return f"{name}, memory budget {get_backend(device).memory_budget() / 1e9:.3g} GB"


def _why_no_gpu() -> str:
    from so3gpu.backends.cuda.devices import check_gpu

    try:
        check_gpu(0)
    except InputError as error:
        return f"not available, since {error}"
    return "not available"
