"""Build the FastAPI application from its routes, middleware and exception handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from threading import Lock
from typing import Any

from fastapi import Depends, FastAPI
from starlette.types import ASGIApp

from draftwise.advisor.evidence import SERVICE_VERSION
from draftwise.api.access_log import AccessLogMiddleware
from draftwise.api.dependencies import enable_hub_lookups
from draftwise.api.document import complete_document
from draftwise.api.guards.access import AccessControlMiddleware
from draftwise.api.guards.body_limit import BodyLimitMiddleware
from draftwise.api.guards.large_body import prevalidate_large_body
from draftwise.api.metrics import Metrics
from draftwise.api.problems import register_problem_handlers
from draftwise.api.routes import ROUTERS
from draftwise.api.swagger import add_swagger_routes
from draftwise.api.workers.pool import OffloadedRequest, WorkerPool, handle_offloaded_request
from draftwise.catalog.hub import HubClient
from draftwise.settings import Settings
from draftwise.store.store import Store

DESCRIPTION = (
    "Which speculative-decoding drafter to use, at which draft length, and how much faster it will"
    " be. D (`draft_length`) is the drafted tokens of a step. AL (`acceptance_length`) is the"
    " tokens that a step emits, the target's own included. Start with the examples of `POST"
    " /recommend`."
)


class Application(FastAPI):
    _openapi_lock = Lock()

    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document.

        The first call takes 0.5 s, so call it off the event loop.
        """
        with self._openapi_lock:
            document = super().openapi()
            if "Problem" not in document["components"]["schemas"]:
                complete_document(document)
        return document

    def build_middleware_stack(self) -> ASGIApp:
        """Put the access log outermost, so that it also records 500 responses."""
        return AccessLogMiddleware(super().build_middleware_stack(), self.state.metrics)


def create_app(settings: Settings | None = None, *, use_worker_pool: bool = False) -> FastAPI:
    """Build the application. Without `use_worker_pool`, heavy requests run in its threads."""
    app = Application(
        title="Draftwise",
        version=SERVICE_VERSION,
        description=DESCRIPTION,
        license_info={"name": "Apache-2.0", "identifier": "Apache-2.0"},
        lifespan=_manage_lifespan,
        dependencies=[Depends(prevalidate_large_body)],
        openapi_url=None,
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings = settings = settings or Settings()
    if settings.hub_url:
        app.state.hub = HubClient(str(settings.hub_url), settings.hub_token)
        app.router.dependencies.append(Depends(enable_hub_lookups))
    app.state.metrics = Metrics(settings.shared_directory)
    app.state.worker_pool = WorkerPool(create_app) if use_worker_pool else None
    for router in ROUTERS:
        app.include_router(router)
    add_swagger_routes(app)
    register_problem_handlers(app)
    app.exception_handler(OffloadedRequest)(handle_offloaded_request)
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(AccessControlMiddleware, settings=settings)
    return app


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Open the store at startup, poll it for changes, and close it at shutdown."""
    settings: Settings = app.state.settings
    app.state.store = store = Store(settings.database_url, settings.shared_directory)
    with closing(store), store.poll_in_background():
        yield
