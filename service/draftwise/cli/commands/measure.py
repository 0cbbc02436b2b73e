"""`draftwise calibrate measure`."""

from pathlib import Path
from typing import Annotated

import typer

from draftwise.collect.options import OPTION_HELP, CollectorOptions


def measure(
    output: Annotated[Path, typer.Option(help=OPTION_HELP["output"])] = CollectorOptions.output,
    overwrite: Annotated[bool, typer.Option("--overwrite", help=OPTION_HELP["overwrite"])] = False,
    url: Annotated[str | None, typer.Option(help=OPTION_HELP["url"])] = None,
    gpu: Annotated[str | None, typer.Option(help=OPTION_HELP["gpu"])] = None,
    engine: Annotated[str, typer.Option(help=OPTION_HELP["engine"])] = CollectorOptions.engine,
    source: Annotated[str | None, typer.Option(help=OPTION_HELP["source"])] = None,
    model: Annotated[Path | None, typer.Option(help=OPTION_HELP["model"])] = None,
    tensor_parallel: Annotated[
        int, typer.Option(help=OPTION_HELP["tensor_parallel"])
    ] = CollectorOptions.tensor_parallel,
    kernel: Annotated[list[str] | None, typer.Option(help=OPTION_HELP["kernel"])] = None,
    minutes: Annotated[float, typer.Option(help=OPTION_HELP["minutes"])] = CollectorOptions.minutes,
    rehearse: Annotated[bool, typer.Option("--rehearse", help=OPTION_HELP["rehearse"])] = False,
) -> None:
    """Time this machine's CUDA kernels, write them to a file, and upload it if given --url."""
    from draftwise.collect.command import run_collector

    options = CollectorOptions(
        output,
        overwrite,
        url,
        gpu,
        engine,
        source,
        model,
        tensor_parallel,
        kernel,
        minutes,
        rehearse,
    )
    raise typer.Exit(run_collector(options))
