import json
import logging
import re

import pytest
from fastapi.testclient import TestClient

from draftwise.api.app import create_app
from draftwise.client import Client
from draftwise.core.speculation.lookup.token_buffer import MAX_REPLAYED_TOKENS
from draftwise.settings import Settings
from tests.replay.logs import build_edit_requests
from tests.request_builders import ROOT

QWEN = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}
# "1 2" was first followed by 3 4 5, and last by 6 7 8.
TWO_SOURCES = {
    "prompt_token_ids": [1, 2, 3, 4, 5, 1, 2, 6, 7, 8, 1],
    "output_token_ids": [2, 6, 7, 8],
}


def post_replay(client, requests, status=200, **fields):
    response = client.post("/replay", json={"requests": requests, **fields})
    assert response.status_code == status, response.text
    return response.json()


def get_acceptance_lengths(drafter):
    return drafter["acceptance"]["length_by_draft_length"]


def test_edit_step_count_matches_arithmetic(client):
    """Two steps find the match again, and the other eight tokens of ten take 1 + D per step."""
    ngram, _ = post_replay(client, build_edit_requests(1))["drafters"]
    for draft_length, steps in (("1", 2 + 4), ("3", 2 + 2), ("6", 2 + 2), ("7", 2 + 1)):
        assert get_acceptance_lengths(ngram)[draft_length] == 199 / (20 * steps - 1)
    assert ngram["steps"] == 20 * 3 - 1
    assert ngram["drafted_tokens_by_draft_length"]["7"] == pytest.approx(7 * 20 / 59)


@pytest.mark.parametrize(
    ("engine", "version", "steps"),
    [("vllm", None, 1), ("vllm", "0.32.0", 1), ("vllm", "0.31.0", 2), ("trtllm", None, 2)],
)
def test_ngram_occurrence_depends_on_engine_release(client, engine, version, steps):
    answer = post_replay(
        client, [TWO_SOURCES], engine=engine, engine_version=version, methods=["ngram"]
    )
    assert answer["drafters"][0]["steps"] == steps


def test_old_trtllm_ngram_pools_all_requests(client):
    """The first output ends in 5, which nothing follows there."""
    outputs = [[9, 5], [8, 5, 6, 7], [4, 5, 6, 7, 3]]
    requests = [{"prompt_token_ids": [], "output_token_ids": output} for output in outputs]
    old = post_replay(client, requests, engine="trtllm", engine_version="1.2.1")["drafters"]
    assert [(item["method"], item["steps"]) for item in old] == [("ngram", 1 + 3 + 2)]
    assert post_replay(client, requests, engine="trtllm")["drafters"][0]["steps"] == 1 + 3 + 4


def test_unknown_release_uses_nearest_with_warning(client):
    answer = post_replay(client, build_edit_requests(1), engine_version="v9.0.0rc1")
    assert answer["engine_version"] == post_replay(client, build_edit_requests(1))["engine_version"]
    assert answer["warnings"][0]["code"] == "engine_version_unknown"


def test_sglang_drafts_from_prompts_since_1_0(client):
    new, old = (
        post_replay(client, build_edit_requests(1), engine="sglang", engine_version=version)[
            "drafters"
        ]
        for version in ("1.0.1", "0.5.23")
    )
    assert [item["method"] for item in new] == ["ngram"]
    assert get_acceptance_lengths(old[0])["8"] < 1.1 < 4 < get_acceptance_lengths(new[0])["8"]


def test_old_vllm_suffix_draft_is_limited_by_match_length(client):
    new, old = (
        post_replay(client, build_edit_requests(1), methods=["suffix"], engine_version=version)[
            "drafters"
        ][0]
        for version in ("0.34.0", "0.33.0")
    )
    # After a change, one step finds the match again. Arctic then drafts 1, 3 and 7 tokens.
    assert (new["steps"], old["steps"]) == (20 * 2 - 1, 20 * 4 - 1)


