"""What this machine is, and how fast it multiplies matrices and takes FFTs."""

import os
import platform
import re
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import scipy.fft

from validation.bench.contest import Setting, Side, Task
from validation.bench.report import Row

PRODUCT_SIZE = 1536
_PACKAGES = "so3gpu numpy scipy numba torch ducc0 s2fft jax torch-harmonics"


def describe(setting: Setting) -> Row:
    """The processor, threads, BLAS kernel or card, and the versions of the packages."""
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    machine: Row = {
        "processor": f"{names[0] if names else platform.processor()} ({platform.machine()})",
        "cores": os.cpu_count(),
        "threads": setting.threads,
        "system": f"{platform.system()}, Python {platform.python_version()}",
    }
    machine |= {"BLAS": _blas()} if setting.device == "cpu" else {"card": _card(setting.device)}
    for package in _PACKAGES.split():
        try:
            machine[package] = version(package)
        except PackageNotFoundError:
            machine[package] = "not installed"
    return machine


def rate_sides(threads: int) -> list[Side]:
    """Sides whose tasks state their ``work``: operations of a product, or points of an FFT."""
    return [
        Side("product", _numpy_product, ("numpy",)),
        Side("product", _torch_product, ("torch",)),
        Side("fft", partial(_ffts, threads), ("scipy.fft",)),
    ]


def _blas() -> str:
    from threadpoolctl import threadpool_info

    kernels = [
        f"{library['internal_api']} {library['version']} {library.get('architecture', '')}".strip()
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    forced = " (forced by OPENBLAS_CORETYPE)" if "OPENBLAS_CORETYPE" in os.environ else ""
    return ", ".join(dict.fromkeys(kernels)) + forced


def _card(device: str) -> str:
    from so3gpu.backends import get_backend

    cupy = get_backend(device).xp
    name = cupy.cuda.runtime.getDeviceProperties(int(device.partition(":")[2] or 0))["name"]
    return f"{name.decode()}, CuPy {cupy.__version__}"


def _matrices() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((3, PRODUCT_SIZE, PRODUCT_SIZE), np.float32)


def _product_work() -> Row:
    return {"work": 2 * PRODUCT_SIZE**3}


def _numpy_product() -> list[Task]:
    return [Task("product", partial(np.matmul, *_matrices()), route="NumPy", facts=_product_work)]


def _torch_product() -> list[Task]:
    import torch

    a, b, out = torch.from_numpy(_matrices())
    return [Task("product", partial(torch.mm, a, b, out=out), route="torch", facts=_product_work)]


def _ffts(threads: int) -> list[Task]:
    """In-place 2-D transforms of the planes that `paper-wind` has, in and out of the cache."""

    def task(side: int, count: int) -> Task:
        noise = np.random.default_rng(0).standard_normal((count, side, 2 * side), np.float32)
        planes = noise.view(np.complex64)
        step = partial(scipy.fft.fft2, planes, norm="ortho", overwrite_x=True, workers=threads)
        route = f"{count} x {side} x {side}"
        return Task("fft", step, route=route, facts=lambda: {"work": planes.size})

    return [task(side, count * threads) for side in (210, 360) for count in (2, 16)]
