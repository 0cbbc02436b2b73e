"""Requests and checks that the operations tests share."""

from contextlib import AbstractContextManager

import httpx
from fastapi.testclient import TestClient

from draftwise.api.app import create_app
from draftwise.settings import Settings
from tests.servers import TIMEOUT_S

MINIMAL_REQUEST = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}
GPU = {
    "generation": "hopper",
    "memory_gib": 80,
    "memory_bandwidth_gb_per_s": 3000,
    "tflops": {"bf16": 900},
}


def create_test_client(database_url: str, **settings) -> AbstractContextManager[TestClient]:
    """Return a test client of a new application, addressed as 127.0.0.1."""
    return TestClient(
        create_app(Settings(database_url=database_url, **settings)), "http://127.0.0.1:8000"
    )


def create_http_client(url: str) -> httpx.Client:
    """Return a client that opens a new connection per request, so that any worker may accept it."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=url, timeout=TIMEOUT_S, trust_env=False, limits=limits)


def parse_problem(response) -> tuple[int, str]:
    """Return the status and the type of the problem in `response`."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    return response.status_code, response.json()["type"].removeprefix("urn:draftwise:problem:")
