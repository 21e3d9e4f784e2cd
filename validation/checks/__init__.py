"""The checks of ``python -m validation.run``, one module for each family.

To add a family, write a module with ``checks(setting) -> Iterator[Check]`` and name it in
``FAMILIES``. :mod:`validation.checks.measures` has the errors that apply to any layer or model.
"""

from collections.abc import Iterator
from importlib import import_module

from validation.checks.setting import Check, Setting

__all__ = ["FAMILIES", "Check", "Setting", "family_checks"]

FAMILIES = ("rotations", "transforms", "smoothing", "layers", "losses", "models", "relatives")


def family_checks(family: str, setting: Setting) -> Iterator[Check]:
    """The checks of one family, not yet run."""
    return import_module(f"{__name__}.{family}").checks(setting)
