"""`draftwise calibrate import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftwise.cli.errors import UnavailableError
from draftwise.cli.flags import AsJson, ShowInfo, Url
from draftwise.cli.output import print_json
from draftwise.cli.terminal import print_error, print_lines
from draftwise.core.errors import DraftwiseError, InvalidInputError, UnknownNameError
from draftwise.core.message_templates import render_phrase

if TYPE_CHECKING:
    from draftwise.cli.inputs.sample_files import Upload
    from draftwise.cli.local import LocalService
    from draftwise.cli.remote import RemoteService
    from draftwise.schema.calibrations import CalibrationAnswer


def import_samples(
    path: Annotated[
        Path,
        typer.Argument(
            help=(
                "A file from `calibrate measure`, an export, a CSV, or a directory of"
                " aiconfigurator tables."
            )
        ),
    ],
    gpu: Annotated[
        str | None, typer.Option(help="The GPU's catalog name. Default: the file's.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="vllm, sglang or trtllm. Default: the file's, or vllm.")
    ] = None,
    system: Annotated[
        str | None,
        typer.Option(help="The system to import, if the directory has tables of several GPUs."),
    ] = None,
    replace_engine_fits: Annotated[
        bool,
        typer.Option(
            "--replace-engine-fits",
            help="Fit the collector's PyTorch kernels even where an engine's own were timed.",
        ),
    ] = False,
    no_activate: Annotated[
        bool, typer.Option("--no-activate", help="Store the calibration without activating it.")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
    show_info: ShowInfo = False,
) -> None:
    """Fit a calibration to kernel timings and store it.

    It becomes the active calibration, unless it is less accurate than the current one.
    """
    from draftwise.cli.dispatch import create_service
    from draftwise.cli.inputs.sample_files import ImportOptions, read_upload
    from draftwise.cli.text.calibration import format_calibration

    service = create_service(url)
    try:
        upload = read_upload(path, ImportOptions(gpu, engine, system), service.get_gpu)
    except UnknownNameError as error:
        raise InvalidInputError(
            f"--gpu: {render_phrase(error.cause)} Give a name of the catalog."
        ) from error
    if replace_engine_fits and not upload.is_export:
        upload.body["replace_engine_fits"] = True
    if no_activate:
        upload.body["activate"] = False
    answer = _store_calibration(upload, service)
    if as_json:
        print_json(answer)
        for note in upload.notes:
            print_error(f"Warning: {note}")
    else:
        print_lines(format_calibration(answer, upload, show_info=show_info))


def _store_calibration(
    upload: "Upload", service: "LocalService | RemoteService"
) -> "CalibrationAnswer":
    from draftwise.cli.error_formatting import build_input_error
    from draftwise.schema.calibrations import CalibrationExport, CalibrationRequest

    try:
        if upload.is_export:
            return service.import_calibration(upload.validate_as(CalibrationExport))
        return service.add_calibration(upload.validate_as(CalibrationRequest))
    except UnavailableError:
        raise
    except DraftwiseError as error:
        raise build_input_error([error], upload.format_field_path) from error
