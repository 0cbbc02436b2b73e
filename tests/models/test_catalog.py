import re

import pytest

from draftwise.catalog.acceptance import load_builtin_acceptance
from draftwise.catalog.drafters import load_builtin_drafters
from draftwise.catalog.gpus import load_builtin_gpus
from draftwise.catalog.models import load_builtin_models
from draftwise.formats.hf_config import read_architecture
from tests.models.samples import build_config, compute_cache_bytes
from tools.accuracy.runs import load_measured_models, load_published_runs

MODELS = {entry.name: entry.architecture for entry in load_builtin_models()}
GPUS = {entry.name: entry for entry in load_builtin_gpus()}


def test_documented_gpus_exist() -> None:
    assert set(GPUS) >= {
        *("a100-sxm-40gb", "a100-sxm-80gb", "a100-pcie-80gb", "a10g", "l4", "l40s", "h100-sxm"),
        *(
            "h100-sxm-94gb",
            "h100-pcie",
            "h100-nvl",
            "h200-sxm",
            "h20",
            "gh200-96gb",
            "b200",
            "b300",
        ),
        *("gb200", "gb300", "rtx-pro-6000", "rtx-4090", "rtx-5090"),
    }


def test_gpu_names_and_aliases_are_unique() -> None:
    spellings = [
        re.sub(r"\W", "", name.lower())
        for gpu in GPUS.values()
        for name in (gpu.name, *gpu.aliases)
    ]
    assert len(spellings) == len(set(spellings))


@pytest.mark.parametrize("name", GPUS)
def test_dense_fp8_tflops_are_twice_bf16(name: str) -> None:
    """A value with 2:4 sparsity in either field would break the ratio."""
    gpu = GPUS[name]
    expected = None if gpu.generation == "ampere" else pytest.approx(2 * gpu.tflops.bf16, rel=0.02)
    assert gpu.tflops.fp8 == expected
    assert (gpu.tflops.fp4 is not None) == (
        gpu.generation == "blackwell" or gpu.architecture == "gfx950"
    )


def test_entries_have_sources_and_unique_names() -> None:
    assert all(gpu.sources for gpu in load_builtin_gpus())
    assert all(model.sources for model in load_builtin_models())
    assert len({name.lower() for name in MODELS}) == len(load_builtin_models()) >= 60


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("meta-llama/Llama-3.3-70B-Instruct", 70.6),
        ("meta-llama/Llama-3.2-3B-Instruct", 3.21),
        ("Qwen/Qwen2.5-0.5B-Instruct", 0.49),
        ("Qwen/Qwen2.5-72B-Instruct", 72.7),
        ("Qwen/Qwen1.5-MoE-A2.7B", 14.3),
        ("Qwen/Qwen3.5-9B", 9),
        ("deepseek-ai/DeepSeek-V2-Lite-Chat", 15.7),
        ("google/gemma-2-9b-it", 9.24),
        ("google/gemma-3-27b-it", 27),
        ("google/gemma-4-12B-it", 12),
        ("inclusionAI/Ling-flash-2.0", 103),
        ("microsoft/Phi-4-mini-instruct", 3.8),
        ("mistralai/Mistral-Small-3.1-24B-Instruct-2503", 23.6),
        ("mistralai/Mistral-Small-4-119B-2603", 119),
        ("zai-org/GLM-4.5-Air", 106),
        ("zai-org/GLM-4.7", 355),
        ("arcee-ai/Trinity-Large-Thinking", 398),
        ("baidu/ERNIE-4.5-300B-A47B-PT", 300),
        ("ByteDance-Seed/Seed-OSS-36B-Instruct", 36),
        ("meta-models/Muse-Spark-Open-816B-A42B-NVFP4", 816),
        ("mistralai/Mistral-Large-3-675B-Instruct-2512", 675),
        ("nvidia/NVIDIA-Nemotron-Nano-9B-v2", 9),
        ("poolside/Laguna-S-2.1", 235 / 2),
        ("Qwen/Qwen3.8-2.4T-A95B", 2400),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B", 1.78),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B", 32.76),
        ("Qwen/Qwen2.5-Coder-7B-Instruct", 7.61),
    ],
)
def test_parameter_count_matches_published(name: str, billions: float) -> None:
    assert MODELS[name].total_parameters == pytest.approx(billions * 1e9, rel=0.015)


@pytest.mark.parametrize(
    ("name", "kib"),
    [
        ("meta-llama/Llama-3.1-8B-Instruct", 128),
        ("Qwen/Qwen3-0.6B", 112),
        ("Qwen/Qwen3-235B-A22B", 188),
    ],
)
def test_kv_cache_bytes_per_token(name: str, kib: int) -> None:
    assert compute_cache_bytes(MODELS[name], 1) == kib * 1024


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        (r"(-|NV)FP4(-\w+)?", "nvfp4"),
        (r"MXFP4(-\w+)?", "mxfp4"),
        (r"(?<!FP4-)FP8(-\w+)?", "fp8"),
        (r"AWQ|I(nt|NT)4|w4a16-ct", "int4"),
        (r"w8a8", "int8"),
        (r"BF16|-it", "bf16"),
    ],
)
def test_weight_dtype_matches_name_suffix(suffix: str, dtype: str) -> None:
    matching_models = [model for name, model in MODELS.items() if re.search(f"({suffix})$", name)]
    assert {model.weight_dtype for model in matching_models} == {dtype}


@pytest.mark.parametrize(
    ("name", "model_type", "sizes"),
    [
        ("meta-llama/Llama-3.1-8B-Instruct", "llama", (32, 14336)),
        ("Qwen/Qwen3-8B", "qwen3", (36, 12288)),
    ],
)
def test_catalog_layers_match_config_reader(name, model_type, sizes) -> None:
    config = build_config(model_type, num_hidden_layers=sizes[0], intermediate_size=sizes[1])
    config |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    assert read_architecture(config | {"hidden_size": 4096}).layers == MODELS[name].layers


def test_mtp_head_requires_mtp_weights() -> None:
    assert MODELS["Qwen/Qwen3-Next-80B-A3B-Instruct"].mtp
    assert not MODELS["Qwen/Qwen3-Coder-Next"].mtp
    assert not MODELS["MiniMaxAI/MiniMax-M2.5"].mtp


def test_supported_measured_models_are_in_catalog() -> None:
    measured = {row.model for row in (*load_published_runs(), *load_builtin_acceptance())}
    assert len(measured) > 30
    assert measured - MODELS.keys() - load_measured_models().keys() <= {"Qwen/Qwen3.8-Flash-Next"}


def test_supported_drafter_targets_are_in_catalog() -> None:
    targets = {target for drafter in load_builtin_drafters() for target in drafter.targets}
    has_ngram_memory_tables = "deepseek-ai/DeepSeek-V4.1-Flash"
    assert len(targets) > 30
    assert targets - MODELS.keys() <= {has_ngram_memory_tables}
