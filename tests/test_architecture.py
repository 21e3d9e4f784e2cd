"""Who may import what, read from the source so that imports inside functions count too."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import so3gpu

ROOT = Path(so3gpu.__file__).parents[1]
ROWS = [
    "errors atomic quotas limits",
    "grid spectrum wigner",
    "backends",
    "transforms",
    "layers tensors",
    "models losses optimizers",
    "data fields interop",
    "training",
    "plots torch",
    "cli __main__",
]
RANK = {part: rank for rank, row in enumerate(ROWS) for part in row.split()}
ABOVE_THE_CORE = {part for part, rank in RANK.items() if rank >= RANK["data"]}
IMPORTERS = ("require", "import_module")
HOMES = {
    "numba": {"backends"},
    "llvmlite": {"backends"},
    "cupy": {"backends"},
    "cupyx": {"backends"},
    "torch": {"torch"},
    "xarray": ABOVE_THE_CORE,
    "matplotlib": {"plots", "cli"},
    **dict.fromkeys(["so3ref", "validation", "ducc0", "s2fft", "torch_harmonics"], frozenset()),
}


def imported(source, package):
    """Dotted names that a module imports, by a statement or by a call with a literal name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(IMPORTERS):
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


def imports_of(package):
    """The file, its part of the package, and the pieces of each name that it imports."""
    for path in sorted((ROOT / package).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for name in imported(path.read_text(encoding="utf-8"), ".".join(parts[:-1])):
            yield "/".join(parts), parts[1], name.split(".")


IMPORTS = [entry for entry in imports_of("so3gpu") if entry[1] != "__init__"]


def test_every_way_to_import_is_seen():
    source = "import a.b\ndef f():\n from ..c import d\n require('e', 'extra')"
    assert list(imported(source, "top.inner")) == ["a.b", "top.c.d", "e"]


def test_every_part_has_its_row():
    assert {part for _, part, _ in IMPORTS} <= set(RANK)


def test_no_part_imports_from_a_later_row():
    upward = []
    for file, part, (top, *rest) in IMPORTS:
        if top == "so3gpu" and rest:
            # A name such as so3gpu.train loads its home on first use.
            target = so3gpu._HOMES.get(rest[0], rest[0])
            if RANK.get(target, 0) > RANK[part]:
                upward.append((file, target))
    assert not upward


@pytest.mark.parametrize("library", HOMES)
def test_a_library_is_imported_in_its_home_alone(library):
    strays = {
        file for file, part, name in IMPORTS if name[0] == library and part not in HOMES[library]
    }
    assert not strays


def test_the_oracle_needs_only_numpy_and_scipy():
    used = {name[0] for _, _, name in imports_of("so3ref")}
    assert used - sys.stdlib_module_names == {"numpy", "scipy", "so3ref"}


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import so3gpu.cli", "numpy numba xarray matplotlib"),
        (
            "import so3gpu.models, so3gpu.losses, so3gpu.optimizers; so3gpu.models.preset(lmax=3)",
            "torch cupy xarray matplotlib so3ref",
        ),
    ],
)
def test_nothing_is_loaded_before_it_is_needed(program, unwanted):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not set(loaded) & set(unwanted.split())
