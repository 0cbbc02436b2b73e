import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draftwise.api.guards import json_shape
from draftwise.api.guards.body_limit import MAX_BODY_BYTES, MAX_JSON_VALUES, MAX_NESTING
from draftwise.schema.timings import MAX_KERNELS
from tests.operations.common import MINIMAL_REQUEST, parse_problem
from tests.request_builders import build_dense_model, build_request

JSON_HEADERS = {"Content-Type": "application/json"}
CONFIG = {
    "model_type": "llama",
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}
CONFIG |= {"intermediate_size": 14336, "vocab_size": 128256}
GEMM = {"kernel": "gemm", "dtype": "bf16", "m": 1, "n": 4096, "k": 4096}

TEXTS = st.text('[]{},"\\a∀')
DOCUMENTS = st.recursive(
    TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


def compute_reference_shape(document):
    if not isinstance(document, list | dict):
        return 0, 1
    inner = [
        compute_reference_shape(child)
        for child in (document.values() if isinstance(document, dict) else document)
    ]
    return 1 + max((depth for depth, _ in inner), default=0), 1 + max(
        1, sum(values for _, values in inner)
    )


@given(DOCUMENTS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_json_shape_matches_parsed_document(document, encoding):
    text = json.dumps(document, ensure_ascii=False).encode(encoding)
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(json_shape, "_BLOCK_BYTES", 5)
        assert json_shape.measure_shape(text) == compute_reference_shape(document)


def test_nesting_limit_boundary(client):
    def post_nested(depth):
        lists = json.loads("[" * (depth - 3) + "]" * (depth - 3))
        return client.post(
            "/recommend",
            json=build_request({"hf_config": CONFIG | {"notes": lists, "text": "[" * 100}}),
        )

    assert post_nested(MAX_NESTING).status_code == 200
    assert parse_problem(post_nested(MAX_NESTING + 1)) == (400, "nesting-too-deep")


def test_body_at_size_limit_is_accepted(client):
    content = json.dumps(MINIMAL_REQUEST).encode().ljust(MAX_BODY_BYTES)
    assert client.post("/recommend", content=content, headers=JSON_HEADERS).status_code == 200


def test_large_body_result_matches_small_body(client):
    answer = client.post("/timings", json={"gpu": "h100", "kernels": [GEMM] * 1000}).json()
    single = client.post("/timings", json={"gpu": "h100", "kernels": [GEMM]}).json()
    assert answer["latency_us"] == pytest.approx(single["latency_us"] * 1000)


def test_large_body_error_names_field(client):
    response = client.post(
        "/timings", json={"gpu": "h100", "kernels": [GEMM] * 1000 + [GEMM | {"m": 0}]}
    )
    assert [error["field"] for error in response.json()["errors"]] == ["kernels.1000.m"]


def measure_peak_bytes(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_value_limit_is_checked_before_parsing(client):
    content = b"[" + b"[]," * (MAX_BODY_BYTES // 3 - 1) + b"1]"
    response, peak = measure_peak_bytes(
        lambda: client.post("/recommend", content=content, headers=JSON_HEADERS)
    )
    assert parse_problem(response) == (413, "body-too-large")
    assert f"{MAX_JSON_VALUES:,}" in response.json()["detail"]
    assert peak < 5 * MAX_BODY_BYTES


@pytest.mark.parametrize("field", [b"hf_config", b"model"])
def test_escaped_form_peak_memory_is_bounded(client, field):
    content = field + b"=" + b"%5B" * (MAX_BODY_BYTES // 48)
    response, peak = measure_peak_bytes(lambda: client.post("/", content=content))
    assert response.status_code == 422
    assert peak < 8 * len(content)


def _build_invalid_layers_body():
    model = build_dense_model()
    model["architecture"]["layers"] = [{"kind": "mlp"} | dict.fromkeys(map(str, range(30)), 0)] * 64
    return build_request(drafters=[{"method": "external", "model": model}] * 32)


@pytest.mark.parametrize(
    ("path", "request_body"),
    [
        ("/timings", {"gpu": "h100", "kernels": [{"kernel": "attention"}] * MAX_KERNELS}),
        (
            "/calibrations",
            {"gpu": "h100", "source": "", "samples": [{"kernel": "attention"}] * MAX_KERNELS},
        ),
        ("/recommend", MINIMAL_REQUEST | dict.fromkeys(map(str, range(50_000)), 0)),
        ("/recommend", _build_invalid_layers_body()),
    ],
    ids=["kernels", "samples", "keys", "layers"],
)
def test_invalid_body_peak_memory_is_near_parsing(client, path, request_body):
    content = json.dumps(request_body)
    client.post(path, content=content, headers=JSON_HEADERS)
    _, parse_peak = measure_peak_bytes(lambda: json.loads(content))
    response, request_peak = measure_peak_bytes(
        lambda: client.post(path, content=content, headers=JSON_HEADERS)
    )
    assert parse_problem(response) == (422, "invalid-input")
    assert request_peak < 3 * parse_peak


def test_peak_memory_is_linear_in_request_size(client):
    def measure_peak_for(kernels):
        content = json.dumps(
            {"gpu": "h100", "kernels": [GEMM | {"m": 1 + m} for m in range(kernels)]}
        )
        return measure_peak_bytes(
            lambda: client.post(
                "/timings", content=content, headers=JSON_HEADERS
            ).raise_for_status()
        )[1]

    assert measure_peak_for(5000) < 11 * measure_peak_for(500)
