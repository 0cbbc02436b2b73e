"""Format multi-line commands for a POSIX shell."""

import json
import shlex
from collections.abc import Mapping, Sequence

# Linux limits one argument to 128 KiB (MAX_ARG_STRLEN).
MAX_ARGUMENT_CHARACTERS = 100_000

_LINE_CONTINUATION = " \\\n  "


def format_shell_command(command: Sequence[str]) -> str:
    """Quote `command`, starting a new line at each long option."""
    return "".join(
        (_LINE_CONTINUATION if word.startswith("--") else " ") + shlex.quote(word)
        for word in command
    ).lstrip()


def format_curl_command(url: str, body: Mapping[str, object]) -> str:
    """Return a curl command that posts `body` to `url`, in a heredoc if it is too long for an
    argument.
    """
    members = ",\n".join(
        f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in body.items()
    )
    text = f"{{\n{members}\n  }}"
    command = ["curl", url, "--header", "Content-Type: application/json", "--data-binary"]
    if len(text) <= MAX_ARGUMENT_CHARACTERS:
        return format_shell_command([*command, text])
    return f"{format_shell_command([*command, '@-'])} <<'JSON'\n{text}\nJSON"
