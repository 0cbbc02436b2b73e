"""Routes for the catalog's models."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Response

from draftwise.advisor.entries import build_model_entry, list_entry_warnings
from draftwise.api.catalog_examples import MODEL_EXAMPLES, build_name_example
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
from draftwise.core.model.architecture import ModelEntry
from draftwise.core.values import Name
from draftwise.schema.entries import ListedModel, OwnModel
from draftwise.schema.listings import Page
from draftwise.store.entries import delete_entry, put_entry

router = APIRouter(prefix="/models", tags=["Catalog"])

_NAME_DESCRIPTION = "Its Hugging Face id, in any letter case."
AnyName = Annotated[
    Name, Path(description=_NAME_DESCRIPTION, openapi_examples=build_name_example("Qwen/Qwen3-8B"))
]
CustomName = Annotated[
    Name, Path(description=_NAME_DESCRIPTION, openapi_examples=build_name_example("acme/chat-8b"))
]


@router.get("", summary="List models", responses=describe_error_responses(422))
async def list_models(
    catalog: CurrentCatalog,
    offset: Offset = 0,
    limit: Limit = MAX_PAGE_ITEMS,
    search: Search = None,
) -> Page[ListedModel]:
    matches = search_entries(catalog.models, search)
    items = [_build_listing(entry, catalog) for entry in matches[offset : offset + limit]]
    return Page(items=items, total=len(matches))


@router.get("/{name:path}", summary="Read one model", responses=describe_error_responses(404, 422))
async def read_model(name: AnyName, catalog: CurrentCatalog) -> ListedModel:
    return _build_listing(catalog.get_model(name), catalog)


@router.put(
    "/{name:path}",
    summary="Add or replace a model of your own",
    response_description="Replaced",
    responses={
        201: {"description": "Added", "model": ListedModel},
        **describe_error_responses(409, 422),
    },
)
def put_model(
    name: CustomName,
    body: Annotated[OwnModel, Body(openapi_examples=MODEL_EXAMPLES)],
    store: CurrentStore,
    response: Response,
) -> ListedModel:
    """Store the model, whose name is then valid in every `model` field."""
    entry, is_new = put_entry(store, build_model_entry(name, body))
    response.status_code = 201 if is_new else 200
    warnings = tuple(list_entry_warnings(entry, body.name, store.catalog))
    return ListedModel(**dict(entry), builtin=False, warnings=warnings)


@router.delete(
    "/{name:path}",
    summary="Delete a model of your own",
    status_code=204,
    responses=describe_error_responses(404, 409, 422),
)
def delete_model(name: CustomName, store: CurrentStore) -> None:
    delete_entry(store, ModelEntry, name)


def _build_listing(entry: ModelEntry, catalog: Catalog) -> ListedModel:
    return ListedModel(**dict(entry), builtin=catalog.is_builtin(entry))
