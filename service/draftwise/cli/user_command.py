"""Read the user's launch command from a file or standard input, and output its edited form."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from draftwise.cli.flags import SetupFlags
from draftwise.cli.inputs.files import MAX_FILE_BYTES, decode_text, read_text
from draftwise.cli.terminal import join_sections, print_error, wrap_paragraph
from draftwise.core.errors import InvalidInputError

if TYPE_CHECKING:
    from draftwise.schema.launch import CommandChange, Launch


def build_command_body(setup: SetupFlags) -> dict[str, Any]:
    """Return the request's `command`, `command_files` and `server`, if --command is given."""
    if setup.command is None:
        if setup.model is None or setup.command_file:
            cause = "--command-file needs --command." if setup.model else "Give MODEL or --command."
            raise InvalidInputError(cause)
        if setup.server:
            raise InvalidInputError("--server needs --command.")
        return {}
    if setup.command == "-":
        content = sys.stdin.buffer.read(MAX_FILE_BYTES)
        text = decode_text(content)
    elif "\n" in setup.command or " -" in setup.command or " serve " in setup.command:
        raise InvalidInputError(
            "--command takes a file, or - to read the text from standard input."
        )
    else:
        text = read_text(Path(setup.command))
    files = {name: read_text(Path(name)) for name in setup.command_file or ()}
    optional_fields = {"command_files": files, "server": setup.server}
    return {"command": text} | {name: value for name, value in optional_fields.items() if value}


def parse_served_model(body: Mapping[str, Any]) -> str | None:
    """Return the model that `body["command"]` serves."""
    from draftwise.formats.commands.reader import CommandText

    files = body.get("command_files", {})
    return CommandText(body["command"], files, server_name=body.get("server")).server.setup.model


def get_edited_files(launch: "Launch") -> dict[str, str]:
    """Return the text, by name, of the files that `launch.changes` modify or add."""
    names = [name for change in launch.changes for name in (*change.files, change.after)]
    return {name: text for name, text in launch.files.items() if name in names}


def format_change(change: "CommandChange") -> str:
    return f"{change.setting}: {change.before or 'not set'} -> {change.after or 'not set'}"


def format_edited_command(launch: "Launch") -> list[str]:
    """Format `launch.changes`, then the edited command and its edited files."""
    changes = [
        line
        for change in launch.changes
        for line in wrap_paragraph(f"{format_change(change)}. {change.reason}")
    ]
    if not changes:
        return ["Your command needs no change."]
    files = [
        [f"==> {name} <==", *_split_lines(text)] for name, text in get_edited_files(launch).items()
    ]
    return join_sections(changes, _split_lines(launch.edited or ""), *files)


def write_edited_files(launch: "Launch", output_directory: str | None) -> None:
    """Write the edited files to `output_directory`.

    The directory has no default, so that the user's files are never overwritten implicitly.
    """
    files = get_edited_files(launch)
    if files and output_directory is None:
        raise InvalidInputError(
            f"--launch: The edit includes {', '.join(files)}. Add --files-to DIRECTORY."
        )
    for name, text in files.items():
        path = Path(output_directory or "") / Path(name).name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="")
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
        print_error(f"Wrote {path}.")


def _split_lines(text: str) -> list[str]:
    return text.expandtabs().splitlines()
