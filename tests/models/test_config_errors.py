import copy
from collections.abc import Iterator
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draftwise.core.errors import InvalidInputError, UnsupportedModelError
from draftwise.core.model.architecture import Architecture
from draftwise.formats.hf_config import read_architecture
from tests.models.samples import SAMPLES, Config, build_config, build_family_config, drop_keys


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (build_config("t5", is_encoder_decoder=True), "is_encoder_decoder"),
        (build_config("bert", architectures=["BertForMaskedLM"]), "architectures"),
        (build_config(architectures=["LlamaForSequenceClassification"]), "architectures"),
        (build_config("diffusion", architectures=["DiffusionModel"]), "architectures"),
        ({"model_type": "mamba", "hidden_size": 64, "state_size": 16}, "state_size"),
        ({"model_type": "gpt2", "n_embd": 768, "n_head": 12}, "model_type"),
        (build_config("jamba", attn_layer_period=8), "attn_layer_period"),
        (build_config("looped", total_steps=4), "total_steps"),
        (build_config("ungated", hidden_act="gelu"), "hidden_act"),
        (build_config("novel", layer_types=["conv", "full_attention"] * 2), "layer_types"),
        (build_config("minimax", attn_type_list=[0, 0, 0, 1]), "attn_type_list"),
        (build_config("mllama_text_model", cross_attention_layers=[1]), "cross_attention_layers"),
        (build_config(draft_vocab_size=32), "draft_vocab_size"),
        (build_config("qwen3", architectures=["DFlashDraftModel"]), "architectures"),
        (build_family_config("gemma4", num_kv_shared_layers=2), "num_kv_shared_layers"),
        (
            build_family_config("nemotron_h", hybrid_override_pattern="MX"),
            "hybrid_override_pattern",
        ),
        (build_family_config("deepseek_v4", compress_ratios=[0, 2, 1, 1]), "compress_ratios"),
    ],
)
def test_unsupported_architecture_error_names_key(config: Config, key: str) -> None:
    with pytest.raises(UnsupportedModelError, match=key) as raised:
        read_architecture(config)
    assert raised.value.field == f"hf_config.{key}"


@pytest.mark.parametrize(
    "keys",
    [
        {"architectures": ["LlamaForCausalLMEagle3"]},
        {"architectures": ["Qwen3DSparkModel"]},
        {"dflash_config": {"block_size": 16}},
        {"eagle_config": {"use_aux_hidden_state": True}},
        {"speculators_config": {"algorithm": "eagle3"}},
        {"backbone_hidden_size": 128},
    ],
)
def test_draft_head_is_refused_as_target(keys: Config) -> None:
    with pytest.raises(UnsupportedModelError) as raised:
        read_architecture(build_config(**keys))
    assert raised.value.field == f"hf_config.{next(iter(keys))}"


@pytest.mark.parametrize(
    ("config", "key"),
    [
        *(
            (build_config(hidden_size=bad), "hidden_size")
            for bad in (True, "64", 0, -1, 6.5, [64], 10**5000)
        ),
        *((build_config(vocab_size=float(bad)), "vocab_size") for bad in ("nan", "inf")),
        (drop_keys(build_config("nemotron"), "intermediate_size"), "intermediate_size"),
        (build_config(num_hidden_layers=1025), "num_hidden_layers"),
        (build_config(num_key_value_heads=3), "num_key_value_heads"),
        (build_config(layer_types=["full_attention"]), "layer_types"),
        (build_config(num_experts_per_tok=2), "num_experts"),
        (build_family_config("mixtral", num_experts_per_tok=9), "num_experts_per_tok"),
        ({"text_config": build_config(head_dim="wide")}, "text_config.head_dim"),
        (build_config(quantization_config="fp8"), "quantization_config"),
    ],
)
def test_invalid_value_error_names_key(config: Config, key: str) -> None:
    with pytest.raises(InvalidInputError, match=key) as raised:
        read_architecture(config)
    assert raised.value.field == f"hf_config.{key}"


QUANTIZATIONS: list[Config] = [
    {},
    {
        "quant_method": "fp8",
        "weight_block_size": [128, 128],
        "modules_to_not_convert": ["gate", "mtp*"],
    },
    {"quant_method": "gptq", "bits": 4, "lm_head": True, "dynamic": {"-:.*attn.*": {}}},
    {
        "quant_algo": "NVFP4",
        "ignore": ["model.layers.1*"],
        "kv_cache_scheme": {"num_bits": 8, "type": "float"},
    },
    {
        "quantization": {
            "quant_algo": "MIXED_PRECISION",
            "quantized_layers": {"lm_head": {"quant_algo": "FP8"}},
        }
    },
    {
        "quant_method": "compressed-tensors",
        "config_groups": {
            "a": {"targets": ["re:.*mlp"], "weights": {"num_bits": 4, "type": "float"}}
        },
    },
]
EDGE_VALUES = [
    0,
    1,
    3,
    -1,
    1024,
    4096,
    4097,
    2**24,
    2**31,
    10**400,
    1e-300,
    "",
    "re:(",
    "*",
    "\ud800",
    "0",
]
LEAVES = (
    st.none() | st.booleans() | st.floats() | st.text(max_size=6) | st.sampled_from(EDGE_VALUES)
)
JSON = (
    LEAVES
    | st.lists(LEAVES, max_size=5)
    | st.dictionaries(st.text("01a", max_size=2), LEAVES, max_size=2)
)
KEYS = sorted(
    {key for family_sample in SAMPLES.values() for key in family_sample.config}
    | {"per_layer_config", "rope_scaling"}
)


def iter_locations(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the container and key of every nested item of the JSON `value`."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_locations(value[key])


@st.composite
def draw_corrupted_files(draw: st.DrawFn) -> tuple[Config, Config]:
    config = copy.deepcopy(SAMPLES[draw(st.sampled_from(sorted(SAMPLES)))].config)
    sidecar, config["quantization_config"] = (
        copy.deepcopy(draw(st.sampled_from(QUANTIZATIONS))) for _ in "ab"
    )
    for _ in range(draw(st.integers(1, 3))):
        container, key = draw(st.sampled_from([*iter_locations(config), *iter_locations(sidecar)]))
        container[key] = draw(JSON)
    if draw(st.booleans()):
        config[draw(st.sampled_from(KEYS))] = draw(JSON)
    return config, sidecar


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(draw_corrupted_files())
def test_corrupted_config_gives_valid_architecture_or_error(files: tuple[Config, Config]) -> None:
    outcome = read_architecture_or_error(*files)
    if isinstance(outcome, Architecture):
        assert Architecture.model_validate_json(outcome.model_dump_json()) == outcome
    else:
        assert outcome.field.startswith(("hf_config", "hf_quant_config"))
        assert len(str(outcome).encode()) < 1000


def read_architecture_or_error(
    config: Config, sidecar: Config
) -> Architecture | InvalidInputError | UnsupportedModelError:
    try:
        return read_architecture(config, sidecar)
    except (InvalidInputError, UnsupportedModelError) as error:
        return error
