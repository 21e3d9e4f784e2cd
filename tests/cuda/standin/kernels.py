"""CUDA sources compiled for the host, where a launch is a loop over its threads."""

import ctypes
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from .arrays import ndarray, require_current
from .ledger import ledger

COMPILER = shutil.which("c++")
_FLAGS = "-std=c++17 -O1 -shared -fPIC -Wall -Werror -Wno-unknown-pragmas -Wno-uninitialized"
_HEADER = """
#define __global__
#define __device__
#define __forceinline__ inline
#define sqrtf __builtin_sqrtf
#define sqrt __builtin_sqrt
#define expf __builtin_expf
#define exp __builtin_exp
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
"""
# Backwards, so that no kernel can rely on the order of its threads by accident.
_LOOP = """
extern "C" void run_{name}(i64 blocks_, i64 block_, {parameters}) {{
    blockDim.x = block_;
    for (blockIdx.x = blocks_; blockIdx.x--;)
        for (threadIdx.x = block_; threadIdx.x--;) {name}({names});
}}
"""


def kernels_in(source):
    """Each kernel's name, with the text of its parameters."""
    return dict(re.findall(r"^KERNEL (\w+)\(([^)]*)\)", source, re.MULTILINE))


@cache
def _library(source):
    loops = (
        _LOOP.format(name=name, parameters=text, names=",".join(re.findall(r"(\w+)(?:,|$)", text)))
        for name, text in kernels_in(source).items()
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernels.so"
        command = [COMPILER, *_FLAGS.split(), "-x", "c++", "-", "-o", path]
        text = "".join([_HEADER, source, *loops])
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert not done.returncode, done.stderr
        return ctypes.CDLL(str(path))


class RawModule:
    def __init__(self, code):
        self._code = code

    def get_function(self, name):
        return _Kernel(self._code, name)


class _Kernel:
    """CuPy passes arguments blindly. Here each must have its parameter's type."""

    def __init__(self, source, name):
        real = np.dtype("f" if "typedef float real" in source else "d")
        self.types = {"real": real, "cplx": np.result_type(real, "F"), "double": "d", "i64": "i8"}
        self.source, self.name = source, name
        pattern = r"(?:const )?(\w+)(\*?) (?:ONLY )?(\w+)"
        self.parameters = re.findall(pattern, kernels_in(source)[name])

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        values = [self._pass(*p, a) for p, a in zip(self.parameters, args, strict=True)]
        arrays = [a for a in args if isinstance(a, ndarray)]
        require_current(*arrays)
        ledger.launch(self.name, sum(array.nbytes for array in arrays))
        if ledger.dry:
            return
        run = getattr(_library(self.source), f"run_{self.name}")
        run(ctypes.c_int64(blocks), ctypes.c_int64(threads), *values)
        margins = (margin for array in arrays for margin in array._margins)
        assert all(margin.min() == 255 for margin in margins), f"{self.name} wrote out of bounds"

    def _pass(self, kind, pointer, name, value):
        where = f"{self.name}'s {name}"
        if not pointer:
            wanted, convert = {"i64": (int, ctypes.c_int64), "double": (float, ctypes.c_double)}[
                kind
            ]
            assert type(value) is wanted, f"{where} got {type(value)}"
            return convert(value)
        if value is None:
            return ctypes.c_void_p()
        assert isinstance(value, ndarray), f"{where} got {type(value)}"
        assert value.dtype == self.types[kind], f"{where} got {value.dtype}"
        assert value.flags.c_contiguous or name == "strided", f"{where} is not contiguous"
        assert value._host.ctypes.data % value.itemsize == 0, f"{where} is misaligned"
        return ctypes.c_void_p(value._host.ctypes.data)
