"""What the process may use: threads and working memory."""

import os
import re
from functools import cache

from so3gpu import quotas
from so3gpu.errors import InputError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {f"{prefix}i": 1024 ** (power + 1) for power, prefix in enumerate("kmgt")}
_chosen: dict[str, int | None] = {"threads": None, "memory": None}


def set_threads(count: int | None) -> None:
    """Set the number of CPU threads. Results do not depend on it.

    ``None`` restores the default: ``SO3GPU_THREADS``, or else ``OMP_NUM_THREADS``, or else every
    core that the process may use.
    """
    _chosen["threads"] = None if count is None else _parse_threads(str(count))


def threads() -> int:
    """Number of CPU threads that the kernels use."""
    if _chosen["threads"]:
        return _chosen["threads"]
    if text := os.environ.get("SO3GPU_THREADS") or os.environ.get("OMP_NUM_THREADS"):
        return _parse_threads(text.split(",")[0])
    return default_threads()


def allowed_cores() -> list[int]:
    """The cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return list(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def default_threads() -> int:
    """A thread for each allowed core, or as many as a quota on processor time can keep busy."""
    return max(1, round(min(len(allowed_cores()), quotas.own().cores)))


def set_memory_budget(size: int | str | None) -> None:
    """Bound the working memory of transforms and layers, in bytes or as text such as ``"4GB"``.

    ``None`` restores the default: ``SO3GPU_MEMORY``, or else 80% of the device's memory.
    """
    _chosen["memory"] = None if size is None else _parse_size(str(size))


def memory_budget(capacity: int | None = None) -> int:
    """The budget in bytes, on a device with this capacity (by default, the host)."""
    if _chosen["memory"]:
        return _chosen["memory"]
    if text := os.environ.get("SO3GPU_MEMORY"):
        return _parse_size(text)
    return int(0.8 * (capacity or min(_installed_memory(), quotas.own().memory)))


def check_memory(needed: int, budget: int, job: str, lower: str) -> None:
    """Refuse a job whose estimate is over the budget, and say what to ``lower``."""
    if needed > budget:
        raise InputError(
            f"{job} needs about {needed / 1e9:.3g} GB, and the memory budget is "
            f"{budget / 1e9:.3g} GB: lower {lower}, or raise the budget with SO3GPU_MEMORY or "
            "so3gpu.set_memory_budget"
        )


@cache
def _installed_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return 16 * 10**9  # Windows has no call for it in the standard library.


def _parse_threads(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise InputError(f"the number of threads must be a positive integer, not {text!r}")
    return int(text)


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) *([kmgt]i?)?b?", text.strip().lower())
    size = int(float(match[1]) * _UNITS[match[2] or ""]) if match else 0
    if size < 1:
        raise InputError(f"the memory budget must be a size such as 4GB or 500MB, not {text!r}")
    return size
