"""`draftwise init`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from draftwise.cli.inventory.flags import DEFAULT_INVENTORY
from draftwise.cli.terminal import print_error, print_lines
from draftwise.core.errors import InvalidInputError
from draftwise.core.text_formatting import format_quantity


def init(
    directory: Annotated[
        Path, Argument(metavar="DIRECTORY", exists=True, file_okay=False, help="Where to search.")
    ] = Path(),
) -> None:
    """Find a repository's launch files, and list them in draftwise.yaml."""
    path = directory / DEFAULT_INVENTORY
    if os.path.lexists(path):
        raise InvalidInputError(f"{path} already exists. Edit it, or delete it to start again.")

    from draftwise.catalog.builtin import load_builtin_catalog
    from draftwise.cli.inventory.discovery import find_launch_files
    from draftwise.cli.inventory.loader import UNFILLED_MARKER
    from draftwise.cli.inventory.template import format_inventory

    files = find_launch_files(directory)
    for file in files:
        if file.error:
            print_error(f"Skipped {directory / file.path}: {file.error}")
    count = sum(len(file.servers) for file in files)
    if not count:
        raise InvalidInputError(
            f"No readable file under {directory} starts vLLM, SGLang or TensorRT-LLM."
        )
    text = format_inventory(files, load_builtin_catalog())
    try:
        with path.open("x", encoding="utf-8") as output:
            output.write(text)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
    command = "draftwise check" if path == DEFAULT_INVENTORY else f"draftwise check {path}"
    print_lines(
        [
            f"Wrote {path} with {format_quantity(count, 'deployment')}.",
            f"Replace every {UNFILLED_MARKER} in it, then run: {command}",
        ]
    )
