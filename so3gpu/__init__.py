"""SO(3)-equivariant networks for scalar, vector and tensor fields on the sphere."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `so3gpu --help` pays for no numerical library.
_HOMES = {
    "InputError": "errors",
    "set_memory_budget": "limits",
    "set_threads": "limits",
    "Grid": "grid",
    "SphereTransform": "transforms",
    "SO3Transform": "transforms",
    "rotate": "transforms",
    "open_fields": "data",
    "train": "training",
    "evaluate": "training",
    "predict": "training",
    "Forecaster": "training",
}
_MODULES = (
    "data",
    "fields",
    "interop",
    "layers",
    "losses",
    "models",
    "optimizers",
    "plots",
    "spectrum",
    "tensors",
    "torch",
    "training",
)
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
