"""The ``so3gpu`` command. Its modules import numerical libraries only inside their commands."""

import sys
from typing import Annotated

import typer

from so3gpu import __version__
from so3gpu.cli import demo, files, info, plot, training
from so3gpu.cli.options import ungrouped
from so3gpu.errors import InputError

app = typer.Typer(
    name="so3gpu",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"so3gpu {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """SO(3)-equivariant networks for scalar and vector fields on the sphere."""


for command in (demo.demo, *training.COMMANDS, *files.COMMANDS, info.info):
    app.command()(ungrouped(command))
app.add_typer(plot.app, name="plot")


def main() -> None:
    """Run the command line. What a user can mend is one line on stderr and the exit status 1."""
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"error: {str(error) or 'out of memory'}")
