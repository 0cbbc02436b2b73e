"""Routes for the catalog's GPUs."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Response

from draftwise.advisor.entries import build_gpu_entry, list_entry_warnings
from draftwise.api.catalog_examples import GPU_EXAMPLES, build_name_example
from draftwise.api.dependencies import (
    MAX_PAGE_ITEMS,
    CurrentCatalog,
    CurrentStore,
    Limit,
    Offset,
    Search,
)
from draftwise.api.problems import describe_error_responses
from draftwise.catalog.catalog import Catalog
from draftwise.catalog.search import search_entries
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.values import Name
from draftwise.schema.entries import ListedGpu, OwnGpu
from draftwise.schema.listings import Page
from draftwise.store.entries import delete_entry, put_entry

router = APIRouter(prefix="/gpus", tags=["Catalog"])

_NAME_DESCRIPTION = "Its name, in any usual spelling."
AnyName = Annotated[
    Name, Path(description=_NAME_DESCRIPTION, openapi_examples=build_name_example("h100-sxm"))
]
CustomName = Annotated[
    Name, Path(description=_NAME_DESCRIPTION, openapi_examples=build_name_example("my-gpu"))
]


@router.get("", summary="List GPUs", responses=describe_error_responses(422))
async def list_gpus(
    catalog: CurrentCatalog,
    offset: Offset = 0,
    limit: Limit = MAX_PAGE_ITEMS,
    search: Search = None,
) -> Page[ListedGpu]:
    matches = search_entries(catalog.gpus, search)
    items = [_build_listing(entry, catalog) for entry in matches[offset : offset + limit]]
    return Page(items=items, total=len(matches))


@router.get("/{name:path}", summary="Read one GPU", responses=describe_error_responses(404, 422))
async def read_gpu(name: AnyName, catalog: CurrentCatalog) -> ListedGpu:
    return _build_listing(catalog.get_gpu(name), catalog)


@router.put(
    "/{name:path}",
    summary="Add or replace a GPU of your own",
    response_description="Replaced",
    responses={
        201: {"description": "Added", "model": ListedGpu},
        **describe_error_responses(409, 422),
    },
)
def put_gpu(
    name: CustomName,
    body: Annotated[OwnGpu, Body(openapi_examples=GPU_EXAMPLES)],
    store: CurrentStore,
    response: Response,
) -> ListedGpu:
    """Store the GPU. Its calibrations apply only while its datasheet matches the one of their
    fit.
    """
    entry, is_new = put_entry(store, build_gpu_entry(name, body))
    response.status_code = 201 if is_new else 200
    warnings = tuple(list_entry_warnings(entry, body.name, store.catalog))
    return ListedGpu(**dict(entry), builtin=False, warnings=warnings)


@router.delete(
    "/{name:path}",
    summary="Delete a GPU of your own",
    status_code=204,
    responses=describe_error_responses(404, 409, 422),
)
def delete_gpu(name: CustomName, store: CurrentStore) -> None:
    """Delete the GPU. Its calibrations remain, and apply again if the same datasheet is stored."""
    delete_entry(store, GpuEntry, name)


def _build_listing(entry: GpuEntry, catalog: Catalog) -> ListedGpu:
    return ListedGpu(**dict(entry), builtin=catalog.is_builtin(entry))
