"""Read grouped-query attention layers and their sliding windows from a config."""

from collections.abc import Sequence

from draftwise.core.model.layers import Attention
from draftwise.formats.hf_config.config_section import MAX_COUNT, MAX_LAYERS, ConfigSection
from draftwise.formats.hf_config.model_config import MAX_CONTEXT_TOKENS, ModelConfig

QUERY_HEADS = ("num_attention_heads",)
KV_HEADS = ("num_key_value_heads", "num_attention_groups", "multi_query_group_num")
HEAD_DIM = ("head_dim", "attention_head_dim", "kv_channels")
WINDOW = ("sliding_window", "sliding_window_size")

HAS_WINDOW = {"full_attention": False, "attention": False, "sliding_attention": True}
MAX_WINDOW_TOKENS = 2**24


def read_full_attention(model: ModelConfig) -> Attention:
    """Return the config's attention layer, without a sliding window."""
    query_heads = model.get_count(*QUERY_HEADS)
    kv_heads = model.get_count(*KV_HEADS, default=query_heads)
    check_head_divisibility(model, model.find_key(*KV_HEADS) or KV_HEADS[0], query_heads, kv_heads)
    head_dim = model.get_count(*HEAD_DIM, default=model.hidden_size // query_heads)
    value_head_dim = model.get_int("v_head_dim", maximum=MAX_COUNT)
    return Attention(
        count=1,
        query_heads=query_heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        value_head_dim=None if value_head_dim in (0, head_dim) else value_head_dim,
        output_gate=model.get_bool("attn_output_gate", "attention_output_gate")
        or model.get("gating") == "per-element",
    )


def override_heads(layer: Attention, overrides: ConfigSection, prefix: str = "") -> Attention:
    """Return `layer` with the head counts and dimensions that `overrides` has under `prefix`."""
    query_key, kv_keys = prefix + QUERY_HEADS[0], [prefix + key for key in KV_HEADS]
    query_heads = overrides.get_count(query_key, default=layer.query_heads)
    kv_heads = overrides.get_count(*kv_keys, default=layer.kv_heads)
    check_head_divisibility(
        overrides, overrides.find_key(*kv_keys) or query_key, query_heads, kv_heads
    )
    shape = {
        "query_heads": query_heads,
        "kv_heads": kv_heads,
        "head_dim": overrides.get_count(f"{prefix}head_dim", default=layer.head_dim),
        "value_head_dim": (
            overrides.get_int(f"{prefix}v_head_dim", maximum=MAX_COUNT) or layer.value_head_dim
        ),
    }
    return layer.model_copy(update=shape)


def check_head_divisibility(
    config: ConfigSection, key: str, query_heads: int, kv_heads: int
) -> None:
    """Raise an error about `key` unless `kv_heads` divides `query_heads`."""
    if query_heads % kv_heads:
        raise config.make_invalid_error(
            key, f"gives {kv_heads} KV heads, which do not divide {query_heads} query heads"
        )


def apply_sliding_window(
    model: ModelConfig, layer: Attention, keys: Sequence[str] = WINDOW
) -> Attention:
    """Return `layer` with the sliding window at `keys`, unless that spans the whole context."""
    window_tokens = model.get_size(*keys, maximum=MAX_CONTEXT_TOKENS)
    if window_tokens >= min(model.max_context_tokens or MAX_WINDOW_TOKENS, MAX_WINDOW_TOKENS):
        return layer
    return layer.model_copy(update={"window_tokens": window_tokens})


def read_window_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer has the sliding window."""
    num_layers = model.num_layers
    enabled = model.get_bool("use_sliding_window", default=True)
    enabled &= model.get_int("sliding_window", maximum=MAX_CONTEXT_TOKENS) > 0
    first_window_layer = (
        model.get_int("max_window_layers") if model.find_key("use_sliding_window") else 0
    )
    period_key = model.find_key(
        "_sliding_window_pattern", "sliding_window_pattern", "global_attn_every_n_layers"
    )
    if model.find_key("layer_types"):
        return model.map_layers("layer_types", num_layers, HAS_WINDOW)
    if not enabled:
        return [False] * num_layers
    if period_key is None:
        return [index >= first_window_layer for index in range(num_layers)]
    period = _read_window_period(model, period_key)
    return [period[index % len(period)] for index in range(num_layers)]


def _read_window_period(model: ModelConfig, key: str) -> list[bool]:
    """Return one period of the window mask.

    The value at `key` is a string of L (local) and G (global), or n for one global layer in n.
    """
    if isinstance(letters := model.get(key), str) and letters:
        return model.map_layers(key, min(len(letters), MAX_LAYERS), {"L": True, "G": False})
    return [True] * (model.get_count(key) - 1) + [False]


def _apply_query_head_counts(model: ModelConfig, layers: list[Attention]) -> list[Attention]:
    """Apply `num_attention_heads_per_layer` to `layers`."""
    key = "num_attention_heads_per_layer"
    if not model.find_key(key):
        return list(layers)
    counts = model.map_layers(key, len(layers), {count: count for count in range(1, MAX_COUNT + 1)})
    distinct_layers = {
        (layer, count): override_heads(
            layer, ConfigSection({QUERY_HEADS[0]: count}, f"{model.path}.{key}")
        )
        for layer, count in set(zip(layers, counts, strict=True))
    }
    return [distinct_layers[pair] for pair in zip(layers, counts, strict=True)]


def apply_layer_overrides(model: ModelConfig, layers: list[Attention]) -> list[Attention]:
    """Apply `per_layer_config`, in which transformers saves the layers that differ."""
    table, layers = model.get_section("per_layer_config"), _apply_query_head_counts(model, layers)
    for key in table.values:
        if not (key.isascii() and key.isdigit() and len(key) <= 4):
            raise model.make_invalid_error(
                "per_layer_config", "must have layer numbers as its keys"
            )
        overrides = table.get_section(key)
        if int(key) < len(layers):
            layers[int(key)] = override_heads(layers[int(key)], overrides)
            if overrides.values.keys() - overrides.accessed_keys:
                raise table.make_unsupported_error(
                    key, "changes more of a layer than its attention heads"
                )
    return layers
