import json

import pytest

from draftwise.api.guards.body_limit import MAX_BODY_BYTES
from tests.request_builders import LLAMA_70B, build_dense_model, build_drafter, build_request

JSON_HEADERS = {"Content-Type": "application/json"}
LLAMA_CONFIG = {
    "model_type": "llama",
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}
LLAMA_CONFIG |= {"intermediate_size": 14336, "vocab_size": 128256}


def assert_problem(response, status):
    """Assert that `response` is a problem with `status`, and return its body."""
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


@pytest.mark.parametrize(
    ("request_body", "problem_type", "field", "expected_fragment"),
    [
        (build_request("Qwen3-32"), "unknown-name", "model", "Did you mean Qwen/Qwen3-32B"),
        (build_request(gpu="h100-smx"), "unknown-name", "gpu", "Did you mean h100-sxm"),
        (build_request(calibration="nope"), "unknown-name", "calibration", "GET /calibrations"),
        (
            build_request() | {"workload": {"concurency": 4}},
            "invalid-input",
            "workload.concurency",
            "Did you mean concurrency",
        ),
        (
            build_request() | {"concurrency": 4},
            "invalid-input",
            "concurrency",
            "It belongs in workload",
        ),
        ({"gpu": "h100"}, "invalid-input", "model", "required"),
        (
            build_request(input_tokens=float("nan")),
            "invalid-input",
            "workload.input_tokens",
            "finite",
        ),
        (
            build_request(temperature=float("inf")),
            "invalid-input",
            "workload.temperature",
            "finite",
        ),
        (
            build_request(concurrency=True),
            "invalid-input",
            "workload.concurrency",
            "not true or false",
        ),
        (build_request(concurrency=10**400), "invalid-input", "workload.concurrency", "65536"),
        (build_request(engine="tgi"), "invalid-input", "deployment.engine", "'sglang'"),
        (
            build_request(drafters=[build_drafter(lengths={3: 4.5})]),
            "invalid-input",
            "drafters.0.acceptance.length_by_draft_length",
            "1 + D",
        ),
        (
            build_request(drafters=[build_drafter(rate=80)]),
            "invalid-input",
            "drafters.0.acceptance.rate",
            "0.8",
        ),
        (
            build_request(drafters=[build_drafter(model="Qwen/Qwen3-0.6B")]),
            "invalid-input",
            "drafters.0",
            "for method external",
        ),
        (
            build_request(drafters=[build_drafter("external", model="nope")]),
            "unknown-name",
            "drafters.0.model",
            "GET /models",
        ),
        (
            build_request(drafters=[build_drafter(checkpoint="z-lab/Qwen3-8B-DFlash-b16")]),
            "invalid-input",
            "drafters.0.checkpoint",
            "Set method to dflash",
        ),
        (build_request(drafters=[]), "invalid-input", "drafters", "at least 1"),
        (
            build_request(tensor_parallel=3),
            "invalid-input",
            "deployment.tensor_parallel",
            "such as 2 or 4",
        ),
        (
            build_request(tensor_parallel=4, attention_data_parallel=3),
            "invalid-input",
            "deployment.attention_data_parallel",
            "divisor",
        ),
        (
            build_request(tensor_parallel=2, expert_parallel=2),
            "invalid-input",
            "deployment.expert_parallel",
            "no experts",
        ),
        (
            build_request(LLAMA_70B, tensor_parallel=1),
            "does-not-fit",
            "deployment.tensor_parallel",
            "2 or more",
        ),
        (
            build_request(tensor_parallel=1, input_tokens=10**6),
            "does-not-fit",
            "deployment.tensor_parallel",
            "one request of",
        ),
        (build_request(LLAMA_CONFIG), "invalid-input", "model", '{"hf_config"'),
        (
            build_request({"hf_config": LLAMA_CONFIG | {"hidden_size": -1}}),
            "invalid-input",
            "model.hf_config.hidden_size",
            "hidden_size",
        ),
        (
            build_request(build_dense_model(kv_heads=5)),
            "invalid-input",
            "model.architecture.layers.0",
            "do not divide",
        ),
        (build_request(gpu={"name": "mine"}), "invalid-input", "gpu.generation", "required"),
        (build_request("a\ud800b"), "invalid-input", "model", "string"),
    ],
)
def test_invalid_request_reports_type_and_field(
    client, request_body, problem_type, field, expected_fragment
):
    problem = assert_problem(
        client.post("/recommend", content=json.dumps(request_body), headers=JSON_HEADERS), 422
    )
    assert problem["type"] == f"urn:draftwise:problem:{problem_type}"
    assert problem["errors"][0]["field"] == field
    assert expected_fragment in problem["detail"]


def test_encoder_decoder_model_is_unsupported(client):
    config = LLAMA_CONFIG | {"model_type": "t5", "is_encoder_decoder": True}
    problem = assert_problem(
        client.post("/recommend", json=build_request({"hf_config": config})), 422
    )
    assert problem["type"].endswith("unsupported-model")


@pytest.mark.parametrize(
    "content",
    [b'{"model": ', b"\xff\xfe\xfd", b"[" * 100_000, b'{"a": ' + b"9" * 5000 + b"}"],
    ids=len,
)
def test_malformed_json_returns_400(client, content):
    assert_problem(client.post("/recommend", content=content, headers=JSON_HEADERS), 400)


def test_form_content_type_returns_400(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (
        "Content-Type"
        in assert_problem(
            client.post("/recommend", content=json.dumps(build_request()), headers=headers), 400
        )["detail"]
    )


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_body_returns_413(client, chunked):
    content = b" " * (MAX_BODY_BYTES + 1)
    assert_problem(
        client.post(
            "/recommend", content=iter([content]) if chunked else content, headers=JSON_HEADERS
        ),
        413,
    )


def test_bom_and_bare_infinity_do_not_change_response(client):
    expected = client.post("/recommend", json=build_request({"hf_config": LLAMA_CONFIG}))
    content = json.dumps(
        build_request({"hf_config": LLAMA_CONFIG | {"time_step_limit": [0, float("inf")]}}),
        indent=1,
    )
    response = client.post(
        "/recommend",
        content=content.replace("\n", "\r\n").encode("utf-8-sig"),
        headers=JSON_HEADERS,
    )
    assert (response.status_code, response.json()) == (200, expected.json())


def test_unknown_route_method_and_entry_return_problems(client):
    assert_problem(client.get("/nowhere"), 404)
    assert_problem(client.get("/recommend"), 405)
    assert "Qwen/Qwen3-8B" in assert_problem(client.get("/models/Qwen/Qwen3-8"), 404)["detail"]
