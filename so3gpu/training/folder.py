"""A run folder, which one run at a time may write."""

import csv
import io
import json
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

from so3gpu import __version__
from so3gpu.atomic import atomic_write, make_folder, remove_if_empty
from so3gpu.errors import InputError
from so3gpu.training.checkpoint import FILE_NAME
from so3gpu.training.forecaster import Forecaster

CACHE = ".so3gpu-cache"
COLUMNS = ("epoch", "step", "train_loss", "validation_loss", "learning_rate", "seconds")
_LOCK = ".so3gpu-lock"
_RECORDS = ("settings.toml", "versions.json", "history.csv")
_PACKAGES = ("numpy", "scipy", "numba", "xarray", "h5py", "mpi4py", "cupy-cuda12x", "cupy-cuda13x")


@contextmanager
def claim(folder: Path, resume: bool) -> Iterator[None]:
    """Hold the folder's lock, which the system frees however the process ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: a run needs a folder")
    made = make_folder(folder)
    with (folder / _LOCK).open("a") as lock:
        _acquire(lock.fileno(), folder)
        try:
            _check_free(folder, resume)
            for leftover in folder.glob(f".{'[0-9a-f]' * 16}.part"):
                leftover.unlink()
            yield
        except InputError:
            # A refused run leaves nothing behind.
            if not (folder / FILE_NAME).exists():
                shutil.rmtree(folder / CACHE, ignore_errors=True)
                with suppress(OSError):
                    (folder / _LOCK).unlink()
                remove_if_empty(made)
            raise


def write_records(folder: Path, forecaster: Forecaster) -> None:
    """Bring the files for people up to date with the checkpoint."""
    history = io.StringIO()
    table = csv.DictWriter(history, COLUMNS, lineterminator="\n")
    table.writeheader()
    table.writerows(forecaster.history)
    versions = json.dumps(forecaster.record["versions"], indent=2) + "\n"
    texts = forecaster.settings.to_toml(), versions, history.getvalue()
    for name, text in zip(_RECORDS, texts, strict=True):
        path, content = folder / name, text.encode()
        if not path.exists() or path.read_bytes() != content:
            with atomic_write(path, overwrite=True) as partial:
                partial.write_bytes(content)


def versions() -> dict[str, str]:
    """The software that this run uses."""
    found = {"so3gpu": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found | {"platform": platform.platform()}


def _check_free(folder: Path, resume: bool) -> None:
    if (folder / FILE_NAME).exists():
        if not resume:
            raise InputError(
                f"{folder} already holds a run: continue it with --resume, or choose another folder"
            )
    elif taken := [name for name in _RECORDS if (folder / name).exists()] + [
        path.name for path in folder.glob("*.h5")
    ]:
        raise InputError(
            f"{folder} already holds {taken[0]} but no checkpoint: choose another folder"
        )


def _acquire(descriptor: int, folder: Path) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError) as error:
        raise InputError(
            f"{folder} is in use by another run: wait for it to end, or choose another folder"
        ) from error
