import json
from contextlib import suppress
from typing import Any, get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Method
from draftwise.formats.draft_config import read_draft_config
from tests.published_data import PUBLISHED_DATA

Config = dict[str, Any]

LAYER = {
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
}
ONE, FIVE = (LAYER | {"num_hidden_layers": layers, "vocab_size": 1000} for layers in (1, 5))
EAGLE = ONE | {"architectures": ["LlamaForCausalLM"], "draft_vocab_size": 320}
Z_LAB = FIVE | {
    "architectures": ["DFlashDraftModel"],
    "dflash_config": {"block_size": 16, "target_layer_ids": [1, 5, 9]},
}
DEEPSPEC = FIVE | {"architectures": ["Qwen3DSparkModel"], "block_size": 7, "markov_rank": 256}
SPECFORGE = FIVE | {
    "architectures": ["DSparkDraftModel"],
    "block_size": 7,
    "dflash_config": {"markov_rank": 64},
}
SPECULATORS = {
    "speculators_model_type": "dspark",
    "block_size": 8,
    "markov_rank": 256,
    "transformer_layer_config": FIVE,
}
ASSISTANT = {"model_type": "gemma4_assistant", "backbone_hidden_size": 2816, "text_config": FIVE}


def test_eagle3_config_has_draft_vocabulary_and_no_max_length() -> None:
    shape = read_draft_config(EAGLE, "eagle3")
    assert (shape.layers, shape.head_dim, shape.vocab_size, shape.max_draft_length) == (
        1,
        512 // 8,
        320,
        None,
    )


@pytest.mark.parametrize(
    ("config", "method", "max_draft_length"),
    [
        (Z_LAB, "dflash", 15),
        (Z_LAB | {"sample_from_anchor": True}, "dflash", 16),
        (DEEPSPEC, "dspark", 7),
        (DEEPSPEC | {"markov_rank": 0}, "dflash", 7),
        (SPECFORGE, "dspark", 7),
        (SPECULATORS, "dspark", 7),
        (SPECULATORS | {"sample_from_anchor": True}, "dspark", 8),
    ],
)
def test_max_draft_length_depends_on_anchor_sampling(
    config: Config, method: Method, max_draft_length: int
) -> None:
    assert read_draft_config(config, method).max_draft_length == max_draft_length


def test_sliding_window_applies_only_to_listed_layers() -> None:
    config = Z_LAB | {"sliding_window": 2048}
    mixed = read_draft_config(
        config | {"layer_types": ["sliding_attention"] * 4 + ["full_attention"]}, "dflash"
    )
    assert (mixed.window_tokens, mixed.windowed_layers, mixed.feature_taps) == (2048, 4, 3)
    assert (
        read_draft_config(config | {"layer_types": ["full_attention"] * 5}, "dflash").window_tokens
        is None
    )
    assert read_draft_config(config | {"use_sliding_window": False}, "dflash").window_tokens is None


def test_gemma_assistant_reads_target_kv() -> None:
    assert read_draft_config(ASSISTANT, "mtp").reads_target_kv


def test_mla_and_moe_heads_are_detected() -> None:
    assert read_draft_config(EAGLE | {"kv_lora_rank": 512}, "eagle3").latent_attention
    assert read_draft_config(
        ONE | {"kv_lora_rank": 512, "n_routed_experts": 256}, "mtp"
    ).like_target


@pytest.mark.parametrize(
    ("config", "method", "pattern"),
    [
        (Z_LAB, "eagle3", "method.*dflash"),
        (EAGLE, "dflash", "method.*eagle3"),
        (SPECFORGE, "dflash", "method.*dspark"),
        (ASSISTANT, "eagle3", "method.*mtp"),
        (EAGLE, "ngram", "ngram.*hf_config"),
        (EAGLE, "external", "external.*model"),
        (LAYER | {"num_hidden_layers": 16}, "eagle3", "layers.*external"),
        ({"text_config": LAYER | {"num_hidden_layers": 61}}, "mtp", "layers.*hf_config"),
        ({}, "eagle3", r"config\.json"),
        (EAGLE | {"hidden_size": "512"}, "eagle3", "hidden_size"),
        (EAGLE | {"num_attention_heads": -8}, "eagle3", "num_attention_heads"),
        (EAGLE | {"num_key_value_heads": 3}, "eagle3", "3.*8"),
        (DEEPSPEC | {"block_size": 4096}, "dspark", "block_size"),
    ],
)
def test_invalid_head_config_is_rejected(config: Config, method: Method, pattern: str) -> None:
    with pytest.raises(InvalidInputError, match=pattern):
        read_draft_config(config, method)


HEADS = [
    (EAGLE, "eagle3"),
    (Z_LAB, "dflash"),
    (DEEPSPEC, "dspark"),
    (SPECULATORS, "dspark"),
    (ASSISTANT, "mtp"),
]
KEYS = st.sampled_from(
    sorted(
        {k for c, _ in HEADS for k in c} | {"layer_types", "sliding_window", "head_dim", "labels"}
    )
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(head=st.sampled_from(HEADS), overrides=st.dictionaries(KEYS, JSON, max_size=3))
def test_corrupted_config_parses_or_raises_input_error(
    head: tuple[Config, Method], overrides: Config
) -> None:
    with suppress(InvalidInputError):
        assert read_draft_config(head[0] | overrides, head[1]).layers


@pytest.mark.parametrize(("config", "method"), HEADS)
def test_head_is_refused_under_other_methods(config: Config, method: Method) -> None:
    assert read_draft_config(config, method).kv_heads == 2
    for other in {"eagle3", "dflash", "dspark", "mtp", "external", "ngram"} - {method}:
        with pytest.raises(InvalidInputError):
            read_draft_config(config, other)


@pytest.mark.published_data("drafter-configs")
def test_published_head_parses_only_as_its_method() -> None:
    paths = sorted((PUBLISHED_DATA / "drafter-configs").glob("*.json"))
    assert paths
    for path in paths:
        accepted = []
        for method in get_args(Method):
            with suppress(InvalidInputError):
                assert read_draft_config(json.loads(path.read_text()), method).kv_heads
                accepted.append(method)
        assert accepted == [m for m in ("eagle3", "dflash", "dspark") if m in path.name.lower()]


@pytest.mark.published_data("configs")
def test_published_target_is_rejected_as_head() -> None:
    paths = sorted((PUBLISHED_DATA / "configs").glob("*_config.json"))
    assert paths
    for path in paths:
        with pytest.raises(InvalidInputError):
            read_draft_config(json.loads(path.read_text()), "mtp")
