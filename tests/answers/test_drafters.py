import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from tests.request_builders import (
    LLAMA_8B,
    LLAMA_70B,
    build_dense_model,
    build_drafter,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

DFLASH_8B = "z-lab/Qwen3-8B-DFlash-b16"
DSPARK_8B = "deepseek-ai/dspark_qwen3_8b_block7"


@pytest.mark.parametrize(
    ("model", "drafter", "parameters"),
    [
        (LLAMA_8B, build_drafter(checkpoint="yuhuili/EAGLE3-LLaMA3.1-Instruct-8B"), 0.42e9),
        ("Qwen/Qwen3-8B", build_drafter("dflash", checkpoint=DFLASH_8B), 1.05e9),
        ("Qwen/Qwen3-8B", build_drafter("dspark", checkpoint=DSPARK_8B), 1.13e9),
        ("Qwen/Qwen3-8B", build_drafter("external", model="Qwen/Qwen3-0.6B"), 0.596e9),
        ("Qwen/Qwen3-8B", build_drafter("suffix"), 0),
    ],
)
def test_drafter_weight_bytes_match_checkpoint(model, drafter, parameters):
    assert get_recommendation(model, drafters=[drafter]).candidates[
        0
    ].weight_bytes == pytest.approx(2 * parameters, rel=0.02)


def test_mtp_head_has_weights_of_one_moe_layer():
    head = get_recommendation(
        "deepseek-ai/DeepSeek-R1", "h200-sxm", drafters=[build_drafter("mtp")]
    ).candidates[0]
    assert 8 * head.weight_bytes == pytest.approx(257 * 3 * 7168 * 2048, rel=0.06)


def test_draft_time_is_linear_for_serial_and_flat_for_block_drafter():
    answer = get_recommendation("Qwen/Qwen3-8B")
    serial, block = get_curve(answer, "eagle3"), get_curve(answer, "dflash")
    assert serial[6].draft_ms == pytest.approx(6 * serial[1].draft_ms, rel=0.15)
    assert block[6].draft_ms == pytest.approx(block[1].draft_ms, rel=0.05)


def test_external_model_kv_cache_lowers_capacity():
    answer = get_recommendation(
        "Qwen/Qwen3-8B",
        input_tokens=8000,
        drafters=[build_drafter("external", model="Qwen/Qwen3-0.6B")],
    )
    capacity_ratio = get_curve(answer)[3].max_concurrency / answer.baseline.max_concurrency
    assert capacity_ratio == pytest.approx(144 / (144 + 112), rel=0.05)


def test_off_gpu_drafter_costs_explicit_time_and_no_memory():
    off_gpu = build_drafter("external", model="Qwen/Qwen3-4B", draft_token_ms=0.25)
    answer = get_recommendation("Qwen/Qwen3-32B", input_tokens=8000, drafters=[off_gpu])
    assert get_curve(answer)[4].draft_ms == pytest.approx(1.0)
    assert get_curve(answer)[4].max_concurrency == answer.baseline.max_concurrency


def test_block_drafter_defaults_to_trained_block_size():
    assert (
        max(
            get_curve(
                get_recommendation(
                    "Qwen/Qwen3-8B", drafters=[build_drafter("dspark", checkpoint=DSPARK_8B)]
                )
            )
        )
        == 7
    )
    answer = get_recommendation(
        "Qwen/Qwen3-8B",
        drafters=[build_drafter("dspark", checkpoint=DSPARK_8B, draft_lengths=[12, 3])],
    )
    assert list(get_curve(answer)) == [3, 12]
    assert "past_trained_block" in get_warning_codes(answer)


def test_untrained_method_is_predicted_but_not_recommended():
    answer = get_recommendation(build_dense_model())
    untrained = [entry for entry in answer.candidates if not entry.available]
    assert {entry.method for entry in untrained} == {
        "external",
        "mtp",
        "eagle",
        "eagle3",
        "dflash",
        "dspark",
    }
    assert {entry.availability for entry in untrained} == {"not_trained"}
    assert all(len(entry.curve) >= 7 and entry.reason for entry in untrained)
    assert answer.recommendation.method == "suffix"
    assert (
        max(point.speedup for point in get_curve(answer, "dflash").values())
        > answer.recommendation.speedup
    )


def test_sglang_has_no_suffix_decoding():
    answer = get_recommendation(
        engine="sglang", repetition="high", drafters=[build_drafter("suffix")]
    )
    assert (answer.candidates[0].available, answer.recommendation.method) == (False, "none")


def test_trtllm_allows_only_full_dspark_block():
    assert list(get_curve(get_recommendation("Qwen/Qwen3-8B", engine="trtllm"), "dspark")) == [7]


def test_vllm_allows_multiples_of_mtp_module_count():
    answer = get_recommendation(
        "stepfun-ai/Step-3.7-Flash", "h200-sxm", max_draft_length=9, drafters=[build_drafter("mtp")]
    )
    assert list(get_curve(answer)) == [1, 2, 3, 6, 9]


def test_drafter_entry_yields_one_candidate_with_best_checkpoint():
    default_answer = get_recommendation("Qwen/Qwen3-8B")
    best = next(entry for entry in default_answer.candidates if entry.method == "eagle3")
    answer = get_recommendation("Qwen/Qwen3-8B", drafters=[build_drafter(), build_drafter("ngram")])
    assert [(entry.method, entry.checkpoint) for entry in answer.candidates] == [
        ("eagle3", best.checkpoint),
        ("ngram", None),
    ]


@pytest.mark.parametrize(
    ("drafter", "warns"),
    [
        (build_drafter(acceptance={"rate": 0.7}), True),
        (build_drafter(acceptance={"rate": 0.7}, checkpoint="AngelSlim/Qwen3-8B_eagle3"), False),
        (build_drafter("suffix", acceptance={"rate": 0.7}), False),
        (build_drafter(), False),
    ],
)
def test_acceptance_with_ambiguous_checkpoint_warns(drafter, warns):
    answer = get_recommendation(model="Qwen/Qwen3-8B", drafters=[drafter])
    assert ("acceptance_names_no_checkpoint" in get_warning_codes(answer)) == warns


def test_unknown_checkpoint_is_available_with_warning():
    answer = get_recommendation(drafters=[build_drafter(checkpoint="my-org/my-head")])
    assert answer.recommendation.checkpoint == "my-org/my-head"
    assert "unknown_checkpoint" in get_warning_codes(answer)


def test_vocabulary_mismatch_is_not_recommended():
    drafter = build_drafter("external", model="Qwen/Qwen3-0.6B")
    answer = get_recommendation(LLAMA_70B, drafters=[drafter])
    assert answer.recommendation.method == "none"
    assert "incompatible_drafter" in get_warning_codes(answer)


def test_head_config_sets_draft_time():
    def get_draft_ms(draft_vocab_size):
        config = {
            "architectures": ["LlamaForCausalLMEagle3"],
            "hidden_size": 4096,
            "intermediate_size": 14336,
        }
        config |= {
            "num_hidden_layers": 1,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "vocab_size": 128256,
        }
        drafter = build_drafter(
            checkpoint="my-org/my-head", hf_config=config | {"draft_vocab_size": draft_vocab_size}
        )
        return get_curve(get_recommendation(drafters=[drafter]))[1].draft_ms

    read_ms = 1e3 * (128256 - 32000) * 4096 * 2 / 3.35e12
    assert get_draft_ms(128256) - get_draft_ms(32000) == pytest.approx(read_ms, rel=0.25)


def test_explicit_acceptance_length_is_used_exactly():
    answer = get_recommendation(drafters=[build_drafter(lengths={3: 2.6})])
    assert get_curve(answer)[3].acceptance_length == 2.6
    assert answer.candidates[0].acceptance_source.basis == "request"


def test_quantized_model_uses_base_model_drafters():
    assert get_recommendation("Qwen/Qwen3-32B-FP8").recommendation.checkpoint in {
        c.checkpoint for c in get_recommendation("Qwen/Qwen3-32B").candidates
    }


def test_head_config_for_other_target_is_not_recommended():
    config = {
        "architectures": ["LlamaForCausalLMEagle3"],
        "hidden_size": 4096,
        "intermediate_size": 12288,
    }
    config |= {
        "num_hidden_layers": 1,
        "num_attention_heads": 32,
        "vocab_size": 151936,
        "draft_vocab_size": 32000,
    }
    answer = get_recommendation(
        LLAMA_70B, drafters=[build_drafter(checkpoint="my-org/my-head", hf_config=config)]
    )
    assert (answer.recommendation.method, "incompatible_drafter" in get_warning_codes(answer)) == (
        "none",
        True,
    )


def test_decreasing_acceptance_length_warns():
    assert "acceptance_falls_with_length" in get_warning_codes(
        get_recommendation(drafters=[build_drafter(lengths={3: 3.5, 7: 1.5})])
    )


def test_published_drafters_are_compatible_with_their_targets():
    catalog = load_builtin_catalog()
    pairs = [
        (entry, target)
        for entry in catalog.drafters
        for target in filter(catalog.find_model, entry.targets)
    ]
    assert pairs
    for entry, target in pairs:
        drafter = build_drafter(entry.method, checkpoint=entry.name)
        answer = get_recommendation(target, "gb300", drafters=[drafter])
        assert "incompatible_drafter" not in get_warning_codes(answer), entry.name


def test_custom_config_with_catalog_name_warns():
    assert "launch_needs_checkpoint" in get_warning_codes(
        get_recommendation(build_dense_model() | {"name": LLAMA_8B})
    )
    assert "launch_needs_checkpoint" not in get_warning_codes(get_recommendation(LLAMA_8B))


@pytest.mark.parametrize(
    ("model", "split"),
    [
        ("Qwen/Qwen3-8B", {}),
        ("Qwen/Qwen3.5-27B", {"tensor_parallel": 2}),
        ("openai/gpt-oss-120b", {"tensor_parallel": 4, "expert_parallel": 4}),
        (
            "deepseek-ai/DeepSeek-R1",
            {"tensor_parallel": 8, "attention_data_parallel": 8, "expert_parallel": 8},
        ),
    ],
)
def test_drafter_times_are_independent_of_other_candidates(model, split):
    def list_times_ms(candidate):
        return [
            entry
            for point in candidate.curve
            for entry in (point.draft_ms, point.verify_ms, point.ttft_ms)
        ]

    setup = {"concurrency": 24, **split}
    candidates = get_recommendation(model, "h200-sxm", **setup).candidates
    assert len(candidates) >= 7
    for batched in candidates:
        listed = build_drafter(batched.method, checkpoint=batched.checkpoint)
        alone = get_recommendation(model, "h200-sxm", drafters=[listed], **setup).candidates[0]
        assert list_times_ms(batched) == pytest.approx(list_times_ms(alone), rel=1e-9)