@pytest.mark.parametrize("engine", ["vllm", "trtllm"])
def test_default_match_length_equals_launch_config(client, engine):
    (ngram,) = post_replay(client, build_edit_requests(1), engine=engine, methods=["ngram"])[
        "drafters"
    ]
    drafter = {"method": "ngram", "acceptance": ngram["acceptance"]}
    answer = client.post(
        "/recommend", json=QWEN | {"deployment": {"engine": engine}, "drafters": [drafter]}
    ).json()
    config = answer["launch"]["speculative_config"]
    longest = config.get("prompt_lookup_max") or config["max_matching_ngram_size"]
    assert f"{config.get('prompt_lookup_min', 1)} to {longest} tokens" in ngram["algorithm"]
    points = answer["candidates"][0]["curve"]
    assert {str(p["draft_length"]): p["acceptance_length"] for p in points} == pytest.approx(
        get_acceptance_lengths(ngram)
    )


def test_non_default_match_length_gives_warning(client):
    answer = post_replay(client, build_edit_requests(1), min_match_tokens=7)
    assert answer["drafters"][0]["steps"] == 20 * 8 - 1
    assert answer["warnings"][0]["code"] == "match_differs_from_launch"
    problem = post_replay(client, build_edit_requests(1), 422, engine="trtllm", min_match_tokens=3)
    assert problem["errors"][0]["field"] == "min_match_tokens"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"engine": "sglang", "methods": ["suffix"]}, "methods"),
        ({"methods": ["mtp"]}, "methods.0"),
        ({"max_draft_length": 65}, "max_draft_length"),
        ({"engine_version": "latest"}, "engine_version"),
        ({"requests": []}, "requests"),
        ({"requests": [{"prompt_token_ids": [1], "output_token_ids": [2]}]}, "requests"),
        (
            {
                "requests": [
                    *build_edit_requests(20),
                    {"prompt_token_ids": [True], "output_token_ids": []},
                ]
            },
            "requests.20.prompt_token_ids.0",
        ),
    ],
)
def test_invalid_input_error_names_field(client, fields, field):
    problem = post_replay(client, **{"requests": build_edit_requests(1), "status": 422} | fields)
    assert [item["field"] for item in problem["errors"]] == [field]


def test_token_limit_is_checked_before_replay(client, monkeypatch):
    monkeypatch.delattr("draftwise.api.routes.replay.replay_request")
    body = json.dumps({"requests": [{"prompt_token_ids": [], "output_token_ids": [0]}]})
    body = body.replace("[0]", f"[{'0,' * MAX_REPLAYED_TOKENS}0]")
    response = client.post("/replay", content=body, headers={"Content-Type": "application/json"})
    assert f"at most {MAX_REPLAYED_TOKENS:,}" in response.json()["detail"]


def test_large_replay_runs_in_subprocess_without_logging_tokens(
    database_url, caplog, capsys, monkeypatch
):
    monkeypatch.delattr("draftwise.advisor.replay.Replayer")
    caplog.set_level(logging.DEBUG)
    settings = Settings(database_url=database_url, api_keys=("k",), log_level="debug")
    with TestClient(create_app(settings, use_worker_pool=True)) as client:
        assert post_replay(client, build_edit_requests(20))["drafters"][0]["steps"] == 20 * 59
    assert caplog.records
    assert not re.search(
        r"\b19100\b",
        capsys.readouterr().err + caplog.text + str([vars(record) for record in caplog.records]),
    )


def test_manual_example_matches_service(client):
    page = (ROOT / "docs/method/acceptance.md").read_text(encoding="utf-8")
    example = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])
    ngram, _ = post_replay(client, **example)["drafters"]
    assert (
        f"in {ngram['steps']} steps, so the AL is {get_acceptance_lengths(ngram)['4']}."
        in " ".join(page.split())
    )


def test_client_replay(start_service):
    with Client(start_service()) as client:
        assert client.replay({"requests": build_edit_requests(1)}).drafters[0].steps == 59


@pytest.mark.parametrize(
    "run",
    [
        {"length_by_draft_length": {"2": 1.5}},
        {"length_by_draft_length": {"1": 2.5, "3": 2.6}},
        {"length_by_draft_length": {"3": 2.6}, "acceptance_length": 2},
    ],
)
def test_observed_lengths_must_match_draft_length(isolated_client, run):
    body = QWEN | {"drafter": {"method": "ngram"}, "draft_length": 3, "speculative": run}
    (error,) = isolated_client.post("/observations", json=body).json()["errors"]
    assert error["field"] == "speculative.length_by_draft_length"
