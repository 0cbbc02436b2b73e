"""Routes for the catalog's drafters."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Response

from draftwise.advisor.entries import build_drafter_entry, list_entry_warnings
from draftwise.api.catalog_examples import DRAFTER_EXAMPLES, build_name_example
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
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.core.values import Name
from draftwise.schema.entries import ListedDrafter, OwnDrafter
from draftwise.schema.listings import Page
from draftwise.store.entries import delete_entry, put_entry

router = APIRouter(prefix="/drafters", tags=["Catalog"])

_NAME_DESCRIPTION = "The checkpoint's Hugging Face id, in any letter case."
AnyName = Annotated[
    Name,
    Path(
        description=_NAME_DESCRIPTION,
        openapi_examples=build_name_example("RedHatAI/Qwen3-8B-speculator.eagle3"),
    ),
]
CustomName = Annotated[
    Name,
    Path(description=_NAME_DESCRIPTION, openapi_examples=build_name_example("acme/chat-8b-eagle3")),
]


@router.get("", summary="List drafters", responses=describe_error_responses(422))
async def list_drafters(
    catalog: CurrentCatalog,
    offset: Offset = 0,
    limit: Limit = MAX_PAGE_ITEMS,
    search: Search = None,
) -> Page[ListedDrafter]:
    matches = search_entries(catalog.drafters, search)
    items = [_build_listing(entry, catalog) for entry in matches[offset : offset + limit]]
    return Page(items=items, total=len(matches))


@router.get(
    "/{name:path}", summary="Read one drafter", responses=describe_error_responses(404, 422)
)
async def read_drafter(name: AnyName, catalog: CurrentCatalog) -> ListedDrafter:
    return _build_listing(catalog.get_drafter(name), catalog)


@router.put(
    "/{name:path}",
    summary="Add or replace a drafter of your own",
    response_description="Replaced",
    responses={
        201: {"description": "Added", "model": ListedDrafter},
        **describe_error_responses(409, 422),
    },
)
def put_drafter(
    name: CustomName,
    body: Annotated[OwnDrafter, Body(openapi_examples=DRAFTER_EXAMPLES)],
    store: CurrentStore,
    response: Response,
) -> ListedDrafter:
    """Store the drafter, which becomes a candidate in `/recommend` for each of its targets."""
    entry, is_new = put_entry(store, build_drafter_entry(name, body))
    response.status_code = 201 if is_new else 200
    warnings = tuple(list_entry_warnings(entry, body.name, store.catalog))
    return ListedDrafter(**dict(entry), builtin=False, warnings=warnings)


@router.delete(
    "/{name:path}",
    summary="Delete a drafter of your own",
    status_code=204,
    responses=describe_error_responses(404, 409, 422),
)
def delete_drafter(name: CustomName, store: CurrentStore) -> None:
    delete_entry(store, DrafterEntry, name)


def _build_listing(entry: DrafterEntry, catalog: Catalog) -> ListedDrafter:
    return ListedDrafter(**dict(entry), builtin=catalog.is_builtin(entry))
