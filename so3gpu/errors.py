"""Errors that a user can mend. The command line prints them without a traceback."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module}, which cannot be imported ({error}): "
            f'install the extra with `pip install "so3gpu[{extra}]"`'
        ) from error
