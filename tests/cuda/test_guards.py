"""What can be known of the CUDA path without a GPU: its names exist, and its kernels compile."""

import ast
import inspect
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import so3gpu
import validation
from so3gpu import InputError, SphereTransform, optimizers
from so3gpu.backends import available_devices, backend_of, get_backend
from so3gpu.backends.cuda import kernels, nccl
from so3gpu.backends.formulas import ACTIVATIONS, in_place

from .standin import libraries, module, signatures
from .standin.kernels import kernels_in

needs_cupy = pytest.mark.skipif(signatures.cupy is None, reason="CuPy is not installed")
ALIASES = {"xp": "cupy", "cupy": "cupy", "_cupy": "cupy", "cublas": "cupy.cuda.cublas"}
ALIASES |= {"runtime": "cupy.cuda.runtime", "_cufft": "cupyx.scipy.fft"}


def cupy_uses(source):
    """Each dotted CuPy name in some code, with the arguments and keywords of its call."""
    nodes = list(ast.walk(ast.parse(source)))
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    pattern = rf"(?:^|\.)({'|'.join(ALIASES)})((?:\.\w+)+)$"
    for node in nodes:
        if isinstance(node, ast.Attribute) and (match := re.search(pattern, ast.unparse(node))):
            call = calls.get(node, ast.Call(node, [], []))
            keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
            yield ALIASES[match[1]] + match[2], len(call.args), keywords


@needs_cupy
def test_every_name_and_keyword_is_in_cupy():
    folders = (Path(package.__file__).parent for package in (so3gpu, validation))
    paths = [path for folder in folders for path in folder.rglob("*.py")]
    uses = [use for path in paths for use in cupy_uses(path.read_text(encoding="utf-8"))]
    assert {"cupy.RawModule", "cupy.cuda.Device", "cupy.einsum"} <= {use[0] for use in uses}
    for use in uses:
        if not use[0].startswith("cupy.cuda.cublas"):  # Those need the library: see below.
            signatures.check(*use)
    for kind, names in {"Device": "mem_info synchronize", "Stream": "record wait_event"}.items():
        for name in [*names.split(), "__enter__"]:
            signatures.resolve(f"cupy.cuda.{kind}.{name}")


def test_every_name_of_nccl_is_in_cupy():
    if not pytest.importorskip("cupy.cuda.nccl").available:
        pytest.skip("NCCL is not installed")
    uses = list(cupy_uses(re.sub(r"\bnccl\.", "cupy.cuda.nccl.", inspect.getsource(nccl))))
    assert ("cupy.cuda.nccl.NcclCommunicator", 3, []) in uses
    for use in uses:
        signatures.check(*use)


@needs_cupy
@pytest.mark.parametrize(
    "code", ["xp.no_such_name(a)", "self.xp.zeros(3, like=a)", "backend.xp.add(a, b, where=c)"]
)
def test_the_check_of_names_can_fail(code):
    with pytest.raises((AttributeError, TypeError)):
        signatures.check(*next(cupy_uses(code)))


@needs_cupy
@pytest.mark.parametrize("prefix", "sdcz")
def test_the_stand_in_takes_the_arguments_of_cublas(prefix):
    try:
        signatures.resolve("cupy.cuda.cublas")
    except ImportError:
        pytest.skip("cuBLAS is not installed")
    name = f"{prefix}gemmStridedBatched"
    own = tuple(inspect.signature(getattr(libraries.cublas, name)).parameters)
    assert own == signatures.parameters(f"cupy.cuda.cublas.{name}")
    assert "size_t alpha" in signatures.resolve(f"cupy.cuda.cublas.{name}").__doc__
    for constant in ("CUBLAS_OP_N", "CUBLAS_OP_T"):
        assert getattr(libraries.cublas, constant) == getattr(signatures.cupy.cuda.cublas, constant)


@needs_cupy
def test_cupy_passes_python_numbers_with_64_bits():
    scalar = signatures.resolve("cupy._core._scalar.CScalar")
    assert [scalar(x).descr for x in (1, 2**40, 0.5)] == [np.int64, np.int64, np.float64]


