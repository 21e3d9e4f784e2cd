"""The limits of a Linux control group, by which containers and batch systems confine a job."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class Quotas(NamedTuple):
    """Processor time in cores, and memory in bytes. Each is infinite where there is no limit."""

    cores: float
    memory: float


@cache
def own() -> Quotas:
    """The quotas of this process."""
    return read(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def read(membership: Path, mount: Path) -> Quotas:
    """The tightest quotas of a process's groups and their ancestors, in either version."""
    cores = memory = math.inf
    for group in _groups(membership, mount):
        share = _limits(group, "cpu.max") or _limits(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(share) == 2:
            cores = min(cores, share[0] / share[1])
        if size := _limits(group, "memory.max") or _limits(group, "memory.limit_in_bytes"):
            memory = min(memory, size[0])
    return Quotas(cores, memory)


def _groups(membership: Path, mount: Path) -> Iterator[Path]:
    for line in _text(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        path = PurePosixPath(name.lstrip("/"))
        # A container's own group is often mounted as the root, which is the last ancestor.
        yield from (mount / controllers / group for group in (path, *path.parents))


def _limits(group: Path, *files: str) -> list[int]:
    """The numbers in these files, or none where they say "max" or -1."""
    words = [word for file in files for word in _text(group / file).split()]
    return list(map(int, words)) if all(word.isdecimal() for word in words) else []


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
