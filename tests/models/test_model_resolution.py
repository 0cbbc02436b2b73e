"""Copies of catalog models, and names that contradict a shape."""

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import InvalidInputError, UnknownNameError
from tests.cli.runner import get_json_answer
from tests.request_builders import (
    LLAMA_8B,
    LLAMA_70B,
    build_drafter,
    build_request,
    get_recommendation,
    get_warning_codes,
)

QWEN_8B, QWEN_14B, QWEN_32B = "Qwen/Qwen3-8B", "Qwen/Qwen3-14B", "Qwen/Qwen3-32B"
QWEN_14B_CONFIG = {
    "model_type": "qwen3",
    "hidden_size": 5120,
    "num_hidden_layers": 40,
    "num_attention_heads": 40,
    "num_key_value_heads": 8,
    "intermediate_size": 17408,
    "vocab_size": 151936,
}
HEAD_32B = "RedHatAI/Qwen3-32B-speculator.eagle3"


def list_checkpoints(answer):
    return {candidate.checkpoint for candidate in answer.candidates}


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("unsloth/Llama-3.3-70B-Instruct", LLAMA_70B),
        ("models/Qwen3-8B", QWEN_8B),
        ("/mnt/Qwen3-8B-FP8/", "Qwen/Qwen3-8B-FP8"),
        ("D:\\models\\Qwen3-8B", QWEN_8B),
        ("/hub/models--unsloth--Qwen3.8-27B-NVFP4/snapshots/0a1b", "unsloth/Qwen3.8-27B-NVFP4"),
    ],
)
def test_copy_is_priced_as_original_and_keeps_its_name(name, original):
    copy, expected = get_recommendation(name), get_recommendation(original)
    assert (copy.baseline, copy.candidates) == (expected.baseline, expected.candidates)
    assert copy.launch.command[2] == name
    assert get_warning_codes(copy) - get_warning_codes(expected) == {"model_assumed_copy"}


def test_inexact_directory_name_gets_original_drafters():
    copy = get_recommendation("/models/llama3.1_8b_instruct")
    assert list_checkpoints(copy) == list_checkpoints(get_recommendation(LLAMA_8B))


def test_copy_serves_as_draft_model_and_base():
    draft_model = "unsloth/Llama-3.2-1B-Instruct"
    answer = get_recommendation(
        {"name": "acme/chat", "base_model": "unsloth/Llama-3.1-8B-Instruct"},
        drafters=[build_drafter("external", checkpoint=draft_model)],
    )
    assert list_checkpoints(answer) == {draft_model}
    assert answer.candidates[0].weight_bytes == pytest.approx(2 * 1.236e9, rel=0.02)


@pytest.mark.parametrize("name", ["acme/Qwen3.8-27B-NVFP4", "acme/Qwen3-8B-sft", "Qwen3-8B/last"])
def test_ambiguous_or_unknown_last_component_is_rejected(name):
    with pytest.raises(UnknownNameError):
        get_recommendation(name)


@pytest.mark.parametrize(
    ("name", "served"), [("qwen3 8b", QWEN_8B), ("/no/such/Qwen3-8B", "/no/such/Qwen3-8B")]
)
def test_name_resolves_alike_in_every_interface(client, name, served):
    answer = client.post("/recommend", json=build_request(name)).json()
    assert answer["launch"]["command"][2] == served
    assert get_json_answer("recommend --gpu h100-sxm", name)["launch"] == answer["launch"]
    page = client.get("/", params={"model": name, "gpu": "h100-sxm"})
    assert f"vllm serve {served}" in page.text


@pytest.mark.parametrize("fields", [{"hf_config": QWEN_14B_CONFIG}, {"base_model": QWEN_14B}])
def test_inexact_name_in_model_object_gives_full_id(fields):
    assert get_recommendation({"name": "qwen3 14b"} | fields).launch.command[2] == QWEN_14B


@pytest.mark.parametrize(
    ("model", "field"),
    [
        ({"name": "llama 3.1 8b instruct", "base_model": QWEN_32B}, "base_model"),
        ({"name": "unsloth/Qwen3-14B", "base_model": QWEN_32B}, "base_model"),
        ({"name": LLAMA_8B, "base_model": "mistralai/Mistral-7B-Instruct-v0.3"}, "base_model"),
        ({"hf_config": QWEN_14B_CONFIG, "base_model": QWEN_32B}, "base_model"),
        ({"hf_config": QWEN_14B_CONFIG, "name": QWEN_32B}, "name"),
    ],
)
def test_name_that_contradicts_shape_is_rejected(client, model, field):
    response = client.post("/recommend", json=build_request(model))
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, f"model.{field}")


@pytest.mark.parametrize("target", [QWEN_14B, LLAMA_70B])
def test_head_of_another_shape_is_rejected(target):
    with pytest.raises(InvalidInputError) as raised:
        get_recommendation(target, drafters=[build_drafter(checkpoint=HEAD_32B)])
    assert raised.value.field == "drafters.0.checkpoint"


def test_directory_name_selects_no_head_of_another_shape():
    answer = get_recommendation({"hf_config": QWEN_14B_CONFIG, "name": "/pruned/Qwen3-32B"})
    assert HEAD_32B in list_checkpoints(get_recommendation(QWEN_32B)) - list_checkpoints(answer)


def test_command_with_head_of_another_depth_is_not_priced():
    config = f'{{"method": "eagle3", "model": "{HEAD_32B}", "num_speculative_tokens": 3}}'
    command = f"vllm serve {QWEN_14B} --speculative-config '{config}'"
    answer = get_recommendation(None, command=command)
    assert answer.assessment.status == "unknown"
    assert HEAD_32B not in answer.launch.edited


def test_model_name_is_suggested_before_organization_match():
    with pytest.raises(UnknownNameError) as raised:
        load_builtin_catalog().get_model("mistral 7b")
    assert raised.value.suggestions[:2] == [
        "mistralai/Mistral-7B-Instruct-v0.1",
        "mistralai/Mistral-7B-Instruct-v0.3",
    ]
