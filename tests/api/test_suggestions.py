"""A validation error suggests only what is valid at its location, without pydantic's text."""

import json
import re

import pytest

from draftwise.core.validation_messages import describe_json_error
from tests.api.document import DOCUMENT
from tests.request_builders import build_dense_model

MINIMAL = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}
JSON_HEADERS = {"Content-Type": "application/json"}
SCHEMAS = DOCUMENT["components"]["schemas"]


def get_errors(client, fields, route="/recommend"):
    response = client.post(route, json=MINIMAL | fields)
    assert response.status_code == 422, response.text
    return response.json()["errors"]


@pytest.mark.parametrize(
    ("fields", "suggestions", "expected_fragment"),
    [
        ({"deployment": {"dtype": "fp8"}}, ["weight_dtype", "kv_dtype"], "Did you mean"),
        ({"deployment": {"type": "fp8"}}, [], "Remove it"),
        ({"deployment": {"tp": 2}}, ["tensor_parallel"], "Did you mean"),
        ({"deployment": {"--max-model-len": 2}}, ["max_context_tokens"], "Did you mean"),
        ({"deployment": {"tensorParallel": 2}}, ["tensor_parallel"], "Did you mean"),
        ({"workload": {"isl": 2}}, ["input_tokens"], "Did you mean"),
        (
            {"drafters": [{"method": "mtp", "num_speculative_tokens": 2}]},
            ["draft_lengths"],
            "Did you mean",
        ),
        ({"tp": 2}, [], "It belongs in deployment, as tensor_parallel."),
        ({"concurency": 2}, [], "It belongs in workload, as concurrency."),
        ({"deployment": {"concurrency": 2}}, [], "It belongs in workload."),
        ({"workload": {"objective": "latency"}}, [], "It belongs one level up, at the top level."),
        ({"deployment": {"prefill": {"engine": "vllm"}}}, [], "one level up, in deployment."),
        ({"model": build_dense_model() | {"hf_config": {}}}, [], "`model`"),
        ({"deployment": {"engine": "sglnag"}}, ["sglang", "vllm", "trtllm"], "This should be"),
    ],
)
def test_unknown_field_or_value_suggestions(client, fields, suggestions, expected_fragment):
    (error,) = get_errors(client, fields)
    assert (error["suggestions"], expected_fragment in error["message"]) == (suggestions, True), (
        error
    )


@pytest.mark.parametrize("section", ["Deployment", "Workload"])
def test_suggestions_are_valid_fields_of_section(client, section):
    section_fields = SCHEMAS[section]["properties"].keys()
    other_fields = sorted(
        {name for schema in SCHEMAS.values() for name in schema.get("properties", ())}
        - section_fields
    )
    errors = get_errors(
        client, {section.lower(): dict.fromkeys(other_fields[:: len(other_fields) // 20], 1)}
    )
    errors += get_errors(client, {section.lower(): {f"{name}s": 1 for name in section_fields}})
    assert set() < {name for error in errors for name in error["suggestions"]} <= section_fields


def test_union_suggests_member_fields_and_tags(client):
    kernels = [{"kernel": "all_reduce", "gpus": 2, "bytes": 8, "byte": 1, "dtyp": 1}, {}]
    errors = client.post("/timings", json={"gpu": "h100", "kernels": kernels}).json()["errors"]
    suggestions_by_field = {error["field"]: error["suggestions"] for error in errors}
    assert (suggestions_by_field["kernels.0.byte"], suggestions_by_field["kernels.0.dtyp"]) == (
        ["bytes"],
        [],
    )
    assert {"gemm", "moe"} < set(suggestions_by_field["kernels.1"])


def test_enum_values_suggested_for_missing_field_and_query(client):
    assert "eagle3" in get_errors(client, {"drafters": [{}]})[0]["suggestions"]
    assert "vllm" in client.get("/calibrations?engine=x").json()["errors"][0]["suggestions"]


@pytest.mark.parametrize(
    "invalid_value", [None, "", "x" * 300, -1, 0.5, 1e30, [], [[]], {}, {"a": 1}]
)
def test_messages_contain_no_pydantic_text(client, invalid_value):
    def build_invalid_object(title):
        return dict.fromkeys(SCHEMAS[title]["properties"], invalid_value)

    bodies = [
        build_invalid_object("RecommendRequest"),
        {"deployment": build_invalid_object("Deployment")},
        {"workload": build_invalid_object("Workload")},
        {"gpu": build_invalid_object("Gpu"), "drafters": [build_invalid_object("DrafterRequest")]},
        {"model": {"architecture": build_invalid_object("Architecture")}},
    ]
    for fields in bodies:
        for error in client.post("/recommend", json=MINIMAL | fields).json().get("errors", ()):
            pydantic_pattern = (
                r"(Input|String|List|Tuple|Dictionary) should|Value error|is not valid\.$"
            )
            assert not re.search(pydantic_pattern, error["message"]), error
            assert re.fullmatch(r"[\w.]*", error["field"]), error


@pytest.mark.parametrize(
    ("text", "expected_fragment"),
    [
        ('{\n "a": 1,\n}', "line 2, column 8, a trailing comma"),
        ('{"a": [1,\r\n 2, ]}', "line 2, column 3, a trailing comma"),
        ('{\n "a": 1\n "b": 2}', "line 3, column 2, a comma or a closing bracket is missing"),
        ("{'a': 1}", "in double quotes"),
        ('{"a": True}', "true, false or null"),
        ('{"a": 1 // one\n}', "a comment"),
        ('{"a": {"b": 1}', "ends before"),
        ('{"command": "a\nb"}', "raw line break"),
    ],
)
def test_json_error_reports_line_and_cause(client, text, expected_fragment):
    response = client.post("/recommend", content=text, headers=JSON_HEADERS)
    assert (response.status_code, expected_fragment in response.json()["detail"]) == (400, True), (
        response.text
    )
    with pytest.raises(json.JSONDecodeError) as raised:
        json.loads(text)
    assert describe_json_error(raised.value) in response.json()["detail"]
