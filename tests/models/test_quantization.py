from typing import Any

import pytest

from draftwise.core.errors import UnsupportedModelError
from draftwise.core.model.layers import AnyLayer, Moe
from draftwise.formats.hf_config import read_architecture
from draftwise.formats.hf_config.quantization import scheme
from draftwise.formats.hf_config.quantization.methods import WEIGHT_ONLY_INT8
from tests.models.samples import Config, build_config, build_family_config

FP8 = {"quant_method": "fp8"}
NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4"}


def count_dtypes(layers: tuple[AnyLayer, ...]) -> dict[str, int]:
    """Count `layers` by kind and dtype, as in `moe:nvfp4/bf16` if shared experts differ."""
    shared = [
        f"/{layer.shared_dtype}" if isinstance(layer, Moe) and layer.shared_dtype else ""
        for layer in layers
    ]
    return {
        f"{layer.kind}:{layer.dtype}{tail}": layer.count
        for layer, tail in zip(layers, shared, strict=True)
    }


def count_config_dtypes(config: Config, quantization: Config) -> dict[str, int]:
    return count_dtypes(read_architecture(config | {"quantization_config": quantization}).layers)


def build_compressed_tensors_config(
    bits: int, kind: str, *, activations: bool = False, **weights: Any
) -> Config:
    group = {"targets": ["Linear"], "weights": {"num_bits": bits, "type": kind, **weights}}
    inputs = {"input_activations": {"num_bits": bits} if activations else None}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group | inputs}}


@pytest.mark.parametrize(
    ("quantization", "dtype"),
    [
        (FP8, "fp8"),
        (FP8 | {"weight_block_size": [128, 128]}, "fp8_block"),
        ({"quant_method": "awq", "bits": 4}, "int4"),
        ({"quant_method": "gptq", "bits": 8}, "int8"),
        (NVFP4, "nvfp4"),
        ({"quant_algo": "W4A16_NVFP4"}, "nvfp4_weight_only"),
        (build_compressed_tensors_config(4, "int"), "int4"),
        (build_compressed_tensors_config(8, "float", strategy="channel"), "fp8"),
        (build_compressed_tensors_config(8, "float", strategy="block"), "fp8_block"),
        (build_compressed_tensors_config(4, "float", group_size=32), "mxfp4"),
        (build_compressed_tensors_config(4, "float", group_size=16), "nvfp4_weight_only"),
        (build_compressed_tensors_config(4, "float", group_size=16, activations=True), "nvfp4"),
    ],
)
def test_quant_method_sets_layer_dtype_but_not_lm_head(quantization: Config, dtype: str) -> None:
    architecture = read_architecture(build_config(quantization_config=quantization))
    assert count_dtypes(architecture.layers) == {f"attention:{dtype}": 4, f"mlp:{dtype}": 4}
    assert architecture.head_dtype == "bf16"


def test_fp16_checkpoint_keeps_dtype() -> None:
    assert read_architecture(build_config(torch_dtype="float16")).weight_dtype == "fp16"


@pytest.mark.parametrize(
    ("entry", "excluded_count"),
    [
        ("self_attn", 12),
        ("model.layers.*.self_attn", 12),
        ("*.self_attn.*", 12),
        ("re:.*self_attn.*", 12),
        (r"re:model\.layers\.\d\.self_attn", 10),
        (r"re:model\.layers\.[0-9]{2}\.self_attn", 2),
        ("model.layers.1.self_attn", 1),
        ("model.language_model.layers.1.self_attn*", 1),
        ("model.layers.1", 1),
        ("model.layers.1.*", 1),
        ("model.layers.1*", 3),
        ("re:self_attn", 0),
        ("attn", 0),
        ("vision_tower.encoder.layers.1.self_attn", 0),
        ("model.layers.1.self_attn.q_norm", 0),
    ],
)
def test_exclusion_pattern_matches_expected_layers(entry: str, excluded_count: int) -> None:
    counts = count_config_dtypes(build_config(num_hidden_layers=12), NVFP4 | {"ignore": [entry]})
    assert counts.get("attention:bf16", 0) == excluded_count


def test_excluding_router_keeps_gate_projection_quantized() -> None:
    counts = count_config_dtypes(
        build_family_config("glm4_moe"),
        FP8 | {"modules_to_not_convert": ["gate", "model.layers.0.mlp.gate"]},
    )
    assert counts == {"attention:fp8": 4, "mlp:fp8": 1, "moe:fp8": 3}


def test_partly_quantized_layer_uses_majority_dtype() -> None:
    minority = read_architecture(
        build_config(quantization_config=FP8 | {"ignored_layers": ["k_proj", "v_proj"]})
    )
    assert "attention:fp8" in count_dtypes(minority.layers)
    assert len(minority.approximations) == 1
    assert "attention:bf16" in count_config_dtypes(
        build_config(), FP8 | {"ignored_layers": ["q_proj", "o_proj"]}
    )


def test_shared_experts_and_mtp_head_have_separate_dtypes() -> None:
    sidecar = {"quantization": NVFP4 | {"exclude_modules": ["*shared_experts*", "model.layers.4*"]}}
    architecture = read_architecture(build_family_config("deepseek_v3"), sidecar)
    assert count_dtypes(architecture.layers)["moe:nvfp4/bf16"] == 3
    assert architecture.mtp is not None
    assert count_dtypes(architecture.mtp.layers) == {"latent_attention:bf16": 1, "moe:bf16": 1}


