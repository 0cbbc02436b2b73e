import json
from html import unescape
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draftwise.core.planning.codesign import Parameter
from draftwise.core.serving.deployment import Deployment, PrefillSplit
from draftwise.core.serving.workload import Workload
from draftwise.web.jobs import JOBS
from tests.page.page_helpers import (
    CASE,
    get_page,
    get_raw_text,
    get_text,
    list_invalid_fields,
    submit_form,
)
from tests.request_builders import CONFIG

FIELDS = JOBS["recommend"].layout.fields
MEASURED = {"method": "eagle3", "acceptance_length": "2.5", "draft_length": "3"}


def test_form_covers_deployment_workload_and_design_fields():
    prefill = {f"prefill_{name}" for name in PrefillSplit.model_fields}
    deployment = Deployment.model_fields.keys() - {"prefill"} | prefill
    assert {*deployment, *Workload.model_fields, *get_args(Parameter)} <= FIELDS.keys()


def test_redirect_url_omits_blanks_and_defaults(client):
    response = client.post(
        "/", data=CASE | {"engine": "vllm", "temperature": " "}, follow_redirects=False
    )
    assert response.status_code == 303
    assert response.headers["Location"] == "/?model=Qwen/Qwen3-8B&gpu=h100-sxm&concurrency=16"


def test_pasted_config_overrides_model(client):
    page = submit_form(client, hf_config=json.dumps(CONFIG))
    assert (page.status_code, page.history) == (200, [])
    assert get_raw_text(page, "launch-command").startswith("vllm serve MODEL")


def test_three_megabyte_config_is_accepted(client):
    notes = {f"model.layers.{index}.é": {"quant_algo": "FP8"} for index in range(55_000)}
    pasted = json.dumps(CONFIG | {"notes": notes}, indent=2, ensure_ascii=False)
    page = submit_form(client, hf_config=pasted)
    assert len(pasted) > 3_000_000
    assert (page.status_code, pasted in unescape(page.text)) == (200, True)


def test_pasted_quantization_config_sets_weight_dtype(client):
    sidecar = json.dumps({"quantization": {"quant_algo": "FP8"}})
    assert "· fp8 ·" in get_text(
        submit_form(client, hf_config=json.dumps(CONFIG), hf_quant_config=sidecar), "answer"
    )


