"""Format a stored calibration."""

from draftwise.cli.inputs.sample_files import Upload
from draftwise.cli.terminal import format_table, join_sections
from draftwise.cli.text.warnings import format_warnings
from draftwise.schema.calibrations import CalibrationAnswer, KernelErrors

_HEADERS = ("Kernel", ">Samples", ">Error", ">Before")


def format_calibration(answer: CalibrationAnswer, upload: Upload, *, show_info: bool) -> list[str]:
    warnings = format_warnings(
        answer.warnings, show_info=show_info, format_field=upload.format_field_path
    )
    return join_sections(
        [
            f"Calibration {answer.id} ({'active' if answer.active else 'not active'}):"
            f" {answer.verdict}"
        ],
        format_table(_HEADERS, map(_format_row, answer.kernels)) if answer.kernels else [],
        [*(f"Warning: {note}" for note in upload.notes), *warnings],
    )


def _format_row(fit: KernelErrors) -> tuple[str, ...]:
    errors = (f"{fit.errors.median:.1%}", f"{fit.errors_before.median:.1%}")
    return (f"{fit.kernel} {fit.variant}", f"{fit.samples:,}", *errors)
