"""Drafters on targets that they were not trained for, and EAGLE-1 and -2."""

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.client import Client
from draftwise.core.errors import InvalidInputError, UnknownNameError
from draftwise.formats.draft_config import read_draft_config
from tests.cli.runner import get_json_answer
from tests.models.samples import build_config
from tests.request_builders import (
    CONFIG,
    LLAMA_8B,
    build_drafter,
    build_request,
    get_recommendation,
)

HEAD = "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B"
EAGLE_HEAD = "yuhuili/EAGLE-LLaMA3.1-Instruct-8B"
OTHER_MODEL_CODE = "drafter_for_another_model"


def get_warning_codes(response):
    return {warning.code for warning in response.warnings}


def predict_at_length_3(model, method="eagle3", **fields):
    response = get_recommendation(
        model, drafters=[build_drafter(method, draft_lengths=[3], **fields)]
    )
    return response, response.candidates[0].curve[0]


def assert_lower_and_wider(point, reference):
    (low, high), (reference_low, reference_high) = (
        point.speedup_interval,
        reference.speedup_interval,
    )
    assert 0.96 < point.acceptance_length / reference.acceptance_length < 1
    assert low < 0.8 * reference_low
    assert high - low > reference_high - reference_low
    assert high <= reference_high


@pytest.mark.parametrize(
    ("base", "method"),
    [(LLAMA_8B, "eagle3"), ("Qwen/Qwen3.5-27B", "mtp"), ("Qwen/Qwen3-32B", "external")],
)
def test_fine_tune_discounts_base_model_drafters(base, method):
    tuned, point = predict_at_length_3({"name": "acme/support", "base_model": base}, method)
    original, reference = predict_at_length_3(base, method)
    assert tuned.candidates[0].available
    assert_lower_and_wider(point, reference)
    assert OTHER_MODEL_CODE in get_warning_codes(tuned) - get_warning_codes(original)
    assert tuned.launch.command[2] == "acme/support"


def test_same_shape_model_discounts_head():
    distilled, point = predict_at_length_3(
        "deepseek-ai/DeepSeek-R1-Distill-Llama-8B", checkpoint=HEAD
    )
    assert_lower_and_wider(point, predict_at_length_3(LLAMA_8B, checkpoint=HEAD)[1])
    assert OTHER_MODEL_CODE in get_warning_codes(distilled)
    assert distilled.candidates[0].acceptance_source.basis == "mechanism"


@pytest.mark.parametrize(
    ("model", "drafter_request"),
    [
        ("nvidia/Llama-3.1-8B-Instruct-NVFP4", build_drafter(checkpoint=HEAD)),
        ({"name": "acme/Llama-3.1-8B-Instruct-AWQ", "base_model": LLAMA_8B}, build_drafter()),
        ({"name": "acme/support", "base_model": LLAMA_8B}, build_drafter("ngram")),
        (
            {"name": "acme/support", "base_model": LLAMA_8B},
            build_drafter(checkpoint="acme/own-head"),
        ),
        ({"name": "acme/support", "base_model": LLAMA_8B}, build_drafter(rate=0.8)),
    ],
    ids=["a quantized copy", "one with a base", "a lookup", "its own head", "a measured head"],
)
def test_no_discount_without_target_mismatch(model, drafter_request):
    one, base = (
        get_recommendation(item, drafters=[drafter_request | {"draft_lengths": [3]}])
        for item in (model, LLAMA_8B)
    )
    assert OTHER_MODEL_CODE not in get_warning_codes(one)
    lengths = (item.candidates[0].curve[0].acceptance_length for item in (one, base))
    assert next(lengths) == pytest.approx(next(lengths), rel=0.05)


def test_same_name_head_of_other_publisher_is_distinct():
    bases = {
        publisher: get_recommendation(
            "moonshotai/Kimi-K3",
            "b200",
            drafters=[build_drafter("dspark", checkpoint=f"{publisher}/Kimi-K3-DSpark")],
        )
        .candidates[0]
        .acceptance_source.basis
        for publisher in ("Inferact", "RadixArk", "/mirror")
    }
    assert bases == {"Inferact": "checkpoint", "RadixArk": "model", "/mirror": "checkpoint"}


