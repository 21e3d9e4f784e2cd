"""Control groups, laid out as Docker, Kubernetes and Slurm lay them out."""

from math import inf

import pytest

from so3gpu import limits, quotas

LAYOUTS = {
    "no control groups": (None, {}, (inf, inf)),
    "unlimited": ("0::/user", {"user/cpu.max": "max 100000", "user/memory.max": "max"}, (inf, inf)),
    "a container": ("0::/", {"cpu.max": "250000 100000", "memory.max": "4000"}, (2.5, 4000)),
    "a job above its step": (
        "0::/slurm/job:7/step",
        {
            "slurm/memory.max": "9000",
            "slurm/job:7/memory.max": "3000",
            "slurm/job:7/step/memory.max": "max",
            "slurm/other/memory.max": "1",
        },
        (inf, 3000),
    ),
    "version 1, with the group mounted as the root": (
        "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:name=systemd:/docker/a",
        {
            "memory/memory.limit_in_bytes": "5000",
            "cpu,cpuacct/cpu.cfs_quota_us": "50000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
        (0.5, 5000),
    ),
    "version 1, unlimited": (
        "1:cpu:/",
        {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
        (inf, inf),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_quota_is_found(tmp_path, layout):
    membership, files, expected = LAYOUTS[layout]
    for name, text in (files | ({"self": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert quotas.read(tmp_path / "self", tmp_path) == expected


@pytest.mark.parametrize(("cores", "threads"), [(0.25, 1), (3.0, 3), (3.9, 4), (100, 8), (inf, 8)])
def test_the_defaults_stay_within_the_quotas(monkeypatch, cores, threads):
    for name in ("SO3GPU_THREADS", "OMP_NUM_THREADS", "SO3GPU_MEMORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(quotas, "own", lambda: quotas.Quotas(cores, 10**6))
    monkeypatch.setattr(limits, "allowed_cores", lambda: list(range(8)))
    assert (limits.threads(), limits.memory_budget()) == (threads, 800_000)
