"""Building a storable calibration from posted samples or from an export file."""

import hashlib
import re
import zlib
from collections.abc import Sequence

import numpy as np

from draftwise.calibration.activation import (
    build_environment_warnings,
    build_fit_warnings,
    decide_activation,
)
from draftwise.calibration.prior_fits import predict_latency_s
from draftwise.calibration.pytorch_samples import select_samples
from draftwise.calibration.refit import compare_held_out_errors, refit_calibration
from draftwise.calibration.sample_checks import CheckedSamples, check_samples, format_table_label
from draftwise.calibration.sample_table import SampleTable, build_sample_tables
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError, build_unknown_name_error
from draftwise.core.hardware.gpu import IDENTITY_FIELDS, Gpu, get_gpu_specs
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.message_templates import Part, build_phrase
from draftwise.core.values import Engine
from draftwise.schema.calibrations import (
    Calibration,
    CalibrationExport,
    CalibrationRequest,
    Environment,
    FitReport,
    FitResult,
)
from draftwise.schema.samples import Sample

MAX_CALIBRATION_BYTES = 2**17
# The relative error that an imported fit may have on its samples, beyond twice its reported p90.
IMPORT_ERROR_MARGIN = 0.1
_PYTORCH_ONLY_VERDICT = (
    "These samples time PyTorch's kernels, and this GPU has timings of an engine's own for all of"
    " them. So it is stored but not activated."
)
_NOT_REQUESTED_VERDICT = "It is stored but not activated, as the request asked."
_AS_NEW_CALIBRATION = Part("as a new calibration", "fit_samples")


def fit_calibration(request: CalibrationRequest, catalog: Catalog) -> FitResult | str:
    """Fit the samples of `request`, or return the id of a stored calibration that has them."""
    gpu = resolve_calibration_gpu(request, catalog)
    content, digest = _serialize_samples(request.samples, gpu, request.engine)
    if stored_id := _find_id_by_digest(digest, catalog):
        return stored_id
    selection = select_samples(build_sample_tables(request.samples), request, gpu, catalog)
    if sum(map(len, selection.tables)) < len(request.samples):
        content, digest = _serialize_samples(
            _select_table_samples(request.samples, selection.tables), gpu, request.engine
        )
        if stored_id := _find_id_by_digest(digest, catalog):
            return stored_id
    previous = catalog.build_active_timer(gpu, request.engine)
    checked = check_samples(selection.tables, gpu, selection.warnings)
    calibration = refit_calibration(previous, checked, request.source, digest)
    fitted = _build_fit_result(calibration, previous, checked, content, request, catalog)
    if selection.overrides_engine_fits:
        return fitted._replace(activate=False, verdict=_PYTORCH_ONLY_VERDICT)
    return fitted


def resolve_calibration_gpu(request: CalibrationRequest, catalog: Catalog) -> Gpu:
    """Resolve the GPU of `request`.

    It reads no samples, so the route can call it before the fit.
    """
    _reject_cpu_samples(request.environment)
    if entry := catalog.find_gpu(request.gpu):
        return entry
    remedy = Part("Add its datasheet to the catalog first.", "add_gpu")
    raise build_unknown_name_error(
        "GPU", request.gpu, (gpu.name for gpu in catalog.gpus), "gpu", remedy
    )


def verify_export(export: CalibrationExport, catalog: Catalog) -> FitResult:
    """Verify an exported calibration against its checksum and samples, and return it unchanged."""
    calibration = export.calibration
    _reject_cpu_samples(export.environment)
    _check_integrity(calibration, export.checksum)
    if calibration.gpu is None or calibration.samples_digest is None:
        return _import_without_samples(export)
    content, digest = _serialize_samples(export.samples, calibration.gpu, calibration.engine)
    if digest != calibration.samples_digest:
        raise InvalidInputError(
            f"These are not the samples that {calibration.id} was fitted to.",
            "samples",
            remedy=build_phrase("Export it again, or fit these {anew}.", anew=_AS_NEW_CALIBRATION),
        )
    gpu = catalog.resolve_datasheet(calibration.gpu)
    checked = check_samples(build_sample_tables(export.samples), gpu)
    _check_predictions(KernelTimer(gpu, calibration), checked)
    previous = catalog.build_active_timer(gpu, calibration.engine)
    return _build_fit_result(calibration, previous, checked, content, export, catalog)


