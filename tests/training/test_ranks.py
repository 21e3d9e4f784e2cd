import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from training_data import COMMAND, ONE_THREAD, as_options, fit, series, weights

from so3gpu import Forecaster, backends, limits
from so3gpu.backends.cuda import nccl
from so3gpu.training.ranks import Ranks

MPIEXEC = shutil.which(
    "mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.getenv('PATH')}"
)
needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpi4py and mpiexec"
)
TWO = [MPIEXEC, "-n", "2"]


@needs_mpi
def test_two_ranks_stopped_and_resumed_give_the_result_of_one(tmp_path):
    # 34 pairs in batches of 3: shards of 2 and 1, and a last batch that leaves a rank idle.
    settings = {"batch_size": 3, "epochs": 4, "dropout": 0.2, "mirror": True, "rotate": True}
    settings |= {"dtype": "float64"}
    # Every degree has a signal: Adam would magnify a gradient that is only rounding.
    data = series(40, degree=6)
    data.to_netcdf(tmp_path / "winds.nc")
    words = [*TWO, *COMMAND, "train", "winds.nc", "--out", "run", "--device", "cpu"]
    where = {"cwd": tmp_path, "env": ONE_THREAD, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*words, *as_options(**settings)], **where) as job:
        try:
            next(line for line in job.stdout if line.startswith("epoch"))
        finally:
            job.terminate()
        assert "stopped and saved" in job.communicate(timeout=100)[0]
    log = subprocess.run([*words, "--resume"], timeout=100, check=True, **where).stdout
    assert log.count("resumed at step") == 1
    assert "34 training" in log
    assert "2 ranks" in log
    one, two = fit(data, **settings), Forecaster.load(tmp_path / "run")
    np.testing.assert_allclose(weights(two), weights(one), atol=1e-10)
    for key in "train_loss", "validation_loss":
        assert [row[key] for row in two.history] == pytest.approx([row[key] for row in one.history])


@needs_mpi
def test_a_rank_that_fails_ends_the_job(tmp_path):
    data = series()
    data["u10"][20, 2, 3] = np.nan  # Only the second rank reads this frame.
    data.to_netcdf(tmp_path / "winds.nc")
    words = [*TWO, *COMMAND, "train", "winds.nc", "--out", "run", "--device", "cpu", *as_options()]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode != 0
    assert "rank 1: u10 has missing values at 2026-01-06" in done.stderr
    assert "Traceback" not in done.stderr


def test_each_rank_of_a_node_takes_its_own_gpu(monkeypatch):
    ranks = Ranks()
    ranks.local_rank = 1
    monkeypatch.setattr(backends, "available_devices", lambda: ["cpu", "cuda:0", "cuda:1"])
    chosen = [ranks.device(name) for name in ("auto", "cuda", "cuda:0", "cpu")]
    assert chosen == ["cuda:1", "cuda:1", "cuda:0", "cpu"]
    monkeypatch.setattr(backends, "available_devices", lambda: ["cpu"])
    assert [ranks.device(name) for name in ("auto", "cuda")] == ["cpu", "cuda"]


@pytest.mark.parametrize(("sharing", "threads"), [(1, 8), (3, 2), (16, 1)])
def test_ranks_divide_the_cores_that_they_share(monkeypatch, sharing, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setitem(limits._chosen, "threads", 8)
    ranks = Ranks()
    ranks._mpi = SimpleNamespace(IN_PLACE=None)
    ranks._share_cores(SimpleNamespace(Allreduce=lambda _, x: np.multiply(x, sharing, out=x)))
    assert limits.threads() == threads


def test_nccl_is_called_as_cupy_declares_it():
    pytest.importorskip("cupy")
    if not (library := nccl.load()):
        pytest.skip("NCCL is not installed")
    calls = []

    class Communicator:
        def __init__(self, *arguments):
            calls.append(arguments)

        def allReduce(self, *arguments):
            calls.append(arguments)

    declared = library.NcclCommunicator.allReduce.__doc__
    order = [
        declared.index(name)
        for name in ("sendbuf", "recvbuf", "count", "datatype", " op", "stream")
    ]
    assert order == sorted(order)
    names = {name: getattr(library, name) for name in ("NCCL_FLOAT32", "NCCL_SUM")}
    mock = SimpleNamespace(**names, get_unique_id=lambda: b"own", NcclCommunicator=Communicator)
    cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=9))
    backend = SimpleNamespace(
        dtype="float32", current=backends.get_backend().current, xp=SimpleNamespace(cuda=cuda)
    )
    reduce = nccl.reducer(mock, backend, 1, 2, lambda _: np.frombuffer(b"all", np.uint8))
    reduce(SimpleNamespace(data=SimpleNamespace(ptr=64), size=5))
    assert calls == [(2, b"all", 1), (64, 64, 5, library.NCCL_FLOAT32, library.NCCL_SUM, 9)]


@pytest.mark.parametrize("chosen", [None, 10**9])
def test_ranks_divide_the_memory_of_their_node_once_unless_it_was_chosen(monkeypatch, chosen):
    monkeypatch.delenv("SO3GPU_MEMORY", raising=False)
    monkeypatch.setitem(limits._chosen, "memory", chosen)
    whole, ranks = limits.memory_budget(), Ranks()
    ranks.local_size = 4
    for _ in range(2):
        ranks.share_memory()
        assert limits.memory_budget() == (chosen or whole // 4)
