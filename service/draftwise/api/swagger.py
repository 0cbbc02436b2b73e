"""Serve the OpenAPI document, and Swagger UI with self-hosted assets."""

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

_ASSETS_PATH = "/docs/assets"


def add_swagger_routes(app: FastAPI) -> None:
    """Add `/openapi.json`, `/docs` and the static assets to `app`."""

    @app.api_route("/openapi.json", methods=["GET", "HEAD"], include_in_schema=False)
    def get_openapi_document() -> JSONResponse:
        return JSONResponse(app.openapi())

    @app.get("/docs", include_in_schema=False)
    async def get_swagger_page() -> HTMLResponse:
        page = get_swagger_ui_html(
            openapi_url="/openapi.json",
            title=app.title,
            swagger_js_url=f"{_ASSETS_PATH}/swagger-ui-bundle.js",
            swagger_css_url=f"{_ASSETS_PATH}/swagger-ui.css",
            swagger_favicon_url=f"{_ASSETS_PATH}/favicon-32x32.png",
            swagger_ui_parameters={
                "tryItOutEnabled": True,
                "validatorUrl": None,
                "defaultModelsExpandDepth": 0,
            },
        )
        # Prevent clickjacking: a framed Swagger UI could send a write from this origin.
        page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
        return page

    app.mount(_ASSETS_PATH, StaticFiles(packages=[("fastapi_swagger", "resources")]))
