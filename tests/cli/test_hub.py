"""Test Hub downloads. Each run imports huggingface_hub again, so that it reads its settings."""

import hashlib
import json
import logging
import os
import sys
from unittest.mock import patch

import draftwise.cli.inputs
from tests.cli.mocks import Reply, reserve_closed_port, start_mock_server
from tests.cli.runner import FP8, run_cli
from tests.request_builders import CONFIG

FILES = {
    "/acme/plain/resolve/main/config.json": CONFIG,
    "/acme/small/resolve/main/config.json": CONFIG,
    "/acme/small/resolve/main/hf_quant_config.json": FP8,
}


def handle_hub_request(request):
    commit = ("X-Repo-Commit", "a" * 40)
    if request.path in FILES:
        text = json.dumps(FILES[request.path])
        return Reply(200, text, (commit, ("ETag", hashlib.sha256(text.encode()).hexdigest())))
    if request.path.startswith("/acme/plain/"):
        return Reply(404, headers=(commit, ("X-Error-Code", "EntryNotFound")))
    return Reply(
        401, headers=(("X-Error-Code", "GatedRepo" if "gated" in request.path else "RepoNotFound"),)
    )


def unload_hub_modules():
    """Remove the modules that hold the Hub's settings from `sys.modules`, and return them."""
    prefixes = ("huggingface_hub", "draftwise.cli.inputs.hub")
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(prefixes)}


def run_recommend(endpoint, model, *flags):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": endpoint, "HF_HOME": "hub", "HF_HUB_DISABLE_TELEMETRY": "1"}
    original_modules = unload_hub_modules()
    try:
        with (
            patch.dict(os.environ, environment, clear=True),
            patch.dict(vars(draftwise.cli.inputs)),
            patch.object(logging.getLogger("huggingface_hub"), "handlers", []),
        ):
            return run_cli(f"recommend {model} --gpu h100 --json", *flags)
    finally:
        unload_hub_modules()
        sys.modules.update(original_modules)


def test_hub_model_is_fetched_with_quantization_and_cached():
    with start_mock_server(handle_hub_request) as mock:
        fetched = run_recommend(mock.url, "acme/small")
    response = json.loads(fetched.stdout)
    assert (response["model"]["name"], response["deployment"]["weight_dtype"], fetched.stderr) == (
        "acme/small",
        "fp8",
        "",
    )
    with reserve_closed_port() as url:
        assert run_recommend(url, "acme/small").stdout == fetched.stdout


def test_hub_model_is_fetched_for_remote_service(server_url):
    with start_mock_server(handle_hub_request) as mock:
        response = json.loads(run_recommend(mock.url, "acme/plain", "--url", server_url).stdout)
    assert (response["model"]["name"], response["deployment"]["weight_dtype"]) == (
        "acme/plain",
        "bf16",
    )


def test_catalog_model_is_not_fetched():
    with start_mock_server(handle_hub_request) as mock:
        assert (run_recommend(mock.url, "qwen/qwen3-8b").exit_code, mock.requests) == (0, [])


def test_misspelled_model_gets_suggestion():
    with (
        start_mock_server(handle_hub_request) as mock,
        start_mock_server(lambda _: Reply(403)) as mirror,
        reserve_closed_port() as url,
    ):
        for endpoint, code in ((mock.url, 2), (mirror.url, 2), (url, 3)):
            result = run_recommend(endpoint, "Qwen/Qwen3-8C")
            assert (result.exit_code, result.stderr.count("\n")) == (code, 1)
            assert "Did you mean Qwen/Qwen3-8B" in result.stderr


def test_gated_model_error_names_hf_token():
    with start_mock_server(handle_hub_request) as mock:
        result = run_recommend(mock.url, "acme/gated")
    assert (result.exit_code, "It is gated on the Hub. Set HF_TOKEN" in result.stderr) == (
        2,
        True,
    )