def test_inline_and_sidecar_quantization_give_same_layers() -> None:
    config = build_family_config(
        "glm4_moe", quantization_config=NVFP4 | {"ignore": ["*self_attn*"]}
    )
    sidecar = {"quantization": {"quant_algo": "NVFP4", "exclude_modules": ["*self_attn*"]}}
    expected = {"attention:bf16": 4, "mlp:nvfp4": 1, "moe:nvfp4": 3}
    assert count_dtypes(read_architecture(config).layers) == expected
    assert count_dtypes(read_architecture(config, sidecar).layers) == expected
    assert (
        count_dtypes(read_architecture(build_family_config("glm4_moe"), sidecar).layers) == expected
    )


def test_mxfp4_applies_only_to_routed_experts() -> None:
    assert set(count_config_dtypes(build_family_config("gpt_oss"), {"quant_method": "mxfp4"})) == {
        "attention:bf16",
        "moe:mxfp4",
    }


def test_expert_dtype_overrides_fp8_for_routed_experts() -> None:
    assert (
        count_config_dtypes(build_family_config("deepseek_v4", expert_dtype="fp4"), FP8)[
            "moe:mxfp4/fp8"
        ]
        == 4
    )


def test_gptq_negative_patterns_exclude_modules() -> None:
    quantization = {"quant_method": "gptq", "bits": 4, "dynamic": {"-:.*attn.*": {}}}
    assert count_config_dtypes(build_config(), quantization) == {"attention:bf16": 4, "mlp:int4": 4}


def test_mixed_precision_quantizes_only_listed_modules() -> None:
    listed = {
        "model.layers.1.mlp.experts": "NVFP4",
        "model.layers.0.mlp.up_proj": "FP8",
        "lm_head": "FP8",
    }
    quantization = {
        "quant_algo": "MIXED_PRECISION",
        "kv_cache_quant_algo": "FP8",
        "quantized_layers": {name: {"quant_algo": algorithm} for name, algorithm in listed.items()},
    }
    architecture = read_architecture(
        build_family_config("glm4_moe"), {"quantization": quantization}
    )
    assert count_dtypes(architecture.layers) == {
        "attention:bf16": 4,
        "mlp:fp8": 1,
        "moe:nvfp4/bf16": 1,
        "moe:bf16": 2,
    }
    assert (architecture.head_dtype, architecture.kv_dtype) == ("fp8", "fp8")


@pytest.mark.parametrize(
    ("quantization", "key"),
    [
        ({"quant_method": "bitsandbytes"}, "quant_method"),
        ({"quant_method": "gptq", "bits": 3}, "bits"),
        ({"quant_algo": "FP6"}, "quant_algo"),
        (FP8 | {"ignore": ["re:(?!mlp).*"]}, "ignore"),
        (FP8 | {"ignore": ["re:(("]}, "ignore"),
        (FP8 | {"ignore": ["re:((a{99}){99}){99}"]}, "ignore"),
    ],
)
def test_unsupported_format_or_pattern_is_refused(quantization: Config, key: str) -> None:
    with pytest.raises(UnsupportedModelError) as raised:
        read_architecture(build_config(quantization_config=quantization))
    assert raised.value.field == f"hf_config.quantization_config.{key}"


@pytest.mark.parametrize(
    "entry", ["re:(.*)*!", "re:(.|.)+!", "*e" * 100 + "!", "model.layers.0" + "*p" * 100 + "!"]
)
def test_catastrophic_backtracking_pattern_terminates(entry: str) -> None:
    assert count_config_dtypes(build_config(), FP8 | {"ignore": [entry]}) == {
        "attention:fp8": 4,
        "mlp:fp8": 4,
    }


def test_matching_stops_at_cpu_timeout(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(scheme, "MAX_MATCHING_CPU_S", 0.02)
    globs = [
        f"model.layers.{layer}.*{layer}x{number}*" for layer in range(1024) for number in range(20)
    ]
    config = build_family_config(
        "glm4_moe", num_hidden_layers=1024, quantization_config=FP8 | {"ignore": globs}
    )
    with pytest.raises(UnsupportedModelError) as raised:
        read_architecture(config)
    assert raised.value.field == "hf_config.quantization_config"


@pytest.mark.parametrize(
    ("quantization", "is_approximated"),
    [
        ({"quant_method": "gptq", "bits": 8}, True),
        (build_compressed_tensors_config(8, "int"), True),
        (build_compressed_tensors_config(8, "int", activations=True), False),
        ({"quant_method": "gptq", "bits": 4}, False),
    ],
)
def test_weight_only_int8_reports_approximation(
    quantization: Config, is_approximated: bool
) -> None:
    approximations = read_architecture(
        build_config(quantization_config=quantization)
    ).approximations
    assert approximations == ((WEIGHT_ONLY_INT8,) if is_approximated else ())


def test_requantized_fp8_checkpoint_keeps_unlisted_modules_in_fp8():
    listed = {"model.layers.1.mlp.experts": {"quant_algo": "NVFP4"}}
    quantization = FP8 | {"quant_algo": "MIXED_PRECISION", "quantized_layers": listed}
    expected = {"attention:fp8": 4, "mlp:fp8": 1, "moe:nvfp4/fp8": 1, "moe:fp8": 2}
    assert (
        count_config_dtypes(
            build_family_config("glm4_moe"), quantization | {"ignore": ["self_attn"]}
        )
        == expected
    )


def test_mxfp8_is_approximated_as_block_scaled_fp8():
    architecture = read_architecture(build_config(quantization_config={"quant_algo": "MXFP8"}))
    assert count_dtypes(architecture.layers) == {"attention:fp8_block": 4, "mlp:fp8_block": 4}
    assert len(architecture.approximations) == 1
