"""Routes that fit, import, list, activate and export calibrations."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, get_args

from fastapi import APIRouter, Body, Path, Query, Request, Response

from draftwise.api.catalog_examples import CALIBRATION_EXAMPLES, IMPORT_EXAMPLES
from draftwise.api.dependencies import (
    MAX_PAGE_ITEMS,
    CurrentCatalog,
    CurrentStore,
    Limit,
    Offset,
    RawBody,
)
from draftwise.api.problems import describe_error_responses
from draftwise.api.workers.pool import offload_request
from draftwise.calibration.calibrate import fit_calibration, resolve_calibration_gpu, verify_export
from draftwise.catalog.catalog import Catalog
from draftwise.core.hardware.gpu import get_gpu_key
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.values import Engine
from draftwise.schema.calibrations import (
    Calibration,
    CalibrationAnswer,
    CalibrationDetail,
    CalibrationExport,
    CalibrationRequest,
    FitResult,
)
from draftwise.schema.listings import CalibrationSummary, Page
from draftwise.store.activation import activate_calibration_by_id, deactivate_calibration_by_id
from draftwise.store.calibrations import add_calibration, read_report, serialize_export
from draftwise.store.store import Store

router = APIRouter(prefix="/calibrations", tags=["Calibrations"])

Id = Annotated[str, Path(max_length=255, description="As an answer's evidence gives it.")]
_STORE_RESPONSES = describe_error_responses(409, 422, 503) | {
    200: {"model": CalibrationAnswer, "description": "It was stored before"}
}


@router.post(
    "", summary="Fit a calibration to samples", status_code=201, responses=_STORE_RESPONSES
)
def create_calibration(
    request: Annotated[
        CalibrationRequest,
        Body(openapi_examples=CALIBRATION_EXAMPLES),
    ],
    body: RawBody,
    http: Request,
    store: CurrentStore,
    response: Response,
) -> CalibrationAnswer:
    """Fit and store the samples. The fit becomes active unless it is worse than the active one.

    Kernel types without samples are copied from the active calibration. Duplicate samples are
    stored once.
    """
    store.refresh()  # Another replica may just have added the GPU.
    resolve_calibration_gpu(request, store.catalog)
    offload_request(http.scope, body)
    return _fit_and_store(partial(fit_calibration, request), store, response)


@router.post(
    "/import",
    summary="Import an export, and activate it",
    status_code=201,
    responses=_STORE_RESPONSES,
)
def import_calibration(
    export: Annotated[CalibrationExport, Body(openapi_examples=IMPORT_EXAMPLES)],
    body: RawBody,
    http: Request,
    store: CurrentStore,
    response: Response,
) -> CalibrationAnswer:
    """Store an export, and activate it unless it is worse than the active one or `activate` is
    false.

    It keeps its id and coefficients. Its GPU is added to the catalog if missing.
    """
    offload_request(http.scope, body)
    return _fit_and_store(partial(verify_export, export), store, response)


@router.get("", summary="List calibrations", responses=describe_error_responses(422))
async def list_calibrations(
    catalog: CurrentCatalog,
    gpu: Annotated[
        str | None, Query(max_length=200, description="Only those measured on this GPU.")
    ] = None,
    engine: Annotated[Engine | None, Query(description="Only those of this engine.")] = None,
    offset: Offset = 0,
    limit: Limit = MAX_PAGE_ITEMS,
    in_use: Annotated[
        bool,
        Query(
            description="Only the active ones. With `gpu`, what answers for that GPU under each"
            " engine, even if it was measured on another."
        ),
    ] = False,
) -> Page[CalibrationSummary]:
    matches = [
        calibration for calibration in catalog.calibrations if engine in (None, calibration.engine)
    ]
    if in_use:
        ids = _get_active_ids(gpu, catalog)
        matches = [calibration for calibration in matches if calibration.id in ids]
    elif gpu is not None:
        key = get_gpu_key(entry.name if (entry := catalog.find_gpu(gpu)) else gpu)
        matches = [
            calibration
            for calibration in matches
            if calibration.gpu and get_gpu_key(calibration.gpu.name) == key
        ]
    items = [
        _build_summary(calibration, in_use or catalog.is_active(calibration))
        for calibration in matches[offset : offset + limit]
    ]
    return Page(items=items, total=len(matches))


@router.get(
    "/{id}", summary="Read one calibration", responses=describe_error_responses(404, 422, 503)
)
def read_calibration(id: Id, store: CurrentStore) -> CalibrationDetail:
    """Return the coefficients, the errors on held-out shapes, and the excluded samples."""
    calibration = store.catalog.get_calibration(id)
    return CalibrationDetail(
        **dict(calibration),
        active=store.catalog.is_active(calibration),
        builtin=calibration.is_builtin,
        report=read_report(store, calibration),
    )


@router.post(
    "/{id}/activate",
    summary="Make a calibration the active one",
    responses=describe_error_responses(404, 409, 422),
)
def activate_calibration(
    id: Id,
    store: CurrentStore,
    gpu: Annotated[
        str | None,
        Query(
            max_length=200,
            description="The GPU that is to use it. Default: the one that it was measured on.",
        ),
    ] = None,
) -> CalibrationSummary:
    """Activate a calibration. To roll back, activate an earlier one, such as the `parent`, with
    `gpu`.
    """
    warnings = tuple(activate_calibration_by_id(store, id, gpu))
    return _build_summary(store.catalog.get_calibration(id), True).model_copy(
        update={"warnings": warnings}
    )


@router.post(
    "/{id}/deactivate",
    summary="Stop using a calibration",
    responses=describe_error_responses(404, 409, 422),
)
def deactivate_calibration(id: Id, store: CurrentStore) -> CalibrationSummary:
    """Return the GPU to the built-in calibration of that GPU or of a similar one.

    The deactivated calibration can still be pinned.
    """
    deactivate_calibration_by_id(store, id)
    return _build_summary(store.catalog.get_calibration(id), False)


@router.get(
    "/{id}/export",
    summary="Export a calibration with its samples",
    response_model=CalibrationExport,
    responses=describe_error_responses(404, 422, 503),
)
def export_calibration(id: Id, store: CurrentStore) -> Response:
    """Return the body that `POST /calibrations/import` accepts."""
    return Response(
        serialize_export(store, store.catalog.get_calibration(id)), media_type="application/json"
    )


def _fit_and_store(
    fit: Callable[[Catalog], FitResult | str], store: Store, response: Response
) -> CalibrationAnswer:
    """Store the result of `fit`, and set the status of `response`: 200 for a duplicate."""
    answer = add_calibration(store, fit)
    response.status_code = 200 if answer.repeat else 201
    return answer


def _get_active_ids(gpu: str | None, catalog: Catalog) -> set[str]:
    """Return the ids of the active calibrations, or of those that `gpu` uses under each engine."""
    active = catalog.active_calibrations
    if gpu is None:
        return {calibration.id for calibration in active if catalog.is_active(calibration)}
    entry = catalog.get_gpu(gpu, "gpu")
    return {select_calibration(entry, engine, active).id for engine in get_args(Engine)}


def _build_summary(calibration: Calibration, active: bool) -> CalibrationSummary:
    return CalibrationSummary(
        id=calibration.id,
        gpu=calibration.gpu.name if calibration.gpu else None,
        engine=calibration.engine,
        source=calibration.source,
        active=active,
        builtin=calibration.is_builtin,
        parent=calibration.parent,
    )
