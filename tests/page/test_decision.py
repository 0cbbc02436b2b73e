"""The page presents the service's decision, and makes none."""

import json
import re
import shlex
from html import unescape

import pytest

from draftwise.advisor.text.recommendation import START_ERROR_HEADLINE
from tests.page.page_helpers import (
    format_verdict,
    get_inner_html,
    get_page,
    get_raw_text,
    get_text,
    list_warnings,
    submit_form,
)

SERVE = "vllm serve Qwen/Qwen3-8B"
LONG_NGRAM = """ --speculative-config '{"method": "ngram", "num_speculative_tokens": 15}'"""
CONTEXT_TOO_LONG = " --max-model-len 1000000"
FULL_MEMORY = {"tensor_parallel": "1", "concurrency": "64", "input_tokens": "16000"}
# vLLM cannot split experts over only some of the GPUs.
SPLIT = {"tensor_parallel": "4", "expert_parallel": "2"}


def resend_request(client, page, route="recommend"):
    """Post the body of the page's curl command, and return the API's answer."""
    body = json.loads(shlex.split(get_raw_text(page, f"{route}-call"))[-1])
    return client.post(f"/{route}", json=body).json()


@pytest.mark.parametrize(
    ("flags", "concurrency", "status"),
    [("", 16, "suboptimal"), (LONG_NGRAM, 128, "harmful"), (CONTEXT_TOO_LONG, 16, "cannot_start")],
    ids=["suboptimal", "harmful", "cannot_start"],
)
def test_assessment_is_first_section(client, flags, concurrency, status):
    body = {"command": SERVE + flags, "gpu": "h100-sxm", "workload": {"concurrency": concurrency}}
    expected = client.post("/recommend", json=body).json()["assessment"]
    page = submit_form(client, command=SERVE + flags, concurrency=concurrency, kv_heads="2")
    first_section = re.search(r'<section class="([^"]*)"', get_inner_html(page, "answer"))[1]
    assert (expected["status"], first_section) == (status, f"card assessment {status}")
    assert get_raw_text(page, "assessment-reason") == expected["reason"]


def test_assessment_absent_without_command(client):
    assert 'id="assessment"' not in get_page(client).text


def test_simulation_verdict_and_assessment_match_api(client):
    workload = {"concurrency": 2, "total_requests": 20}
    body = {"command": SERVE, "gpu": "h100-sxm", "workload": workload}
    answer = client.post("/simulate", json=body).json()
    page = submit_form(client, question="simulate", command=SERVE, **workload)
    assert get_text(page, "verdict") == format_verdict(answer["recommendation"])
    assert get_raw_text(page, "assessment-reason") == answer["assessment"]["reason"]


@pytest.mark.parametrize("question", ["recommend", "cost", "simulate"])
def test_start_error_is_headline_of_every_view(client, question):
    fields = {"model": "Qwen/Qwen3-30B-A3B", "gpu_prices_per_hour": "h100-sxm 2"}
    fields["total_requests"] = "32"
    page = submit_form(client, question=question, **fields, **SPLIT)
    assert get_text(page, "verdict").startswith(START_ERROR_HEADLINE)


def test_load_section_shows_sweep_summary(client):
    page = get_page(client, model="google/gemma-2-9b-it", gpu="h200", engine="sglang")
    assert get_text(page, "range") == resend_request(client, page, "sweep")["summary"]


def test_drafters_grouped_by_availability(client):
    page = get_page(client, engine="trtllm")
    candidates = resend_request(client, page)["candidates"]
    groups = re.split(r'<div id="(\w+)">', get_inner_html(page, "drafters"))[1:]
    actual = {
        availability: html.count('class="band')
        for availability, html in zip(groups[::2], groups[1::2], strict=True)
    }
    availabilities = [candidate["availability"] for candidate in candidates]
    assert actual == {name: availabilities.count(name) for name in availabilities}
    assert actual.keys() == {"available", "not_trained", "not_loadable"}


def test_only_info_warnings_are_collapsed(client):
    page = get_page(client, **FULL_MEMORY | SPLIT, model="Qwen/Qwen3-30B-A3B")
    warnings = resend_request(client, page)["warnings"]
    expected = [(warning["code"], warning["severity"]) for warning in warnings]
    expanded, _, collapsed = get_inner_html(page, "summary").partition("<details")
    assert list_warnings(expanded) + list_warnings(collapsed) == expected
    assert {severity for _, severity in list_warnings(expanded)} == {"error", "warning"}
    assert {severity for _, severity in list_warnings(collapsed)} == {"info"}


def test_alternative_link_applies_deployment(client):
    page = get_page(client, **FULL_MEMORY)
    alternatives = resend_request(client, page)["alternatives"]
    urls = re.findall(r'<a href="([^"]*)"', get_inner_html(page, "alternatives"))
    assert len(urls) == len(alternatives) > 0
    for url, alternative in zip(urls, alternatives, strict=True):
        answer = resend_request(client, client.get(unescape(url)))
        assert answer["deployment"] == alternative["deployment"]
        assert answer["recommendation"]["max_concurrency"] == alternative["max_concurrency"]


def test_alternative_for_command_is_submit_button(client):
    page = submit_form(client, command=SERVE, **FULL_MEMORY)
    html = get_inner_html(page, "alternatives")
    overrides = unescape(re.search(r'name="apply" value="([^"]*)"', html)[1])
    applied = submit_form(client, command=SERVE, apply=overrides, **FULL_MEMORY)
    assert "href" not in html
    assert "--kv-cache-dtype fp8" in get_raw_text(applied, "edited-command")