def _build_fit_result(
    calibration: Calibration,
    previous: KernelTimer,
    checked: CheckedSamples,
    content: bytes,
    request: CalibrationRequest | CalibrationExport,
    catalog: Catalog,
) -> FitResult:
    """Compare `calibration` with the `previous` timer, and decide whether to activate it."""
    kernels = compare_held_out_errors(calibration, previous, checked.tables)
    report = FitReport(
        samples=len(request.samples),
        environment=request.environment,
        compared_with=previous.calibration.id,
        kernels=kernels,
        warnings=[
            *build_environment_warnings(request.environment, previous.gpu, catalog),
            *checked.warnings,
            *build_fit_warnings(kernels),
        ],
    )
    decision = (
        decide_activation(kernels, previous.calibration.id)
        if request.activate
        else (False, _NOT_REQUESTED_VERDICT)
    )
    return FitResult(calibration, zlib.compress(content), report, *decision)


def _import_without_samples(export: CalibrationExport) -> FitResult:
    if export.samples or export.calibration.samples_digest:
        raise InvalidInputError(
            "The samples do not belong to this calibration. Export it again.", "samples"
        )
    report = FitReport(samples=0, environment=None, compared_with="", kernels=[], warnings=[])
    reason = "It has no samples to compare it on, so it is stored but not activated."
    return FitResult(export.calibration, zlib.compress(b"[]"), report, False, reason)


def _find_id_by_digest(digest: str, catalog: Catalog) -> str | None:
    matches = [
        calibration for calibration in catalog.calibrations if calibration.samples_digest == digest
    ]
    return max(matches, key=catalog.is_active).id if matches else None


def _select_table_samples(samples: Sequence[Sample], tables: Sequence[SampleTable]) -> list[Sample]:
    """Return the `samples` that are in `tables`.

    Only these are stored, so an import can verify them.
    """
    return [
        samples[index]
        for table in tables
        if table.request_indices is not None
        for index in table.request_indices
    ]


def _serialize_samples(samples: Sequence[Sample], gpu: Gpu, engine: Engine) -> tuple[bytes, str]:
    """Return `samples` as sorted JSON, and the digest that identifies duplicates."""
    rows = sorted(sample.model_dump_json(exclude_none=True) for sample in samples)
    content = f"[{','.join(rows)}]".encode()
    prefix = f"{get_gpu_specs(gpu).model_dump_json(exclude=set(IDENTITY_FIELDS))}{engine}".encode()
    return content, hashlib.sha256(prefix + content).hexdigest()


def _reject_cpu_samples(environment: Environment | None) -> None:
    if environment and environment.device_type == "cpu":
        raise InvalidInputError(
            "These samples were timed on a CPU, and cannot calibrate a GPU. Measure on the GPU's"
            " own host.",
            "environment.device_type",
        )


def _check_integrity(calibration: Calibration, checksum: str | None) -> None:
    """Raise if `calibration` is too large, or does not match its id or `checksum`."""
    try:
        size = len(calibration.model_dump_json())
    except ValueError as error:
        raise InvalidInputError(
            "Its text is not valid Unicode. Export it again.", "calibration"
        ) from error
    if size > MAX_CALIBRATION_BYTES:
        raise InvalidInputError(
            f"It is over {MAX_CALIBRATION_BYTES // 1024} KiB. Export it again.", "calibration"
        )
    has_valid_id = re.fullmatch(calibration.id_prefix + "[0-9a-f]{8}", calibration.id)
    if not has_valid_id or calibration.compute_checksum(exclude_unset=True) != checksum:
        raise InvalidInputError(
            "The calibration does not match its id or checksum, so it was modified after export.",
            "calibration.id",
            remedy=build_phrase(
                "Export it again, or fit its samples {anew}.", anew=_AS_NEW_CALIBRATION
            ),
        )


def _check_predictions(timer: KernelTimer, checked: CheckedSamples) -> None:
    """Raise if the calibration's error on its samples exceeds `2 * p90 + IMPORT_ERROR_MARGIN`."""
    reported_errors = {
        (kernel, variant): fit.errors
        for kernel, variant, fit in timer.calibration.iter_fits()
        if not fit.borrowed
    }
    for table in checked.tables:
        errors = reported_errors.get((table.kernel, table.variant))
        error = np.median(np.abs(predict_latency_s(timer, table) / table.latency_s - 1))
        if not errors or errors.samples < 1 or error > 2 * errors.p90 + IMPORT_ERROR_MARGIN:
            raise InvalidInputError(
                f"The calibration has an error of {error:.0%} on its {format_table_label(table)} "
                "samples, which exceeds the error that it reports.",
                "calibration",
                remedy=build_phrase("Fit them again {anew}.", anew=_AS_NEW_CALIBRATION),
            )
