import json
import re

import pytest

from tests.api.document import DOCUMENT
from tests.request_builders import ROOT


def fill_path(path, operation):
    """Substitute the first example of each path parameter, as Swagger UI does."""
    examples = {
        parameter["name"]: next(iter(parameter["examples"].values()))["value"]
        for parameter in operation.get("parameters", ())
        if "examples" in parameter
    }
    return path.format(**examples)


EXAMPLES = [
    pytest.param(method, fill_path(path, operation), example["value"], id=f"{path}-{name}")
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
    for name, example in (
        operation.get("requestBody", {})
        .get("content", {})
        .get("application/json", {})
        .get("examples", {})
        .items()
    )
]


def test_committed_document_is_current():
    committed = json.loads((ROOT / "openapi" / "openapi.json").read_bytes())
    assert committed == DOCUMENT, "Run: uv run python -m draftwise.api > openapi/openapi.json"


def test_calibration_routes_document_503():
    statuses = {
        (method, path): operation["responses"]
        for path, operations in DOCUMENT["paths"].items()
        for method, operation in operations.items()
        if path.startswith("/calibrations")
    }
    assert [route for route in statuses if "503" not in statuses[route]] == [
        ("get", "/calibrations")
    ]


def test_every_field_has_description():
    schemas = DOCUMENT["components"]["schemas"]
    fields = {
        f"{title}.{name}": field
        for title, schema in schemas.items()
        for name, field in schema.get("properties", {}).items()
    }
    assert [name for name, field in fields.items() if not field.get("description")] == []


def test_every_reference_resolves():
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(DOCUMENT))) <= set(
        DOCUMENT["components"]["schemas"]
    )


@pytest.mark.parametrize(("method", "path", "value"), EXAMPLES)
def test_example_succeeds_without_changing_predictions(isolated_client, method, path, value):
    request_bodies = [{"model": "Qwen/Qwen3-8B", "gpu": gpu} for gpu in ("h100-sxm", "h100-pcie")]
    before = [isolated_client.post("/recommend", json=entry).json() for entry in request_bodies]
    response = isolated_client.request(method, path, json=value)
    assert response.is_success, response.text
    assert "name_differs_from_path" not in response.text
    assert [
        isolated_client.post("/recommend", json=entry).json() for entry in request_bodies
    ] == before


def test_every_request_body_has_example():
    routes_with_body = [
        (method, fill_path(path, operation))
        for path, operations in DOCUMENT["paths"].items()
        for method, operation in operations.items()
        if "requestBody" in operation
    ]
    assert set(routes_with_body) == {entry.values[:2] for entry in EXAMPLES}


@pytest.mark.parametrize("resource", ["models", "gpus", "drafters"])
def test_read_example_finds_entry(client, resource):
    path = f"/{resource}/{{name}}"
    assert client.get(fill_path(path, DOCUMENT["paths"][path]["get"])).is_success


def test_summary_or_diagnosis_is_first_field():
    """A response's fields are serialized in schema order."""
    for title, schema in DOCUMENT["components"]["schemas"].items():
        fields = list(schema.get("properties", ()))
        leading = [name for name in ("summary", "diagnosis", "verdict") if name in fields]
        assert fields[: len(leading)] == leading, title


def test_swagger_ui_assets_are_self_hosted(client):
    urls = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(urls) == 3
    assert all(url.startswith("/") and client.get(url).is_success for url in urls)
