"""Uploads a run's samples to the service."""

import json
import os
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from draftwise.collect.errors import CollectError, CollectorUnavailableError, get_first_line
from draftwise.collect.results import RunResults

TIMEOUT_S = 180
_INVALID_INPUT_STATUSES = (400, 409, 413, 422)


class _NoRedirectHandler(HTTPRedirectHandler):
    """Disables redirects. urllib would resend as a GET, without the body but with the API key."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


def build_upload_request(url: str) -> Request:
    """Build the POST request without a body, validating `url` and the API key before the run."""
    if not _is_http_url(url):
        raise CollectError("Set --url to the service's address, such as http://127.0.0.1:8000.")
    api_key = os.environ.get("DRAFTWISE_API_KEY", "").strip()
    if not (api_key.isascii() and api_key.isprintable()):
        raise CollectError(
            "DRAFTWISE_API_KEY is not printable ASCII. Set it to one of the service's keys."
        )
    headers = {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {api_key}"} if api_key else {}
    )
    return Request(f"{url.rstrip('/')}/calibrations", headers=headers, method="POST")


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def upload_samples(request: Request, record: RunResults) -> str:
    """Send `record` as the body of `request`, and return the formatted fit report."""
    error_type: type[CollectError] = CollectorUnavailableError
    try:
        with build_opener(_NoRedirectHandler).open(
            request, record.serialize(), TIMEOUT_S
        ) as response:
            report = _parse_json_object(response.read())
    except HTTPError as error:
        cause = _format_http_error(error)
        if error.code in _INVALID_INPUT_STATUSES:
            error_type = CollectError
    except (OSError, HTTPException, ValueError) as error:
        cause = f"No response from {request.full_url}: {get_first_line(error)}"
    else:
        if {"id", "verdict"} <= report.keys():
            return _format_fit_report(report)
        cause = f"{request.full_url} did not return a Draftwise calibration. Check --url."
    remedy = f"The samples are in {record.path}; `draftwise calibrate import --url` uploads them."
    raise error_type(f"{cause}\n{remedy}")


def _format_http_error(error: HTTPError) -> str:
    with error:
        detail = _parse_json_object(error.read()).get("detail", error.reason)
    if error.code == 401:
        detail = f"{detail} Set DRAFTWISE_API_KEY."
    elif "Location" in error.headers:
        detail = f"It has moved to {error.headers['Location']}. Change --url."
    return f"The service returned HTTP {error.code}: {detail}"


def _parse_json_object(body: bytes) -> dict[str, Any]:
    """Parse `body` as a JSON object. Return `{}` if it is anything else."""
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _format_fit_report(report: dict[str, Any]) -> str:
    lines = [
        f"Calibration {report['id']} is"
        f" {'active' if report['active'] else 'stored, but not active'}.",
        report["verdict"],
        "Median error on held-out shapes:",
        *map(_format_fit_error, report["kernels"]),
        f"Attention saturates at {report['attention_saturation_rows']} rows, "
        f"then steps every {report['attention_tile_rows']}.",
        *(f"Warning: {warning['message']}" for warning in report["warnings"]),
    ]
    return "\n".join(lines)


def _format_fit_error(table: dict[str, Any]) -> str:
    new_error, previous_error = table["errors"]["median"], table["errors_before"]["median"]
    title = f"{table['kernel']} {table['variant']}"
    return f"  {title}: {new_error:.1%}, against {previous_error:.1%} before"
