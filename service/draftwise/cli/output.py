"""Print an answer in the requested format, and apply the gates to it."""

import shlex
import sys
from typing import TYPE_CHECKING, NamedTuple

from draftwise.cli.errors import fail_gate
from draftwise.cli.flags import OutputFlags
from draftwise.cli.gates import Thresholds, find_command_failure, find_speedup_failure
from draftwise.cli.terminal import (
    print_error,
    print_lines,
    print_verbatim,
    wrap_paragraphs,
)
from draftwise.cli.text.warnings import format_warning_message, format_warnings
from draftwise.cli.user_command import format_edited_command, write_edited_files
from draftwise.core.errors import InvalidInputError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from draftwise.schema.answer import RecommendAnswer
    from draftwise.schema.launch import Launch
    from draftwise.schema.simulation import SimulateAnswer
    from draftwise.schema.sweep import SweepAnswer
    from draftwise.schema.training import TrainingAnswer


class CommandResult(NamedTuple):
    """An answer with its terminal text. `speedup` and `launch` are of the recommendation."""

    answer: "RecommendAnswer | SweepAnswer | SimulateAnswer"
    lines: list[str]
    speedup: float
    launch: "Launch | None"
    failure: str = ""
    """Why the recommendation fails regardless of its speedup. Empty if it does not."""
    low_speedup: float | None = None
    """The low end of the 80% interval of `speedup`."""


def validate_output_flags(output: OutputFlags) -> None:
    """Raise if `output` combines --json, --launch or --launch-prefill."""
    if output.launch_prefill and (output.as_json or output.launch):
        raise InvalidInputError("Give --launch-prefill without --json or --launch.")
    if output.as_json and output.launch:
        raise InvalidInputError(
            "Give --json or --launch, not both. The JSON holds the launch command."
        )


def print_result(
    result: CommandResult,
    output: OutputFlags,
    thresholds: Thresholds | None = None,
    assessed: "RecommendAnswer | SimulateAnswer | None" = None,
) -> None:
    """Print `result` in the format of `output`, and exit with 1 if a gate fails.

    The gates apply to the unedited command of `assessed`, if it has one and no launch flag is set.
    Otherwise they apply to the recommendation. `thresholds` defaults to `output.min_speedup`.
    """
    if output.as_json:
        print_json(result.answer)
    elif not output.is_launch_only:
        print_lines(result.lines)
    apply_gates(result, output, thresholds or Thresholds(output.min_speedup), assessed)
    if output.launch:
        _print_launch(result, output)
    elif output.launch_prefill:
        _print_prefill_launch(result, output)


def apply_gates(
    result: CommandResult,
    output: OutputFlags,
    thresholds: Thresholds,
    assessed: "RecommendAnswer | SimulateAnswer | None",
) -> None:
    """Exit with 1 if a gate fails. Write the edited files only if the recommendation passes."""
    if start_error := result.answer.start_error:
        if output.is_launch_only and result.launch is None:
            return  # There is no command to print, which exits with 2.
        fail_gate(start_error)
    failure = result.failure or find_speedup_failure(result.speedup, result.low_speedup, thresholds)
    if result.launch and not failure and (output.launch or output.files_to):
        write_edited_files(result.launch, output.files_to)
    if assessed and assessed.assessment and not output.is_launch_only:
        failure = find_command_failure(assessed, thresholds) or result.failure
    if failure:
        fail_gate(failure)


def print_json(answer: "BaseModel") -> None:
    print_verbatim(answer.model_dump_json(indent=2, ensure_ascii=True))


def format_answer_warnings(
    answer: "RecommendAnswer | SweepAnswer | SimulateAnswer | TrainingAnswer",
    *,
    show_info: bool = False,
) -> list[str]:
    return wrap_paragraphs(format_warnings(answer.warnings, show_info=show_info))


def format_launch(launch: "Launch | None") -> list[str]:
    """Format the launch command, or the user's edited command, after any prefill command."""
    if launch is None:
        return []
    is_edited = launch.edited is not None
    lines = (
        format_edited_command(launch)
        if is_edited
        else _build_shell_script(launch, launch.command).split("\n")
    )
    if launch.prefill_command is None:
        return lines
    prefill = _build_shell_script(launch, launch.prefill_command).split("\n")
    return ["On each prefill worker:", *prefill, "", "On each decode worker:", *lines]


def _print_launch(result: CommandResult, output: OutputFlags) -> None:
    warnings = result.answer.warnings
    is_edit_refused = any(warning.code == "command_not_edited" for warning in warnings)
    if result.launch is None or is_edit_refused:
        errors = (warning for warning in warnings if warning.severity == "error")
        raise InvalidInputError(f"--launch: {' '.join(map(format_warning_message, errors))}")
    _print_warnings(result, output)
    if result.launch.edited is None:
        print_verbatim(_build_shell_script(result.launch, result.launch.command))
    else:
        sys.stdout.buffer.write(result.launch.edited.encode())


def _print_prefill_launch(result: CommandResult, output: OutputFlags) -> None:
    if result.launch is None or result.launch.prefill_command is None:
        reason = " ".join(
            warning.message
            for warning in result.answer.warnings
            if warning.code.endswith("not_expressible")
        )
        raise InvalidInputError(f"--launch-prefill: {reason or 'Add --role decode.'}")
    _print_warnings(result, output)
    print_verbatim(_build_shell_script(result.launch, result.launch.prefill_command))


def _print_warnings(result: CommandResult, output: OutputFlags) -> None:
    for line in format_warnings(result.answer.warnings, show_info=output.show_info):
        print_error(line)


def _build_shell_script(launch: "Launch", argv: list[str]) -> str:
    """Return a shell script that writes the files that `argv` reads, and then runs `argv`."""
    files = {name: text for name, text in launch.files.items() if name in argv}
    writes = [
        f"printf %s {shlex.quote(text)} > {shlex.quote(name)}" for name, text in files.items()
    ]
    return " &&\n".join([*writes, shlex.join(argv)])