@pytest.mark.parametrize(
    ("fields", "invalid_field", "remedy"),
    [
        ({"model": "Qwen/Qwen3-8C"}, "model", "Did you mean Qwen/Qwen3-8B"),
        ({"model": ""}, "model", "Choose a model"),
        ({"gpu": "h900"}, "gpu", "Choose one from the list"),
        ({"engine": "ollama"}, "engine", "'vllm'"),
        ({"concurrency": "lots"}, "concurrency", "Give a number"),
        ({"concurrency": "1.5"}, "concurrency", "whole number"),
        ({"concurrency": "0"}, "concurrency", "greater than or equal to 1"),
        ({"temperature": "nan"}, "temperature", "finite"),
        ({"temperature": "1,500"}, "temperature", "Do you mean 1.500 or 1500?"),
        (
            {"model": "deepseek-ai/DeepSeek-R1", "tensor_parallel": "1"},
            "tensor_parallel",
            "The weights need",
        ),
        ({"expert_parallel": "2"}, "expert_parallel", "no experts"),
        ({"kv_heads": " ".join(map(str, range(17)))}, "kv_heads", "at most 16"),
        ({"shared_prefix_tokens": "2000"}, "shared_prefix_tokens", "in “Input tokens”"),
        ({"input_tokens": "32k"}, "input_tokens", "32768 or 32000?"),
        ({"method": "ngram", "checkpoint": "org/head"}, "checkpoint", "has no weights"),
        (MEASURED | {"method": ""}, "method", "Choose the mechanism"),
        (MEASURED | {"draft_length": ""}, "draft_length", "Give the D"),
        (MEASURED | {"draft_length": "999"}, "draft_length", "128"),
        (MEASURED | {"acceptance_length": "4.5"}, "acceptance_length", "above 1 + D"),
        ({"name": "org/new"}, "hf_config", "Paste the config.json"),
        ({"hf_config": json.dumps(CONFIG), "name": "Qwen/Qwen3-32B"}, "name", "is not that of"),
        ({"load": "rate"}, "request_rate_per_s", "Give the rate"),
        ({"command": "ls -l"}, "command", "server"),
        ({"command": "vllm serve Qwen/Qwen3-8C"}, "command_model", "Did you mean"),
        ({"command": "vllm serve Qwen/Qwen3-8B --config a.yaml"}, "command_file_text", "config"),
        ({"gpu_prices_per_hour": "h100-sxm"}, "gpu_prices_per_hour", "a GPU and its price"),
        ({"gpu_prices_per_hour": "h900 2"}, "gpu_prices_per_hour", "No GPU is named"),
        ({"question": "diagnose"}, "speculative_report", "Paste the report"),
        ({"speculative_report": "x"}, "run_method", "“Its mechanism”"),
        ({"baseline_report": "hello"}, "baseline_report", "This report"),
        ({"hf_config": '{"a": 1,}'}, "hf_config", "line 1, column"),
        ({"hf_config": "[1]"}, "hf_config", "whole file"),
        (
            {"hf_config": '{"quantization": {"quant_algo": "FP8"}}'},
            "hf_config",
            "This is an hf_quant_config.json",
        ),
        ({"hf_config": '{"quant_algo": "NVFP4"}'}, "hf_config", "This is an hf_quant_config.json"),
        ({"hf_config": '{"model_type": "llama"}'}, "hf_config", "is missing"),
        ({"hf_config": '{"a":' * 100 + "1" + "}" * 100}, "hf_config", "nested"),
        ({"hf_config": "[" * 100_000}, "hf_config", "nested"),
        ({"hf_config": '{"a": ' + "9" * 5000 + "}"}, "hf_config", "digits"),
        ({"hf_config": json.dumps(CONFIG), "hf_quant_config": "{"}, "hf_quant_config", "not JSON"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_error_is_attached_to_field_and_input_is_preserved(client, fields, invalid_field, remedy):
    page = submit_form(client, **fields)
    assert (page.status_code, list_invalid_fields(page)) == (422, [invalid_field])
    assert remedy in get_text(page, f"{invalid_field}-error")
    html = unescape(page.text)
    assert [
        typed_text
        for name, typed_text in fields.items()
        if name != "question"
        and f'value="{typed_text}"' not in html
        and f">{typed_text}<" not in html
    ] == []


@pytest.mark.parametrize(
    ("field", "max_characters"), [("kv_heads", 2000), ("hf_config", 4_000_000)]
)
def test_oversized_text_is_rejected_and_truncated(client, field, max_characters):
    page = submit_form(client, **{field: "1" * (max_characters + 200_000)})
    assert f"over {max_characters:,} characters" in get_text(page, f"{field}-error")
    assert len(page.content) < max_characters + 100_000


def test_multiple_errors_are_shown(client):
    assert list_invalid_fields(get_page(client, concurrency="0", temperature="9")) == [
        "concurrency",
        "temperature",
    ]


@pytest.mark.parametrize(
    "body", [b"", b"\xff\xfe=%ff&model=%ff%00", b"&" * 100_000, b'{"model": "x"}'], ids=len
)
def test_malformed_body_returns_form_with_422(client, body):
    page = client.post("/", content=body)
    assert (page.status_code, "gpu" in list_invalid_fields(page)) == (422, True)


def test_lone_surrogate_in_config_does_not_crash(client):
    assert submit_form(
        client, hf_config=json.dumps(CONFIG | {"model_type": "\ud800"})
    ).status_code in (
        200,
        422,
    )


INPUT_TEXTS = st.sampled_from(
    ["0", "1", "3", "-1", "0.5", "1e999", "9" * 400, ",", "{}", "mtp", "fp8"]
) | st.text(max_size=8)


NON_SIMULATION_FIELDS = sorted(
    {name for job in JOBS.values() if not job.is_simulation for name in job.layout.fields}
)


@given(st.dictionaries(st.sampled_from(NON_SIMULATION_FIELDS), INPUT_TEXTS, max_size=3))
def test_arbitrary_input_returns_answer_or_field_error(client, fields):
    page = submit_form(client, **fields)
    assert (page.status_code, bool(list_invalid_fields(page))) in ((200, False), (422, True))
