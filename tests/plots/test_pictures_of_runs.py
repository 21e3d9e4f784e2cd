import json
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import so3gpu
from so3gpu import InputError, plots
from so3gpu.cli import app
from so3gpu.data import write_netcdf
from so3gpu.data.simulator import simulate

SPLIT = "2026-01-06"
ODD_NAME = "h<b>$^$"


def so3gpu_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A series with a wind and a masked scalar, and a run on it."""
    folder, series = tmp_path_factory.mktemp("pictures"), simulate(32, lmax=15)
    series[ODD_NAME] = series.height.where(series.latitude < 60)
    write_netcdf(series.drop_vars("height"), folder / "data.nc")
    fields, tiny = ["wind", ODD_NAME], {"lmax": 7, "channels": 2, "blocks": 1, "epochs": 3}
    so3gpu.train(folder / "data.nc", folder / "run", input=fields, lead="6h", until=SPLIT, **tiny)
    return folder


@pytest.fixture(scope="module")
def evaluation(folder):
    return so3gpu.evaluate(folder / "run", folder / "data.nc", start=SPLIT, steps=2)


def curves(figure):
    return {line.get_label(): line.get_xydata().T for line in figure.axes[0].lines}


def test_the_charts_add_up_to_the_scores(evaluation):
    by_latitude, by_lead = plots.error_by_latitude(evaluation), plots.error_by_lead(evaluation)
    weights = so3gpu.Grid.equiangular(25).area_weights
    by_degree = plots.error_by_degree(evaluation)
    for name, scores in evaluation.scores["wind"].items():
        errors = curves(by_latitude)[name][1]
        assert np.sqrt(weights @ errors**2) == pytest.approx(scores["rmse"], rel=1e-5)
        assert curves(by_lead)[name][:, 0].tolist() == [6, scores["rmse"]]
        power = curves(by_degree)[name][1]
        assert np.sqrt(power.sum()) == pytest.approx(scores["rmse"], rel=0.01)


def test_learning_curves_show_the_history(folder, evaluation):
    losses = [row["validation_loss"] for row in evaluation.history]
    drawn = curves(plots.learning_curves(folder / "run"))
    assert drawn["validation"].tolist() == [[1, 2, 3], losses]
    assert drawn[f"kept: epoch {np.argmin(losses) + 1}"][1] == min(losses)
    history = [row | {"validation_loss": None} for row in evaluation.history]
    assert list(curves(plots.learning_curves(replace(evaluation, history=history)))) == ["training"]


def test_the_maps_show_the_pair_that_is_scored(folder):
    where = folder / "run", folder / "data.nc"
    scored = so3gpu.evaluate(*where, start=SPLIT, until="2026-01-06T13", steps=2).leads[1]
    figure = plots.forecast_maps(*where, start=SPLIT, steps=2, flow="none")
    assert figure.get_suptitle() == "wind, 12h ahead, valid 2026-01-06 12:00"
    assert (
        figure.axes[2].get_title() == f"Error (rmse {scored.scores['wind']['model']['rmse']:.3g})"
    )


def test_a_forecast_file_is_mapped_at_its_valid_time(folder, tmp_path):
    file, picture = tmp_path / "forecast.nc", tmp_path / "map.svg"
    so3gpu.predict(folder / "run", folder / "data.nc", steps=2, start=SPLIT, out=file)
    so3gpu_command("plot", "map", file, "--step", 2, "--flow", "none", "--out", picture)
    assert "wind, 2026-01-06 12:00" in picture.read_text(encoding="utf-8")


def test_a_report_is_one_page_in_which_text_stays_text(folder, tmp_path):
    path = tmp_path / "report.html"
    command = "evaluate", folder / "run", folder / "data.nc", "--json", "--report", path
    rmse = json.loads(so3gpu_command(*command).stdout)["scores"]["wind"]["model"]["rmse"]
    page = path.read_text(encoding="utf-8")
    assert f"{rmse:.3f}" in page and "h&lt;b&gt;$^$" in page and ODD_NAME not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 9
    assert all(b64decode(s.removeprefix("data:image/png;base64,"))[1:4] == b"PNG" for s in sources)
    with pytest.raises(InputError, match="exists"):
        so3gpu_command(*command)


@pytest.mark.parametrize(
    "line",
    [
        "map data.nc --time 2026-01-02 --flow arrows",
        "spectra data.nc --until 2026-01-02",
        "learning run",
        "forecast run data.nc --flow none",
        "lead run data.nc --from 2026-01-07",
        "filters run --layer -1 --input 0",
    ],
)
def test_each_command_writes_its_picture_once(line, folder, monkeypatch):
    monkeypatch.chdir(folder)
    name = f"{line.split()[0]}.png"
    assert so3gpu_command("plot", *line.split()).stdout == f"wrote {name}\n"
    assert imread(name)[..., :3].std() > 0.05
    with pytest.raises(InputError, match="--overwrite"):
        so3gpu_command("plot", *line.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot map data.nc --frame 32", "no frame 32"),
        ("plot map data.nc --step 1", "no --step 1"),
        ("plot map data.nc --time 2027", "no frame is left"),
        ("plot map data.nc --out data.nc --overwrite", "no picture format"),
        ("plot forecast run data.nc --target rain", "predicts no rain"),
        ("plot filters run --layer 7", "no layer 7"),
        ("evaluate run data.nc --report data.nc --overwrite", "end the name"),
    ],
)
def test_bad_commands_write_nothing(line, message, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for picture in folder.glob("*.png"):
        picture.unlink()
    with pytest.raises(InputError, match=message):
        so3gpu_command(*line.split())
    assert sorted(path.name for path in folder.iterdir()) == ["data.nc", "run"]


def test_the_demo_beats_persistence_and_keeps_earlier_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "so3gpu-demo.png").write_text("mine")
    output = so3gpu_command("demo", "--frames", 80, "--epochs", 2, "--device", "cpu").stdout
    rmse = {name: float(x) for name, x in re.findall(r" (model|persistence) +([\d.]+)", output)}
    assert rmse["model"] < 0.6 * rmse["persistence"]
    assert str(tmp_path / "so3gpu-demo-2.png") in output
    assert imread("so3gpu-demo-2.png").std() > 0.05
    assert (tmp_path / "so3gpu-demo.png").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2
