"""Training, scoring and forecasting on users' files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from so3gpu.training.evaluation import Evaluation, evaluate
    from so3gpu.training.forecaster import Forecaster
    from so3gpu.training.prediction import predict
    from so3gpu.training.run import train
    from so3gpu.training.settings import Settings

__all__ = ["Evaluation", "Forecaster", "Settings", "evaluate", "predict", "train"]

# Names load on first use, because the command line builds its help from the settings.
_HOMES = ("evaluation", "forecaster", "settings", "evaluation", "prediction", "run")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[__all__.index(name)]}"), name)
