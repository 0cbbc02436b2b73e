"""Convert each error into one line on stderr and an exit code."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from draftwise.cli.terminal import print_error
from draftwise.core.errors import DraftwiseError

EXIT_GATE_FAILED = 1
EXIT_INVALID_INPUT = 2
EXIT_UNAVAILABLE = 3
_EXIT_BROKEN_PIPE = 141


class UnavailableError(DraftwiseError):
    """A service or database failed, although the input may be valid."""


class ErrorHandlingGroup(TyperGroup):
    """A command group that reports errors as one line, without a traceback."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args:
            return super().parse_args(ctx, args)
        with _handle_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _handle_errors():
            return super().invoke(ctx)


def fail_gate(message: str) -> NoReturn:
    """Print `message` to stderr, and exit with code 1."""
    print_error(message)
    raise typer.Exit(EXIT_GATE_FAILED)


@contextmanager
def _handle_errors() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, typer.Abort):
        raise
    except BrokenPipeError:
        # Redirect stdout, or Python reports the broken pipe again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_EXIT_BROKEN_PIPE) from None
    except Exception as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            raise
        message, code = describe_error(error)
        print_error(message)
        raise typer.Exit(code) from error


def describe_error(error: Exception) -> tuple[str, int]:
    """Return the message and the exit code for `error`."""
    if isinstance(error, DraftwiseError):
        return str(error), EXIT_UNAVAILABLE if isinstance(
            error, UnavailableError
        ) else EXIT_INVALID_INPUT
    if isinstance(error, typer.TyperException):
        message = error.format_message()
        return (
            f"{message}{'' if message.endswith(('.', '?')) else '.'} See --help.",
            EXIT_INVALID_INPUT,
        )
    # An uncaught exception would exit with 1, which means that a gate failed.
    return f"Draftwise failed unexpectedly: {type(error).__name__}: {error}", EXIT_UNAVAILABLE


def get_first_line(error: Exception) -> str:
    """Return the first line of a library's `error`, without its final period."""
    return str(error).strip().partition("\n")[0].rstrip(".").removesuffix(": None")
