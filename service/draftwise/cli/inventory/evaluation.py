"""Send the /recommend request of an inventory entry."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from draftwise.cli.dispatch import send_request
from draftwise.cli.errors import UnavailableError, describe_error
from draftwise.cli.inputs.files import read_text
from draftwise.cli.inventory.loader import Entry, get_key_name
from draftwise.cli.inventory.results import DeploymentResult, Verdict
from draftwise.core.errors import InvalidInputError
from draftwise.schema.request import RecommendRequest

Recommender = Callable[[RecommendRequest], Verdict]
TextReader = Callable[[Path], str]
Evaluation = Verdict | str
"""An entry's answer, or its error message."""


def build_entry_body(entry: Entry, read: TextReader = read_text) -> dict[str, Any]:
    """Return the /recommend body of `entry`, with its files from `read`. Raise if it is invalid."""
    if entry.error or entry.command_file is None:
        raise InvalidInputError(entry.error or "command_file is required.")
    files = {name: read(path) for name, path in entry.command_files.items()}
    command = {"command": read(entry.command_file), "command_files": files}
    return {**entry.fields, **command, "deployment_name": entry.name}


def evaluate_entry(
    entry: Entry, recommend: Recommender, read: TextReader = read_text
) -> Evaluation:
    """Return the answer of `recommend` for `entry`, or an error message.

    Raise only if the service or the database is unavailable, which affects every entry.
    """
    try:
        body = {**build_entry_body(entry, read), "include": []}
        return send_request(recommend, RecommendRequest, body, format_field=get_key_name)
    except Exception as error:
        if isinstance(error, UnavailableError) and error.field != "model":
            raise
        return describe_error(error)[0]


def build_result(entry: Entry, evaluation: Evaluation) -> DeploymentResult:
    if isinstance(evaluation, str):
        return DeploymentResult.from_error(entry, evaluation)
    return DeploymentResult.from_answer(entry, evaluation)
