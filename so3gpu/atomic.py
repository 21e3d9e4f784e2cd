"""Writing a file so that it is either complete or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from so3gpu.errors import InputError


def check_writable(path: str | os.PathLike, overwrite: bool = False) -> Path:
    """Refuse a path that cannot or may not be written, before any work is spent on it."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder: give the name of a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another name, or replace it with --overwrite")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file: choose another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")
    return path


@contextmanager
def atomic_write(path: str | os.PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which becomes ``path`` only if the block ends without an error.

    The temporary name is hidden and ends in ``.part``, so tell the writer its format.
    """
    path = check_writable(path, overwrite).resolve()
    made = make_folder(path.parent)
    partial = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield partial
        _sync(partial, os.O_RDWR)
        _publish(partial, path, overwrite)
        with suppress(OSError):  # Not every system can sync a folder.
            _sync(path.parent, os.O_RDONLY)
    finally:
        partial.unlink(missing_ok=True)
        remove_if_empty(made)


def make_folder(folder: Path) -> list[Path]:
    """Make a folder with its parents. Returns those that are new, the innermost first."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    return made


def remove_if_empty(folders: list[Path]) -> None:
    """Undo :func:`make_folder`, as far as nothing was written there."""
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def _publish(partial: Path, path: Path, overwrite: bool) -> None:
    if not overwrite:
        # A link, unlike a rename, fails if the file has appeared since the first check.
        with suppress(OSError):
            os.link(partial, path)
            return
        check_writable(path)
    partial.replace(path)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
