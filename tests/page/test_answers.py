import json
import re
import shlex
import subprocess

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.web.commands import MAX_ARGUMENT_CHARACTERS, format_curl_command
from tests.page.page_helpers import (
    BODY,
    format_verdict,
    get_inner_html,
    get_page,
    get_raw_text,
    get_text,
    list_warnings,
    submit_form,
)
from tests.request_builders import CONFIG
from tests.requirements import require_program


def test_default_example_has_speedup(client):
    verdict = get_text(client.get("/?utm_source=chat"), "verdict")
    assert float(re.match(r"Use .* for a ([\d.]+)× speedup", verdict)[1]) > 1.5


def test_verdict_matches_api(client):
    chosen = client.post("/recommend", json=BODY).json()["recommendation"]
    verdict = get_text(get_page(client), "verdict")
    assert verdict == format_verdict(chosen)


def test_low_measured_acceptance_disables_speculation(client):
    measured = {"acceptance_length": "1.05", "draft_length": "3"}
    page = get_page(client, method="eagle3", checkpoint="org/head", **measured)
    assert "1.05" in get_text(page, "verdict")
    assert "speculative" not in get_raw_text(page, "launch-command")


def test_untrained_drafter_is_charted_but_not_launched(client):
    page = get_page(client, method="mtp")
    assert "speculative" not in get_raw_text(page, "launch-command")
    assert "MTP" in get_text(page, "not_trained")
    assert "curve lead unavailable" in get_inner_html(page, "speedup")


def test_all_candidates_guidelines_and_warnings_are_shown(client):
    answer = client.post(
        "/recommend", json=BODY | {"workload": {"concurrency": 16, "input_tokens": 60000}}
    ).json()
    page = get_page(client, input_tokens="60,000")
    assert get_inner_html(page, "drafters").count('class="band') == len(answer["candidates"])
    assert [
        rule
        for rule in answer["guidelines"]
        if rule["explanation"] not in get_text(page, "guidelines")
    ] == []
    assert answer["warnings"]
    assert len(list_warnings(get_inner_html(page, "summary"))) == len(answer["warnings"])


def test_what_if_values_match_sweep(client):
    vary = {"kv_heads": [2], "drafter_layers": [2]}
    _, fewer_heads, shallower = client.post("/sweep", json=BODY | {"vary": vary}).json()["variants"]
    table_text = get_text(get_page(client, kv_heads="2", drafter_layers="2"), "what-ifs")
    first, second = table_text.partition("KV heads: 8 → 2")[2].split("→ 2")
    assert {"16", f"{fewer_heads['best']['max_concurrency']:,}"} <= set(first.split())
    assert f"{shallower['required_acceptance_length']:.2f} One change" in second
    assert "Model quality is not predicted" in table_text


def test_oversized_design_is_marked(client):
    page = get_page(client, model="Qwen/Qwen3-30B-A3B", experts="4096")
    assert "Does not fit these GPUs" in get_text(page, "what-ifs")


def test_scope_selects_observations(isolated_client):
    measured = {
        "drafter": {"method": "ngram"},
        "draft_length": 3,
        "speculative": {"acceptance_length": 3.0},
    }
    assert (
        isolated_client.post("/observations", json=BODY | measured | {"scope": "ours"}).status_code
        == 201
    )
    body = BODY | {"drafters": [{"method": "ngram"}]}
    for scope, is_observed in (("ours", True), ("default", False)):
        answer = isolated_client.post("/recommend", json=body | {"scope": scope}).json()
        page = get_page(isolated_client, method="ngram", scope=scope)
        assert bool(answer["evidence"]["observations"]) == is_observed
        assert get_text(page, "verdict") == format_verdict(answer["recommendation"])


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_launch_commands_and_files_match_api(client, engine):
    launch = client.post("/recommend", json=BODY | {"deployment": {"engine": engine}}).json()[
        "launch"
    ]
    page = get_page(client, engine=engine)
    for element_id, key in (
        ("launch-command", "command"),
        ("baseline-command", "baseline_command"),
    ):
        assert shlex.split(get_raw_text(page, element_id).replace("\\\n", "")) == launch[key]
    shown = [
        get_raw_text(page, element_id)
        for element_id in re.findall(r'id="(\w+-file-\d)"', page.text)
    ]
    assert sorted(shown) == sorted(launch["files"].values())


@pytest.mark.parametrize("padding", [0, 2 * MAX_ARGUMENT_CHARACTERS])
def test_curl_command_is_shell_quoted(server_url, padding):
    require_program("curl")
    name = 'it\'s "$HOME" `pwd` \\ ü'
    body = BODY | {"model": {"hf_config": CONFIG | {"notes": "x" * padding}, "name": name}}
    script = "export no_proxy=127.0.0.1\n" + format_curl_command(f"{server_url}/recommend", body)
    process = subprocess.run(
        [require_program("sh")], input=script, capture_output=True, encoding="utf-8", check=True
    )
    assert json.loads(process.stdout)["model"]["name"] == name


def test_curl_bodies_match_form(client):
    page = submit_form(
        client, hf_config=json.dumps(CONFIG), name="org/new", kv_dtype="fp8", kv_heads="4, 16"
    )
    expected = BODY | {
        "model": {"hf_config": CONFIG, "name": "org/new"},
        "deployment": {"kv_dtype": "fp8"},
    }
    assert json.loads(shlex.split(get_raw_text(page, "recommend-call"))[-1]) == expected
    assert json.loads(shlex.split(get_raw_text(page, "sweep-call"))[-1]) == expected | {
        "vary": {"kv_heads": [4, 16]}
    }


@pytest.mark.parametrize("model", [entry.name for entry in load_builtin_catalog().models][::9])
def test_catalog_models_render_finite_values(client, model):
    page = get_page(client, model=model, gpu="b300")
    assert page.status_code == 200
    assert not re.search(r"\b(nan|inf)\b", page.text)


@pytest.mark.parametrize(
    "fields",
    [
        {"max_draft_length": "1"},
        {"max_draft_length": "128"},
        {"total_requests": "1"},
        {"concurrency": "65536", "tensor_parallel": "1"},
        {"input_tokens": "1", "output_tokens": "1", "objective": "throughput"},
        {"input_tokens": "300000", "tensor_parallel": "1", "drafter_layers": "4096"},
        {"gpu": "NVIDIA H100 80GB HBM3"},
    ],
    ids=str,
)
def test_boundary_inputs_render_finite_values(client, fields):
    page = get_page(client, **fields)
    assert page.status_code == 200
    assert not re.search(r"\b(nan|inf)\b", page.text)


def test_csp_has_no_unsafe_source(client):
    policy = get_page(client).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_page_is_absent_from_openapi(client):
    assert "/" not in client.get("/openapi.json").json()["paths"]