def sources(dtype):
    """Every file and formula, with each route and direction of the activation."""
    yield kernels.fixed_source(dtype)
    routes = itertools.product([None, 0, 7], [False, True])
    for activation, route in zip(ACTIVATIONS, itertools.cycle(routes)):
        yield kernels.activation_source(dtype, activation, *route)
        for formula, ranks in zip(in_place(activation), [(1,), (1, 1)], strict=True):
            yield kernels.update_source(dtype, formula, ranks)
    yield kernels.update_source(dtype, optimizers._clip, (1, 0, None))
    yield kernels.update_source(dtype, optimizers._shrink, (1, 1, None))
    yield kernels.update_source(dtype, optimizers._move, (1,) * 4 + (None,) * 5)


@needs_cupy
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_kernel_compiles_for_hopper(dtype):
    nvrtc = signatures.cupy.cuda.nvrtc
    try:
        nvrtc.getVersion()
    except (ImportError, RuntimeError, OSError):
        pytest.skip("NVRTC is not installed")
    # CuPy's own options, and a report of each kernel's use of registers.
    options = ["-arch=sm_90", "--std=c++17", "-ftz=true", "--ptxas-options=-v"]
    for source in sources(dtype):
        program = nvrtc.createProgram(source, "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        log, binary = nvrtc.getProgramLog(program), nvrtc.getCUBIN(program)
        nvrtc.destroyProgram(program)
        assert "warning" not in log
        assert all(f".text.{name}\0".encode() in binary for name in kernels_in(source))
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) <= {"0"}, log
        assert "atomic" not in source


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) * a,
        lambda a: a * [1, 2, 3],
        lambda a: np.asarray(a),
        lambda a: np.concatenate([a, np.ones(3)]),
        lambda a: a.__setitem__(..., np.ones(3)),
        lambda a: np.ones(3).__setitem__(..., a),
        lambda a: a + get_backend("cuda:1").asarray(np.ones(3)),
    ],
)
def test_the_stand_in_refuses_what_cupy_refuses(ledger, misuse):
    with pytest.raises((TypeError, ValueError)):
        misuse(get_backend("cuda").asarray(np.ones(3)))


def test_the_stand_in_sees_a_race_between_streams(ledger):
    a = get_backend("cuda").asarray(np.ones(3))
    with module.cupy.cuda.Stream(non_blocking=True), pytest.raises(RuntimeError, match="race"):
        a += 1


def test_the_stand_in_counts(ledger):
    with ledger.counting() as counts:
        a = get_backend("cuda").asarray(np.ones(10))
        assert float((a[2:] * 2).sum()) == 16
        assert a[a > 0].shape == (10,)
    assert (counts.uploads, len(counts.waits), counts.launches.total()) == (1, 2, 4)
    assert counts.bytes == 64 + 36 + 50 + 80


def test_devices_have_one_name(ledger):
    assert available_devices() == ["cpu", "cuda:0", "cuda:1"]
    assert get_backend("cuda") is get_backend("cuda:0") is not get_backend("cuda:1")
    assert backend_of(get_backend("cuda:1").asarray([1.0])) is get_backend("cuda:1")
    with pytest.raises(InputError, match="no device cuda:2: choose from cpu, cuda:0, cuda:1"):
        get_backend("cuda:2")


@pytest.mark.parametrize("lacking", ["CuPy", "a driver"])
def test_a_missing_gpu_is_an_error_that_names_the_extra(monkeypatch, lacking):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    with module.installed(), monkeypatch.context() as patch:
        patch.setattr(module.cupy.cuda.runtime, "getDeviceCount", no_driver)
        if lacking == "CuPy":
            patch.setitem(sys.modules, "cupy", None)
        assert available_devices() == ["cpu"]
        with pytest.raises(InputError, match=r"so3gpu\[cuda12\].*so3gpu\[cuda13\]"):
            SphereTransform(so3gpu.Grid.gaussian(4), device="cuda")
