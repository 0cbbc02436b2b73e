"""Convert the input of `draftwise calibrate import` to a request body."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from draftwise.calibration.aiconfigurator.samples import read_tables
from draftwise.cli.error_formatting import Request, build_input_error, convert_validation_error
from draftwise.cli.inputs.files import decode_text, parse_json
from draftwise.core.errors import DraftwiseError, InvalidInputError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.values import Engine
from draftwise.formats.csv_parsing import describe_ignored_columns
from draftwise.formats.samples_csv import read_samples_csv
from draftwise.schema.fail_fast import validate_fail_fast

MAX_FILE_BYTES = 64 * 2**20


class ImportOptions(NamedTuple):
    gpu: str | None
    engine: Any
    system: str | None

    def get_body_fields(self) -> dict[str, str]:
        return {
            name: value for name, value in (("gpu", self.gpu), ("engine", self.engine)) if value
        }


@dataclass(frozen=True)
class Upload:
    body: dict[str, Any]
    lines: Sequence[int] = ()
    """For a CSV, the line number of each sample."""
    notes: Sequence[str] = ()

    @property
    def is_export(self) -> bool:
        return "calibration" in self.body

    def validate_as(self, request_type: type[Request]) -> Request:
        """Validate `body` as `request_type`, with errors located by `format_field_path`."""
        try:
            return validate_fail_fast(request_type, self.body)
        except ValidationError as error:
            raise build_input_error(
                convert_validation_error(request_type, error), self.format_field_path
            ) from error

    def format_field_path(self, path: str) -> str:
        """Return the user's name for the field `path`: a CSV line, a flag, or `path` itself."""
        match path.split("."):
            case ["samples", index, *column] if index.isdigit() and int(index) < len(self.lines):
                return ", ".join([f"line {self.lines[int(index)]}", *column])
            case ["gpu"]:
                return "--gpu"
        return path


def read_upload(path: Path, options: ImportOptions, find_gpu: Callable[[str], Gpu]) -> Upload:
    if options.engine not in (None, *get_args(Engine)):
        raise InvalidInputError(f"Set --engine to one of {', '.join(get_args(Engine))}.")
    are_tables = path.is_dir() or (path.suffix == ".whl" and zipfile.is_zipfile(path))
    gpu = find_gpu(options.gpu) if are_tables and options.gpu else None
    try:
        return (
            _read_kernel_tables(path, options, gpu)
            if are_tables
            else _read_sample_file(path, options)
        )
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except DraftwiseError as error:
        raise InvalidInputError(f"{path}: {error}") from error


def _read_kernel_tables(path: Path, options: ImportOptions, gpu: Gpu | None) -> Upload:
    if gpu is None:
        raise InvalidInputError("Name the GPU that the tables are to calibrate, with --gpu.")
    source, samples, excluded = read_tables(path, gpu, options.engine or "vllm", options.system)
    notes = [
        f"{group.samples:,} rows of {f'{group.kernel} {group.variant}'.strip()} not sent:"
        f" {group.reason}."
        for group in excluded
    ]
    if not samples:
        raise InvalidInputError(f"No rows can be fitted on {gpu.name}. {' '.join(notes[:3])}")
    return Upload({"source": source, "samples": samples} | options.get_body_fields(), notes=notes)


def _read_sample_file(path: Path, options: ImportOptions) -> Upload:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InvalidInputError(f"It is over {MAX_FILE_BYTES // 2**20} MiB. Give fewer samples.")
    content = path.read_bytes()
    if content.startswith(b"PK\x03\x04"):
        raise InvalidInputError(
            "It is a workbook or an archive. Save the sheet as CSV, or unpack the tables."
        )
    text = decode_text(content)
    if text.lstrip().startswith(("{", "[")):
        upload = _parse_json_upload(text, options)
    else:
        sheet = read_samples_csv(text)
        body = {"samples": sheet.samples} | sheet.settings | options.get_body_fields()
        upload = Upload(body, sheet.lines, describe_ignored_columns(sheet.ignored))
    if not upload.is_export:
        upload.body.setdefault("source", path.name)
        if not upload.body.get("gpu"):
            raise InvalidInputError(
                "It does not name its GPU. Give the catalog's name for it, with --gpu."
            )
    return upload


def _parse_json_upload(text: str, options: ImportOptions) -> Upload:
    value = parse_json(text, "It")
    body = {"samples": value} if isinstance(value, list) else value
    if "calibration" in body and options.get_body_fields():
        raise InvalidInputError(
            "An export keeps its own GPU and engine. Leave out --gpu and --engine."
        )
    return Upload(body | options.get_body_fields())
