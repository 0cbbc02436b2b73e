"""The `draftwise` command.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

from typing import Annotated

import typer

from draftwise.cli.commands.catalog import catalog
from draftwise.cli.commands.check import check
from draftwise.cli.commands.codesign import codesign
from draftwise.cli.commands.import_samples import import_samples
from draftwise.cli.commands.init import init
from draftwise.cli.commands.measure import measure
from draftwise.cli.commands.monitor import monitor
from draftwise.cli.commands.observe import observe
from draftwise.cli.commands.recommend import recommend
from draftwise.cli.commands.replay import replay
from draftwise.cli.commands.serve import serve
from draftwise.cli.commands.simulate import simulate
from draftwise.cli.commands.sweep import sweep
from draftwise.cli.commands.training import training
from draftwise.cli.commands.tune import tune
from draftwise.cli.errors import ErrorHandlingGroup
from draftwise.cli.program import Program

app = Program(
    cls=ErrorHandlingGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(version("draftwise"))
        raise typer.Exit


@app.callback()
def draftwise(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Predict which speculative-decoding drafter and draft length to use, and the speedup."""


for command in (
    serve,
    recommend,
    init,
    check,
    monitor,
    sweep,
    codesign,
    simulate,
    replay,
    training,
    observe,
    tune,
    catalog,
):
    app.command()(command)

calibrate = typer.Typer(no_args_is_help=True, help="Calibrate to your own GPU.")
calibrate.command()(measure)
calibrate.command("import")(import_samples)
app.add_typer(calibrate, name="calibrate")
