"""Lookup of catalog entries by inexact names, and catalog search."""

import json
from dataclasses import replace

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.client import Client, RecommendAnswer
from draftwise.core.errors import UnknownNameError
from tests.cli.mocks import Reply, reply_in_sequence, start_mock_server
from tests.cli.runner import get_json_answer, run_cli
from tests.request_builders import LLAMA_8B, LLAMA_70B, build_request, get_recommendation


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("Llama-3.3-70B-Instruct", LLAMA_70B),
        ("llama 3.3 70b instruct", LLAMA_70B),
        ("Meta Llama 3.3 70B Instruct", LLAMA_70B),
        ("meta-llama/Meta-Llama-3.1-8B-Instruct", LLAMA_8B),
        ("Qwen 3 8B", "Qwen/Qwen3-8B"),
        ("qwen3_8b", "Qwen/Qwen3-8B"),
        ("Qwen3\u20118B", "Qwen/Qwen3-8B"),
        ("Qwen / Qwen3-8B", "Qwen/Qwen3-8B"),
        ("Qwen3-8B-FP8", "Qwen/Qwen3-8B-FP8"),
        ("https://huggingface.co/Qwen/Qwen3-8B", "Qwen/Qwen3-8B"),
        ("huggingface.co/Qwen/Qwen3-8B/blob/main/config.json", "Qwen/Qwen3-8B"),
        ("https://hf.co/Qwen/Qwen3-8B?library=vllm", "Qwen/Qwen3-8B"),
        ("Nemotron-3-Super-120B-A12B-FP8", "nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-FP8"),
        ("Llama-3.3-Nemotron-Super-49B-v1", "nvidia/Llama-3_3-Nemotron-Super-49B-v1"),
    ],
)
def test_unambiguous_model_name_resolves(query, name):
    assert load_builtin_catalog().get_model(query).name == name


def test_launch_command_uses_canonical_hub_id():
    assert " Qwen/Qwen3-8B " in get_recommendation("qwen3 8b").launch.shell


@pytest.mark.parametrize(
    ("query", "expected_suggestions"),
    [
        ("Llama-3.3-70B", [LLAMA_70B]),
        ("llama 3.3 70b", [LLAMA_70B]),
        ("Qwen3.8-27B-NVFP4", ["Inferact/Qwen3.8-27B-NVFP4", "unsloth/Qwen3.8-27B-NVFP4"]),
        ("someone-else/Qwen3-8B", ["Qwen/Qwen3-8B"]),
        ("Qwen/Qwem3-14B", ["Qwen/Qwen3-14B"]),
    ],
)
def test_unknown_name_suggests_containing_names_first(query, expected_suggestions):
    with pytest.raises(UnknownNameError) as raised:
        load_builtin_catalog().get_model(query)
    assert raised.value.suggestions[: len(expected_suggestions)] == expected_suggestions


def test_custom_model_makes_short_name_ambiguous():
    catalog = load_builtin_catalog()
    custom_model = catalog.get_model("Qwen/Qwen3-8B").model_copy(update={"name": "acme/Qwen3-8B"})
    both = replace(catalog, models=[*catalog.models, custom_model])
    assert [both.match_model(name) for name in ("Qwen3-8B", "acme/qwen3 8b")] == [
        None,
        custom_model,
    ]


@pytest.mark.parametrize(
    ("path", "search", "included", "excluded"),
    [
        ("/models", "70b LLAMA 3.3", LLAMA_70B, LLAMA_8B),
        ("/gpus", "H100 pcie", "h100-pcie", "h100-sxm"),
        ("/drafters", "Qwen3-30B-A3B eagle3", "AngelSlim/Qwen3-a3B_eagle3", "Qwen/Qwen3-0.6B"),
    ],
)
def test_search_matches_all_words(client, path, search, included, excluded):
    page = client.get(path, params={"search": search}).json()
    names = [entry["name"] for entry in page["items"]]
    assert (included in names, excluded in names, page["total"]) == (True, False, len(names))
    later = client.get(path, params={"search": search, "offset": 1}).json()
    assert later["items"] == page["items"][1:]


def test_client_and_cli_search(start_service):
    url, names = start_service(), ["openai/gpt-oss-120b", "openai/gpt-oss-20b"]
    with Client(url) as service:
        assert [model.name for model in service.models(search="openai")] == names
        assert service.drafters(search="no such drafter") == []
    assert run_cli("catalog models --search openai").stdout.split() == names
    assert get_json_answer("catalog gpus --search l40s --url", url) == get_json_answer(
        "catalog gpus --search l40s"
    )


def test_client_accepts_unknown_enum_values(client):
    later = client.post("/recommend", json=build_request()).json()
    later["recommendation"]["method"] = later["candidates"][0]["method"] = "oracle"
    later["deployment"]["weight_dtype"] = "fp2"
    with (
        start_mock_server(reply_in_sequence(Reply(text=json.dumps(later)))) as mock,
        Client(mock.url) as service,
    ):
        parsed = service.recommend(build_request())
    assert isinstance(parsed, RecommendAnswer)
    assert (parsed.recommendation.method, parsed.deployment.weight_dtype) == ("oracle", "fp2")
    assert json.loads(parsed.model_dump_json()) == later
