"""FastAPI dependencies and query parameters that the routes share."""

import asyncio
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Request

from draftwise.catalog.catalog import Catalog
from draftwise.catalog.hub import current_hub
from draftwise.store.observations import Observations
from draftwise.store.store import Store

MAX_PAGE_ITEMS = 1000
REFRESH_TIMEOUT_S = 3


class StoreSnapshot(NamedTuple):
    """Replaces the `Store` while a pool process serves a read, which then needs no database."""

    catalog: Catalog
    observations: Observations


async def refresh_store(store: Store) -> bool:
    """Reload `store`, and return whether that succeeded within the timeout.

    It uses asyncio's threads, because writes to a hung database can exhaust the routes' threads.
    """
    try:
        return await asyncio.wait_for(asyncio.to_thread(store.refresh), REFRESH_TIMEOUT_S)
    except TimeoutError:
        return False


async def get_store(request: Request) -> Store:
    """Return the application's store, after reloading it if another worker has written."""
    store: Store = request.app.state.store
    if not isinstance(store, StoreSnapshot) and store.has_unseen_write:
        await refresh_store(store)
    return store


async def enable_hub_lookups(request: Request) -> None:
    """Let this request's task, and the threads that it calls, use the application's Hub client."""
    current_hub.set(request.app.state.hub)


async def _get_body(request: Request) -> bytes:
    return await request.body()


async def _get_catalog(request: Request) -> Catalog:
    return (await get_store(request)).catalog


RawBody = Annotated[bytes, Depends(_get_body)]
CurrentStore = Annotated[Store, Depends(get_store)]
CurrentCatalog = Annotated[Catalog, Depends(_get_catalog)]
Offset = Annotated[int, Query(ge=0, description="How many entries to skip.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS, description="The most entries to return.")]
Search = Annotated[
    str | None,
    Query(max_length=200, description="Only the entries whose names contain each of these words."),
]
