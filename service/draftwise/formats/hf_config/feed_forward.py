"""Read dense MLP and mixture-of-experts sublayers from a config."""

from draftwise.core.model.layers import Mlp, Moe
from draftwise.formats.hf_config.config_section import MAX_COUNT, MAX_SIZE
from draftwise.formats.hf_config.model_config import ModelConfig

EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
EXPERTS_PER_TOKEN = (
    *("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts"),
    *("moe_top_k", "moe_topk", "moe_k"),
)
EXPERT_WIDTH = ("moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
DENSE_WIDTH = (
    "dense_intermediate_size",
    "intermediate_size_mlp",
    "intermediate_size",
    "ffn_hidden_size",
)
SHARED_EXPERTS = (
    "n_shared_experts",
    "num_shared_experts",
    "moe_num_shared_experts",
    "num_shared_expert",
)
SHARED_WIDTH = (
    *("shared_expert_intermediate_size", "shared_intermediate_size", "share_expert_dim"),
    "share_expert_dims",
)

HAS_EXPERTS = {"dense": False, "sparse": True, "moe": True, "hash_moe": True, 0: False, 1: True}


def read_feed_forwards(model: ModelConfig, moe: Moe | None = None) -> list[Mlp | Moe]:
    """Return each layer's MLP or MoE. `moe` overrides the result of `read_moe`."""
    if moe is None and not has_experts(model):
        return [read_mlp(model)] * model.num_layers
    moe_mask, moe = _read_moe_mask(model), moe or read_moe(model)
    model.find_key(*DENSE_WIDTH)  # Mark as accessed, even if no layer is dense.
    mlp = moe if all(moe_mask) else read_mlp(model)
    return [moe if is_moe else mlp for is_moe in moe_mask]


def has_experts(model: ModelConfig) -> bool:
    if not model.get_bool("use_moe", "enable_moe", "moe_enabled", default=True):
        return False
    if model.get_int(*EXPERTS, maximum=MAX_COUNT):
        return True
    if model.find_key(*EXPERTS):
        return False
    if "num_experts" in model.type.sizes:
        return True
    if model.find_truthy_key(*EXPERTS_PER_TOKEN, "moe_intermediate_size"):
        raise model.make_missing_error("num_experts")
    return False


def read_mlp(model: ModelConfig) -> Mlp:
    key = model.find_key(*DENSE_WIDTH) or "intermediate_size"
    return Mlp(count=1, intermediate_size=model.get_size(key), gated=model.type.gated)


def read_moe(model: ModelConfig, shared_width: int | None = None) -> Moe:
    """Return the MoE sublayer. `shared_width` overrides the shared experts' total width."""
    # If the model type has a default expert width, never fall back to the dense width.
    width_keys = [key for key in EXPERT_WIDTH if key in model.type.sizes][:1] or EXPERT_WIDTH
    experts, width = model.get_count(*EXPERTS), model.get_size(*width_keys)
    return Moe(
        count=1,
        experts=experts,
        experts_per_token=model.get_size(*EXPERTS_PER_TOKEN, maximum=experts),
        intermediate_size=width,
        shared_intermediate_size=(
            _read_shared_expert_width(model, width) if shared_width is None else shared_width
        ),
        latent_size=model.get_int("moe_latent_size", "routed_expert_hidden_size", "moe_hidden_size")
        or None,
        gated=model.type.gated,
    )


def _read_shared_expert_width(model: ModelConfig, routed_width: int) -> int:
    """Return the total intermediate size of the shared experts.

    A config gives the total, or a count of experts with or without a separate width.
    """
    explicit_width = model.get_int("moe_shared_expert_intermediate_size")
    expert_width = explicit_width or routed_width
    count = int(explicit_width > 0 and not model.find_key(*SHARED_EXPERTS))
    if key := model.find_truthy_key(*SHARED_EXPERTS):
        count = model.get_size(key, maximum=MAX_SIZE // expert_width)
    return model.get_int(*SHARED_WIDTH) or count * expert_width


def _read_moe_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer is an MoE layer."""
    num_layers = model.num_layers
    first_moe_layer = model.get_int(
        "first_k_dense_replace", "moe_layer_start_index", "num_dense_layers", "dense_mlp_idx"
    )
    step = model.get_count(
        "decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval", default=1
    )
    dense_layers = model.get_indices("mlp_only_layers")
    frequency = model.get("moe_layer_freq")
    if model.find_key("mlp_layer_types"):
        return model.map_layers("mlp_layer_types", num_layers, HAS_EXPERTS)
    if isinstance(frequency, list):
        return model.map_layers("moe_layer_freq", num_layers, HAS_EXPERTS)
    if key := model.find_key("moe_layers", "moe_layers_enum"):
        moe_indices = _read_layer_indices(model, key)
        return [index in moe_indices for index in range(num_layers)]
    period = model.get_count("moe_layer_freq", default=1)
    return [
        index >= first_moe_layer
        and index % period == 0
        and (index + 1) % step == 0
        and index not in dense_layers
        for index in range(num_layers)
    ]


def _read_layer_indices(model: ModelConfig, key: str) -> set[int]:
    """Return the indices at `key`, given as a list or a comma-separated string."""
    if not isinstance(text := model.get(key), str):
        return model.get_indices(key)
    try:
        return {int(number) for number in text.split(",") if number.strip()}
    except ValueError:
        raise model.make_type_error(key, "layer numbers between commas") from None
