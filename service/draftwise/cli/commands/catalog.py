"""`draftwise catalog`."""

import json
from enum import StrEnum
from typing import Annotated

from typer import Argument

from draftwise.cli.flags import AsJson, Url, create_option
from draftwise.cli.terminal import print_lines, print_verbatim


class EntryKind(StrEnum):
    MODELS = "models"
    GPUS = "gpus"
    DRAFTERS = "drafters"


def catalog(
    entries: Annotated[EntryKind, Argument(help="Which list to print.")],
    search: Annotated[
        str | None, create_option("Only the names that contain each of these words.", "WORDS")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the names of the known models, GPUs or drafters."""
    from draftwise.cli.dispatch import create_service

    matches = create_service(url).list_entries(entries.value, search)
    if as_json:
        fields = [
            entry.model_dump(mode="json", exclude={"builtin", "warnings"}) for entry in matches
        ]
        print_verbatim(json.dumps(fields, indent=2))
    elif matches:
        print_lines([entry.name for entry in matches])
