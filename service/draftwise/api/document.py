"""Add the error schema and the security scheme to the OpenAPI document, whatever the settings."""

from typing import Any

from draftwise.api.guards.access import is_public, is_write
from draftwise.api.problems import describe_error_responses
from draftwise.schema.problem import Problem

_API_KEY_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "One of the service's DRAFTWISE_API_KEYS. A service without keys needs none.",
}


def complete_document(document: dict[str, Any]) -> None:
    """Add the `Problem` schema, the API key scheme and the middleware's errors to `document`."""
    # FastAPI would only add the schema of errors under `application/json`.
    problem_schema = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    document["components"]["schemas"].update(problem_schema.pop("$defs"), Problem=problem_schema)
    document["components"]["securitySchemes"] = {"key": _API_KEY_SCHEME}
    for path, operations in document["paths"].items():
        if not is_public(path):
            for method, operation in operations.items():
                _add_middleware_responses(operation, method.upper(), path)


def _add_middleware_responses(operation: dict[str, Any], method: str, path: str) -> None:
    """Add the API key and the error responses of the middleware to `operation`."""
    operation["security"] = [{"key": []}, {}]
    statuses = [401, 403]
    statuses += [503] if is_write(method, path) else []
    statuses += [400, 413] if "requestBody" in operation else []
    statuses += [404] if "{" in path else []
    error_responses = {
        str(status): response for status, response in describe_error_responses(*statuses).items()
    }
    operation["responses"] = dict(sorted((error_responses | operation["responses"]).items()))
