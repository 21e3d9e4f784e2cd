"""The commands ``train``, ``evaluate`` and ``predict``."""

import inspect
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from so3gpu.cli import options
from so3gpu.errors import InputError
from so3gpu.training.settings import RULES, Rule, Settings

if TYPE_CHECKING:
    from so3gpu.training import Forecaster


def train(
    files: options.Files,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder.")],
    machine: options.Machine,
    option: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE", help="An option of the model, such as channels=8. May repeat."
        ),
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="Short for --option activation=NAME.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of settings. Options here win.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in the folder, or start it.")
    ] = False,
    quiet: Annotated[bool, Option("--quiet", help="Print only errors.")] = False,
    **settings: Any,
) -> None:
    """Train a network to predict fields one lead ahead."""
    from so3gpu import training
    from so3gpu.training.ranks import Stopped

    chosen = dict(map(_model_option, option or []))
    chosen |= {"activation": activation} if activation else {}
    given = {key: value for key, value in settings.items() if value not in (None, [], ())}
    how: dict[str, Any] = {"config": config, "resume": resume, "quiet": quiet}
    try:
        training.train(files, out, options=chosen, device=machine.device, **how, **given)
    except Stopped as stop:
        raise Exit(128 + stop.signal) from None


def evaluate(
    run: options.Run,
    files: options.Files,
    selection: options.Selection,
    machine: options.Machine,
    steps: Annotated[
        int | None, Option(metavar="N", help="Score each step of a rollout. [default: 1]")
    ] = None,
    stride: Annotated[str | None, Option(metavar="SPAN", help=RULES["stride"].help)] = None,
    rotate: Annotated[
        bool, Option("--rotate", help="Score under generic rotations, beside the unrotated score.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="Seed of the rotations.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also save scores and pictures as one .html page.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a run beside persistence, climatology and their blend."""
    if report:
        from so3gpu.plots.forecasts import check_report, write_report

        check_report(report, overwrite)
    forecaster = _load(run, machine.device)
    result = forecaster.evaluate(
        files,
        steps=1 if steps is None else steps,
        stride=stride,
        rotate=rotate,
        seed=seed,
        details=bool(report),
        **vars(selection),
    )
    _mention(forecaster, machine.device)
    print(json.dumps(result.to_json(leads=steps is not None), indent=2) if as_json else result)
    if report:
        print(f"wrote {write_report(result, report, forecaster, overwrite)}", file=sys.stderr)


def predict(
    run: options.Run,
    files: options.Files,
    selection: options.Selection,
    machine: options.Machine,
    out: options.Netcdf,
    steps: options.Steps = 1,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a forecast from every frame."""
    forecaster = _load(run, machine.device)
    forecaster.predict(files, steps=steps, out=out, overwrite=overwrite, **vars(selection))
    _mention(forecaster, machine.device)
    print(f"wrote {out}")


def _load(run: Path, device: str) -> "Forecaster":
    from so3gpu.training import Forecaster

    return Forecaster.load(run, device)


def _mention(forecaster: "Forecaster", device: str) -> None:
    """Notes go to standard error, which keeps the JSON clean."""
    if device == "auto":
        print(f"device: {forecaster.model.backend.device} (chosen automatically)", file=sys.stderr)
    if not forecaster.record["finished"]:
        print(f"this run is unfinished, at step {forecaster.record['step']}", file=sys.stderr)


def _model_option(text: str) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise InputError(f"{text!r} is not an option of the model: write it as in channels=8")
    try:
        return name, json.loads(value.lower())
    except ValueError:
        return name, "none" if value == "None" else value


def _parameter(name: str, rule: Rule) -> inspect.Parameter:
    """The option of a setting. Its default is None, so that a file or a run can supply it."""
    flag = "from" if name == "start" else name.replace("_", "-")
    flags = f"--{flag}/--no-{flag}" if rule.kind is bool else f"--{flag}"
    default = getattr(Settings, name)
    shown = default[0] if isinstance(default, tuple) and default else default
    text = rule.help + f" [default: {shown}]" * (shown not in (None, ()) and rule.kind is not bool)
    kind: Any = list[str] if rule.repeats else rule.kind
    annotation = Annotated[kind | None, Option(flags, metavar=rule.metavar or None, help=text)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


# Every setting is an option of `train`, between its required arguments and the rest.
_files, _out, *_rest, _ = inspect.signature(train).parameters.values()
options.set_parameters(train, [_files, _out, *map(_parameter, RULES, RULES.values()), *_rest])

COMMANDS = (train, evaluate, predict)