def test_base_model_must_exist_and_match_hidden_size():
    with pytest.raises(UnknownNameError) as unknown:
        get_recommendation({"name": "acme/support", "base_model": "Llama-3.3-70B"})
    with pytest.raises(InvalidInputError, match="hidden size") as other:
        get_recommendation({"hf_config": CONFIG, "base_model": "Qwen/Qwen3-0.6B"})
    assert unknown.value.field == other.value.field == "model.base_model"


def test_lora_config_error_names_base_model():
    with pytest.raises(InvalidInputError, match="base_model"):
        get_recommendation({"hf_config": {"peft_type": "LORA", "r": 16}})


def test_cli_accepts_base_model():
    response = get_json_answer("recommend acme/support --base-model 'qwen3 8b' --gpu h100-sxm")
    assert response["launch"]["command"][2] == "acme/support"
    assert response["recommendation"]["checkpoint"]


@pytest.mark.parametrize("size", ["405B", "405B-Instruct"])
def test_large_model_selects_draft_model_of_same_family(size):
    best = get_recommendation(f"meta-llama/Llama-3.1-{size}", "h200-sxm").recommendation
    assert best.checkpoint == "meta-llama/Llama-3.2-1B" + size.removeprefix("405B")
    assert best.speedup > 2


def test_draft_models_share_target_vocabulary():
    catalog = load_builtin_catalog()
    draft_models = [entry for entry in catalog.drafters if entry.method == "external"]
    assert draft_models
    for entry in draft_models:
        models = [catalog.get_model(name).architecture for name in (entry.name, *entry.targets)]
        assert len({model.vocab_size for model in models}) == 1, entry.name


def test_quantized_model_finds_matching_drafters():
    found = load_builtin_catalog().list_drafters
    assert found("hugging-quants/Meta-Llama-3.1-8B-Instruct-AWQ-INT4") == found(LLAMA_8B)
    assert [item.name for item in found("poolside/Laguna-S-2.1-FP8")] == [
        "poolside/Laguna-S-2.1-DFlash-FP8"
    ]


def test_eagle_weight_bytes_and_acceptance():
    response, point = predict_at_length_3(LLAMA_8B, "eagle")
    layer = 2 * 4096 * (4096 + 1024) + 3 * 4096 * 14336
    assert response.candidates[0].weight_bytes == 2 * (layer + 2 * 4096**2)
    assert response.candidates[0].checkpoint == EAGLE_HEAD
    assert 1.8 < point.acceptance_length < 0.9 * predict_at_length_3(LLAMA_8B)[1].acceptance_length


def test_eagle_launch_flags_by_engine():
    vllm, sglang, trtllm = (
        get_recommendation(
            "meta-llama/Meta-Llama-3-8B-Instruct", engine=engine, drafters=[build_drafter("eagle")]
        )
        for engine in ("vllm", "sglang", "trtllm")
    )
    assert vllm.launch.speculative_config["method"] == "eagle"
    assert "--speculative-algorithm EAGLE " in sglang.launch.shell
    assert not trtllm.candidates[0].available


@pytest.mark.parametrize(
    ("keys", "method", "wrong"),
    [
        ({"architectures": ["LlamaForCausalLMEagle"]}, "eagle", "eagle3"),
        ({"architectures": ["LlamaForCausalLMEagle"], "draft_vocab_size": 32}, "eagle3", "eagle"),
    ],
)
def test_eagle_and_eagle3_configs_are_distinguished(keys, method, wrong):
    assert read_draft_config(build_config(**keys), method).layers == 4
    with pytest.raises(InvalidInputError, match=f"a head for {method},"):
        read_draft_config(build_config(**keys), wrong)


def test_observed_eagle_head_competes_by_default(start_service):
    model = "meta-llama/Llama-2-7b-chat-hf"
    run = {
        "drafter": {"method": "eagle"},
        "draft_length": 3,
        "speculative": {"acceptance_length": 2},
    }
    with Client(start_service()) as service:
        service.add_observation(build_request(model, **run))
        assert service.observations()[0].drafter.method == "eagle"
        assert service.recommend(build_request(model)).recommendation.method == "eagle"
