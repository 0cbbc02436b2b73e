"""Reads a model's layer shapes from its Hugging Face config.json."""

import json
from pathlib import Path
from typing import Any

from draftwise.collect.errors import CollectError
from draftwise.collect.layer_shapes import ExpertShape, HeadLayout, LayerShapes, WeightShape

FP8_ALIGNMENT = 16

Config = dict[str, Any]


def read_layer_shapes(path: Path, tensor_parallel: int) -> LayerShapes:
    """Read the config at `path`, and return the shapes on one of `tensor_parallel` ranks.

    A model with latent attention has no head layout, because that kernel is not timed.
    """
    config = _read_config(path / "config.json" if path.is_dir() else path)
    hidden_size, query_heads = (
        _require_size(config, "hidden_size"),
        _require_size(config, "num_attention_heads"),
    )
    if query_heads % tensor_parallel:
        raise CollectError(
            f"The model has {query_heads} query heads. Set --tensor-parallel to a divisor of that."
        )
    heads = (
        ()
        if _get_size(config, "kv_lora_rank")
        else (_shard_heads(config, hidden_size, query_heads, tensor_parallel),)
    )
    weights = (
        _list_projections(heads[0], hidden_size)
        if heads
        else _list_latent_projections(config, hidden_size, tensor_parallel)
    )
    for key in ("intermediate_size", "intermediate_size_mlp", "shared_expert_intermediate_size"):
        width = _get_size(config, key) // tensor_parallel
        weights += [(2 * width, hidden_size), (hidden_size, width)]
    weights.append((_get_size(config, "vocab_size") // tensor_parallel, hidden_size))
    aligned = dict.fromkeys(
        WeightShape(_align_size(n), _align_size(k)) for n, k in weights if n and k
    )
    return LayerShapes(tuple(aligned), heads, _shard_experts(config, hidden_size, tensor_parallel))


def _read_config(path: Path) -> Config:
    """Parse the JSON at `path`, and merge its `text_config` into the top level."""
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise CollectError(f"Cannot read {path} as a config.json: {error}") from error
    if not isinstance(config, dict):
        raise CollectError(f"{path} holds no JSON object. Give --model the model's config.json.")
    text_config = config.get("text_config")
    return config | text_config if isinstance(text_config, dict) else config


def _get_size(config: Config, *keys: str) -> int:
    """Return the first positive integer that `config` holds under `keys`, or 0."""
    return next(
        (config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), 0
    )


def _require_size(config: Config, key: str) -> int:
    if not _get_size(config, key):
        raise CollectError(
            f"The model's config has no {key}. Omit --model to time the default shapes."
        )
    return _get_size(config, key)


def _align_size(size: int) -> int:
    return size + -size % FP8_ALIGNMENT


def _shard_heads(config: Config, hidden_size: int, query_heads: int, tp_size: int) -> HeadLayout:
    """Return the head layout of one rank. KV heads are replicated if `tp_size` exceeds them."""
    kv_heads = max((_get_size(config, "num_key_value_heads") or query_heads) // tp_size, 1)
    if query_heads // tp_size % kv_heads:
        raise CollectError(
            f"The KV heads do not divide over {tp_size} GPUs. Change --tensor-parallel."
        )
    return HeadLayout(
        query_heads // tp_size,
        kv_heads,
        _get_size(config, "head_dim") or hidden_size // query_heads,
    )


def _list_projections(heads: HeadLayout, hidden_size: int) -> list[tuple[int, int]]:
    """List the (n, k) shapes of the QKV and output projections."""
    query_width = heads.query_heads * heads.head_dim
    return [
        (query_width + 2 * heads.kv_heads * heads.head_dim, hidden_size),
        (hidden_size, query_width),
    ]


def _list_latent_projections(
    config: Config, hidden_size: int, tp_size: int
) -> list[tuple[int, int]]:
    """List the (n, k) shapes of MLA's down, query and output projections on one rank."""
    heads = _get_size(config, "num_attention_heads") // tp_size
    query_rank, rope_dim = _get_size(config, "q_lora_rank"), _get_size(config, "qk_rope_head_dim")
    return [
        (query_rank + _get_size(config, "kv_lora_rank") + rope_dim, hidden_size),
        (heads * (_get_size(config, "qk_nope_head_dim") + rope_dim), query_rank or hidden_size),
        (hidden_size, heads * _get_size(config, "v_head_dim")),
    ]


def _shard_experts(config: Config, hidden_size: int, tp_size: int) -> tuple[ExpertShape, ...]:
    """Return the routed experts' shape on one rank, or `()` for a dense model."""
    experts = _get_size(config, "n_routed_experts", "num_experts", "num_local_experts")
    experts_per_token = _get_size(
        config, "num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts"
    )
    width = _get_size(config, "moe_intermediate_size", "intermediate_size") // tp_size
    return (
        (ExpertShape(hidden_size, _align_size(width), experts, experts_per_token),)
        if width and 0 < experts_per_token < experts
        else ()
    )
