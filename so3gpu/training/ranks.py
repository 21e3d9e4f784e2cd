"""The processes of a data-parallel run. Without an MPI launcher there is one, and no MPI."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from so3gpu import backends, limits
from so3gpu.backends import Backend
from so3gpu.backends.cuda import nccl
from so3gpu.errors import InputError, require
from so3gpu.spectrum import Array

_LAUNCHED_SIZE = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")


class Stopped(KeyboardInterrupt):
    """A signal ended the run on every rank, after it was saved."""

    def __init__(self, signal: int) -> None:
        super().__init__(f"signal {signal}")
        self.signal = signal


class Ranks:
    """This process's place among all (``rank``, ``size``), and among those of its node."""

    def __init__(self) -> None:
        self.rank = self.local_rank = 0
        self.size = self.local_size = 1
        launched = max(int(os.environ.get(name, 1)) for name in _LAUNCHED_SIZE)
        if launched == 1 and "PMIX_RANK" not in os.environ:
            return
        self._mpi: Any = require("mpi4py.MPI", "mpi")
        self._world = self._mpi.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        if self.size < launched:
            raise InputError(
                f"{launched} ranks were launched, but mpi4py sees {self.size}: "
                "use the mpiexec of the MPI library that mpi4py loads"
            )
        node = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        self.local_rank, self.local_size = node.rank, node.size
        self._share_cores(node)
        node.Free()

    @property
    def is_writer(self) -> bool:
        """Whether this is the one rank that prints and writes the run folder."""
        return self.rank == 0

    def shard(self, count: int) -> range:
        """This rank's part of ``count`` items, which may be empty."""
        return split(range(count), self.size)[self.rank]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Replace a contiguous host array by its sum over all ranks, and return it."""
        if self.size > 1:
            self._world.Allreduce(self._mpi.IN_PLACE, values)
        return values

    def largest(self, *values: int) -> list[int]:
        """The largest of each value over all ranks: how they agree on what happens next."""
        agreed = np.array(values, np.int64)
        if self.size > 1:
            self._world.Allreduce(self._mpi.IN_PLACE, agreed, self._mpi.MAX)
        return agreed.tolist()

    def broadcast(self, values: np.ndarray) -> np.ndarray:
        """Replace a contiguous host array by the writer's, and return it."""
        if self.size > 1:
            self._world.Bcast(values)
        return values

    def wait(self) -> None:
        """Return when every rank has come this far."""
        self.largest(0)

    def device(self, wanted: str) -> str:
        """The device for ``"auto"``, and a GPU of its own for each rank of a node."""
        if wanted in ("auto", "cuda") and (gpus := available_gpus()):
            return gpus[self.local_rank % len(gpus)]
        return "cpu" if wanted == "auto" else wanted

    def share_memory(self) -> None:
        """Divide the host's memory among the ranks of the node, unless a budget was chosen."""
        is_default = limits.memory_budget(capacity=1) != limits.memory_budget()
        if self.local_size > 1 and is_default:
            limits.set_memory_budget(limits.memory_budget() // self.local_size)

    def reducer(self, backend: Backend) -> Callable[[Array], Any]:
        """A function that sums an array of this backend over all ranks, in place."""
        if self.size == 1:
            return lambda array: array
        # NCCL needs a GPU of its own under every rank.
        has_own = backend.device == f"cuda:{self.local_rank}"
        library = nccl.load() if has_own else None
        if not self.largest(library is None)[0]:
            return nccl.reducer(library, backend, self.rank, self.size, self.broadcast)

        def through_host(array: Array) -> None:
            array[...] = backend.asarray(self.sum(backend.to_host(array)))

        return through_host

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """End the whole job if this rank fails, since the others would wait for it for ever."""
        try:
            yield
        except BaseException as error:
            if self.size == 1 or isinstance(error, Stopped):
                raise
            if not self.is_writer:
                time.sleep(2)  # If all have failed alike, the writer's message is enough.
            if isinstance(error, InputError | OSError):
                print(f"error on rank {self.rank}: {error}", file=sys.stderr, flush=True)
            elif not isinstance(error, KeyboardInterrupt):
                traceback.print_exc()
            time.sleep(0.2)  # The launcher drops output that it has not yet passed on.
            self._world.Abort(1)
            os._exit(1)  # MPICH's Abort can return before the launcher acts.

    def _share_cores(self, node: Any) -> None:
        """Divide the cores among the ranks that may use them, unless the threads were chosen."""
        cores = limits.allowed_cores()
        users = np.bincount(cores, minlength=self.largest(max(cores) + 1)[0])
        node.Allreduce(self._mpi.IN_PLACE, users)
        if limits.threads() == limits.default_threads():
            limits.set_threads(max(1, limits.threads() // int(users[cores].max())))


def available_gpus() -> list[str]:
    """The GPUs that this process can use."""
    return [device for device in backends.available_devices() if device != "cpu"]


def choose_device(wanted: str) -> str:
    """The device for a job of one process: ``"auto"`` is the first GPU, or else the CPU."""
    return [*available_gpus(), "cpu"][0] if wanted == "auto" else wanted


def split(items: range, parts: int) -> list[range]:
    """Consecutive parts whose lengths differ by at most one, the longer ones first."""
    edges = [-(-len(items) * part // parts) for part in range(parts + 1)]
    return [items[edges[part] : edges[part + 1]] for part in range(parts)]
