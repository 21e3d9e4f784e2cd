"""The examples of the manual and the README run as they stand."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main
from sample_fields import winds

from so3gpu.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh|bash|console")).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:\$ |(?:mpiexec|srun) .*?)?so3gpu (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run_in_order(page, tmp_path, monkeypatch):
    source = "\n".join(blocks(page, "python"))
    if "import torch" in source:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    winds(frames=40, rows=19, columns=36).to_netcdf("winds.nc")
    exec(compile(source, str(page), "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_shell_examples_name_real_commands_and_options(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known
