from collections import defaultdict

import pytest

from draftwise.calibration.held_out_errors import FOLD_COUNT
from draftwise.calibration.sample_table import KERNEL_TRAITS as FITTED_KINDS
from draftwise.collect.errors import CollectError
from draftwise.collect.layer_shapes import DEFAULT_LAYER_SHAPES, add_default_shapes
from draftwise.collect.model_config import read_layer_shapes
from draftwise.collect.plan import build_plan
from draftwise.collect.shapes import (
    KERNEL_KINDS,
    AllReduceShape,
    AttentionShape,
    GemmShape,
    build_sample,
)
from tools.calibrations.fit import MIN_SAMPLES

H100_MULTIPROCESSORS = 132


def build_h100_plan(layers=DEFAULT_LAYER_SHAPES, gpus=8):
    return build_plan(layers, ("bf16", "fp8"), H100_MULTIPROCESSORS, gpus)


def test_service_predicts_every_planned_kernel(client):
    kernels = [build_sample(kernel, 1) for kernel in build_h100_plan()]
    for kernel in kernels:
        del kernel["latency_us"]
    for start in range(0, len(kernels), 500):
        body = {"gpu": "h100-sxm", "engine": "vllm", "kernels": kernels[start : start + 500]}
        response = client.post("/timings", json=body)
        assert response.status_code == 200, response.text


@pytest.mark.parametrize("single_model", [False, True])
def test_every_table_has_enough_shapes_for_holdout(single_model, config_file):
    config = config_file(num_experts=8, num_experts_per_tok=2)
    tables = defaultdict(list)
    for kernel in build_h100_plan(
        add_default_shapes(read_layer_shapes(config, 4)) if single_model else DEFAULT_LAYER_SHAPES
    ):
        sample = build_sample(kernel, 1)
        shape = tuple(
            sample[name.removeprefix("message_")]
            for name in FITTED_KINDS[kernel.kind].shape_columns
        )
        tables[kernel.kind, sample.get("dtype"), sample.get("gpus")].append(shape)
    assert {kind for kind, *_ in tables} == set(KERNEL_KINDS)
    for shapes in tables.values():
        assert len(shapes) >= MIN_SAMPLES
        assert len(set(shapes)) >= FOLD_COUNT


@pytest.mark.parametrize("heads", DEFAULT_LAYER_SHAPES.heads, ids=str)
def test_attention_sweep_brackets_tile_edges(heads):
    group_size = heads.query_heads // heads.kv_heads
    rows = {
        group_size * kernel.query_tokens
        for kernel in build_h100_plan()
        if isinstance(kernel, AttentionShape)
        and (kernel.query_heads, kernel.kv_heads, kernel.head_dim) == heads
        and kernel.batch * kernel.kv_heads >= 0.8 * 2 * H100_MULTIPROCESSORS
        and kernel.context_tokens == 4096
    }
    assert group_size in rows
    for edge in range(64, 513, 64):
        assert any(edge - group_size < count <= edge for count in rows)
        assert any(edge < count <= edge + group_size for count in rows)


def test_plan_prefix_contains_every_kind():
    plan = build_h100_plan()
    assert {kernel.kind for kernel in plan[: len(plan) // 10]} == set(KERNEL_KINDS)


@pytest.mark.parametrize(("gpus", "counts"), [(1, set()), (3, {2}), (8, {2, 4, 8})])
def test_all_reduce_sizes_by_gpu_count(gpus, counts):
    assert {
        kernel.gpus for kernel in build_h100_plan(gpus=gpus) if isinstance(kernel, AllReduceShape)
    } == counts


def test_model_shapes_are_sharded_by_tp_size(config_file):
    layers = read_layer_shapes(config_file().parent, 4)
    assert layers.heads == ((16, 2, 128),)
    assert layers.weights == (
        (2560, 8192),
        (8192, 2048),
        (14336, 8192),
        (8192, 7168),
        (32064, 8192),
    )
    plan = build_h100_plan(add_default_shapes(layers))
    assert {(kernel.n, kernel.k) for kernel in plan if isinstance(kernel, GemmShape)} >= set(
        layers.weights
    )
    assert "moe" not in {kernel.kind for kernel in plan}


def test_kv_heads_are_replicated_above_their_count(config_file):
    assert read_layer_shapes(config_file(), 16).heads == ((4, 1, 128),)


def test_multimodal_config_uses_text_config(config_file):
    text = {
        "hidden_size": 2048,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 768,
    }
    assert read_layer_shapes(config_file(text_config=text), 2).experts == ((2048, 384, 128, 8),)


def test_latent_attention_has_no_head_layout(config_file):
    latent = {
        "kv_lora_rank": 512,
        "q_lora_rank": 1536,
        "qk_rope_head_dim": 64,
        "qk_nope_head_dim": 128,
    }
    layers = add_default_shapes(read_layer_shapes(config_file(**latent, v_head_dim=128), 8))
    assert layers.heads == ()
    assert layers.weights[:3] == ((2112, 8192), (1536, 1536), (8192, 1024))


@pytest.mark.parametrize(
    ("overrides", "tp_size", "expected_name"),
    [
        ({"hidden_size": "wide"}, 1, "hidden_size"),
        ({}, 3, "64 query heads"),
        ({"num_key_value_heads": 7}, 2, "KV heads"),
    ],
)
def test_invalid_model_config_is_rejected(config_file, overrides, tp_size, expected_name):
    with pytest.raises(CollectError, match=expected_name):
        read_layer_shapes(config_file(**overrides), tp_size)
