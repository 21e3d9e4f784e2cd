"""Find the GPUs, or say why there are none."""

from importlib import import_module
from types import ModuleType

from so3gpu.errors import InputError


def load_cupy() -> ModuleType:
    """Import CuPy, or name the extras that install it."""
    try:
        return import_module("cupy")
    except ImportError as error:
        raise InputError(
            f"a GPU needs CuPy, which cannot be imported ({error}): install the extra for the CUDA "
            'version that nvidia-smi shows, with `pip install "so3gpu[cuda12]"` or '
            '`pip install "so3gpu[cuda13]"`, or use the device "cpu"'
        ) from error


def count_gpus() -> int:
    """Number of visible GPUs. Without any, an :class:`InputError` gives the cause."""
    runtime = load_cupy().cuda.runtime
    try:
        return runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(
            f"CuPy finds no GPU ({error}): check that nvidia-smi lists one, that "
            "CUDA_VISIBLE_DEVICES shows it, and that the extra, so3gpu[cuda12] or so3gpu[cuda13], "
            'is no newer than its CUDA version, or use the device "cpu"'
        ) from error


def check_gpu(index: int) -> None:
    """Refuse a GPU that is not there."""
    if index >= (count := count_gpus()):
        found = ", ".join(["cpu", *(f"cuda:{k}" for k in range(count))])
        raise InputError(f"there is no device cuda:{index}: choose from {found}")


def describe_gpu(index: int) -> str:
    """A GPU's name and memory, and the newest CUDA that its driver runs."""
    runtime = load_cupy().cuda.runtime
    facts, (major, rest) = (
        runtime.getDeviceProperties(index),
        divmod(runtime.driverGetVersion(), 1000),
    )
    memory = f"{facts['totalGlobalMem'] / 1e9:.0f} GB"
    return f"{facts['name'].decode()}, {memory}, driver for CUDA {major}.{rest // 10}"
