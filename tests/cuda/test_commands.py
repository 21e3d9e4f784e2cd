"""`so3gpu info` and `python -m validation.gpu`."""

import pytest
from typer.testing import CliRunner

from so3gpu.backends.cuda import blas
from so3gpu.cli import app
from validation import gpu as command
from validation.gpu import Part

from .standin import module


def test_info_checks_every_device(ledger):
    result = CliRunner().invoke(app, ["info"])
    assert result.exit_code == 0 and result.output.count("check ok") == 3
    assert "cuda:1: stand-in, 80 GB, driver for CUDA 13.0" in result.output
    assert "numpy" in result.output and "threads:" in result.output


@pytest.mark.parametrize("fault", [lambda *_, **__: None, lambda *_, **__: 1 / 0])
def test_info_reports_a_broken_device(ledger, monkeypatch, fault):
    monkeypatch.setattr(blas, "multiply", fault)
    result = CliRunner().invoke(app, ["info"])
    assert result.exit_code == 1
    assert (result.output.count("check ok"), result.output.count("FAILED")) == (1, 2)


def test_info_says_why_there_is_no_gpu(ledger, monkeypatch):
    monkeypatch.setattr(module.cupy.cuda.runtime, "getDeviceCount", lambda: 0)
    result = CliRunner().invoke(app, ["info"])
    assert result.exit_code == 0 and "cuda: not available, since" in result.output


def test_the_parts_fit_in_eight_minutes():
    assert sum(part.seconds for part in command.parts("cuda")) < 8 * 60


def test_the_report_survives_a_crash_and_is_not_overwritten(ledger, monkeypatch, tmp_path):
    parts = [Part("bad", ["-c", "print('```'); 1 / 0"], 60), Part("good", ["-c", "print(42)"], 60)]
    monkeypatch.setattr(command, "parts", lambda _: parts)
    arguments = ["--out", str(path := tmp_path / "report.md")]
    assert CliRunner().invoke(command.app, arguments).exit_code == 1
    text = path.read_text()
    assert "| bad | FAILED with status 1 |" in text and "| good | passed |" in text
    assert "ZeroDivisionError" in text and "`````\n```\n" in text and "\n42\n" in text
    assert CliRunner().invoke(command.app, [*arguments, "--only", "good"]).exit_code == 2
    assert path.read_text() == text
    assert (
        CliRunner().invoke(command.app, [*arguments, "--only", "good", "--overwrite"]).exit_code
        == 0
    )


def test_a_part_that_hangs_is_stopped():
    outcome = command.run_part(Part("slow", ["-c", "import time; time.sleep(60)"], 0), 0.2)
    assert outcome.verdict == "FAILED to finish in time"


@pytest.mark.parametrize(
    "arguments", [["--device", "cpu"], ["--device", "cuda:7"], ["--only", "x"]]
)
def test_the_command_refuses_early(ledger, tmp_path, arguments):
    result = CliRunner().invoke(command.app, [*arguments, "--out", str(tmp_path / "report.md")])
    assert result.exit_code == 2 and "error: " in result.output and not list(tmp_path.iterdir())


def test_the_timed_training_runs(ledger, capsys):
    command.time_training("cuda", frames=14, rows=17, lmax=5, blocks=1, channels=2, epochs=1)
    printed = capsys.readouterr().out
    assert "ms for each step" in printed and "persistence" in printed
