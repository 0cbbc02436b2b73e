"""Parse a draft head's `config.json` from EAGLE, SpecForge, AngelSlim, speculators, z-lab or
DeepSpec.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import BLOCK_METHODS
from draftwise.core.validation_messages import describe_requirement
from draftwise.core.values import LOOKUP_METHODS, Method
from draftwise.formats.hf_config.packaging import read_packaging

Config = Mapping[str, Any]

# Later sections override earlier ones, and all override the top level.
_SECTIONS = (
    "text_config",
    "transformer_layer_config",
    "eagle_config",
    "dflash_config",
    "dspark_config",
)
_TAP_KEYS = ("target_layer_ids", "aux_hidden_state_layer_ids", "eagle_aux_hidden_state_layer_ids")
_EXPERT_KEYS = ("n_routed_experts", "num_experts", "num_local_experts")
_SHAPE_KEYS = {
    "layers": "num_hidden_layers",
    "hidden_size": "hidden_size",
    "intermediate_size": "intermediate_size",
    "query_heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
}
_OTHER_KEYS = {
    "vocab_size": "draft_vocab_size or vocab_size",
    "feature_taps": "list of target layer ids",
    "window_tokens": "sliding_window",
    "windowed_layers": "layer_types",
    "max_draft_length": "block_size",
}
_PARALLEL = "a head that drafts all its tokens in one pass, as P-EAGLE and PARD do"
_PARALLEL_KEYS = ("parallel_drafting", "ptd_token_id", "pard_token", "mask_token_id")
_UNSUPPORTED_METHODS = {
    **dict.fromkeys(("peagle", "p-eagle", "p_eagle", "paralleleagle"), _PARALLEL),
    "medusa": "Medusa heads",
    **dict.fromkeys(("mlp_speculator", "mlpspeculator", "lstmspeculator"), "an MLP speculator"),
    "dfly": "a DFly drafter",
}
# Published heads have up to 8 layers; the smallest whole models have twice as many.
_MAX_HEAD_LAYERS = 12


def read_draft_config(config: Config, method: Method) -> HeadShape:
    """Return the head's shape, or raise `InvalidInputError` unless it is a head for `method`."""
    if method in ("external", *LOOKUP_METHODS):
        external_remedy = build_phrase("Give the draft model as {drafters.model}.")
        raise InvalidInputError(
            f"The {method} method has no draft head.",
            remedy=external_remedy
            if method == "external"
            else build_phrase("Leave {drafters.hf_config} out."),
        )
    if not isinstance(config, Mapping):
        raise InvalidInputError(
            "The draft head's config is not a JSON object. Paste its whole config.json."
        )
    flat_config = _flatten_config(config)
    _reject_unsupported_methods(flat_config)
    _check_method(flat_config, method)
    shape = _read_head_shape(flat_config, method)
    _validate_head_shape(shape)
    return shape.model_copy(update={"packaging": read_packaging(config)})


def _flatten_config(config: Config) -> Config:
    """Merge `_SECTIONS` into the top level, and add `labels`: the type and class names."""
    flat_config = {key: value for key, value in config.items() if value is not None}
    labels = [
        config.get("model_type"),
        config.get("speculators_model_type"),
        *_get_list(flat_config, "architectures"),
    ]
    for name in _SECTIONS:
        section = flat_config.get(name, {})
        if not isinstance(section, Mapping):
            raise InvalidInputError(
                f"The draft head's {name} is not an object. Paste its config unchanged."
            )
        flat_config |= {key: value for key, value in section.items() if value is not None}
    return flat_config | {
        "labels": " ".join(label.lower() for label in labels if isinstance(label, str))
    }


def _get_list(flat_config: Config, key: str) -> list[Any]:
    value = flat_config.get(key, [])
    if not isinstance(value, list | tuple):
        raise InvalidInputError(
            f"The draft head's {key} is not a list. Paste its config unchanged."
        )
    return list(value)


def _get_int(flat_config: Config, key: str) -> int | None:
    value = flat_config.get(key)
    if value is None or (isinstance(value, int) and not isinstance(value, bool)):
        return value
    raise InvalidInputError(
        f"The draft head's {key} is not a whole number. Paste its config unchanged."
    )


def _reject_unsupported_methods(flat_config: Config) -> None:
    """Raise for an unsupported head, which has the keys of a supported one but not its cost."""
    is_block = "block_size" in flat_config or _detect_method(flat_config) in BLOCK_METHODS
    is_parallel = not is_block and any(flat_config.get(key) for key in _PARALLEL_KEYS)
    matches = (
        description
        for label, description in _UNSUPPORTED_METHODS.items()
        if label in flat_config["labels"]
    )
    if description := next(matches, _PARALLEL if is_parallel else None):
        raise InvalidInputError(
            f"This config describes {description}, which Draftwise does not model.",
            remedy="Use a head for one of its methods. DFlash and DSpark also draft in one pass.",
        )


def _detect_method(flat_config: Config) -> Method | None:
    """Return the method that `flat` describes. DeepSpec's DFlash is DSpark with `markov_rank` 0."""
    labels, rank = flat_config["labels"], _get_int(flat_config, "markov_rank")
    if rank or ("dspark" in labels and rank is None):
        return "dspark"
    if "dflash" in labels or "dspark" in labels or "dflash_config" in flat_config:
        return "dflash"
    if "assistant" in labels or "mtp" in labels or "nextn" in labels:
        return "mtp"
    if (
        "eagle3" in labels
        or "eagle_config" in flat_config
        or ("draft_vocab_size" in flat_config and "block_size" not in flat_config)
    ):
        return "eagle3"
    return "eagle" if "eagle" in labels else None


def _check_method(flat_config: Config, method: Method) -> None:
    """Raise unless `flat` is a complete config of a draft head for `method`."""
    layers, detected = _get_int(flat_config, "num_hidden_layers"), _detect_method(flat_config)
    if layers is None or _get_int(flat_config, "hidden_size") is None:
        raise InvalidInputError(
            "The draft head's config lacks num_hidden_layers or hidden_size.",
            remedy=build_phrase(
                "Paste its whole config.json, or leave {drafters.hf_config} out to use the"
                " mechanism's typical head."
            ),
        )
    if layers > _MAX_HEAD_LAYERS:
        raise InvalidInputError(
            f"This config has over {_MAX_HEAD_LAYERS} layers: it is a whole model, not a draft"
            " head.",
            remedy=build_phrase(
                "Paste the head's own config.json. For a head built into the target, leave"
                " {drafters.hf_config} out; to draft with a whole model, use method external."
            ),
        )
    if detected and detected != method:
        raise InvalidInputError(
            f"This config describes a head for {detected}, but the method is {method}.",
            remedy=build_phrase(
                "Set {drafters.method} to {detected}, or paste the config of a head for "
                "{requested}.",
                detected=detected,
                requested=method,
            ),
        )


def _read_head_shape(flat_config: Config, method: Method) -> HeadShape:
    fields: dict[str, Any] = {
        field: _get_int(flat_config, key) for field, key in _SHAPE_KEYS.items()
    }
    latent = bool(flat_config.get("kv_lora_rank"))
    has_experts = any(_get_int(flat_config, key) for key in _EXPERT_KEYS)
    if latent:
        fields |= {"kv_heads": None, "head_dim": None}
    elif (heads := fields["query_heads"]) and heads > 0:
        fields["kv_heads"] = heads if fields["kv_heads"] is None else fields["kv_heads"]
        fields["head_dim"] = fields["head_dim"] or fields["hidden_size"] // heads
    fields |= _read_window_fields(flat_config) | {
        "vocab_size": _get_int(flat_config, "draft_vocab_size")
        or _get_int(flat_config, "vocab_size"),
        "feature_taps": max(len(_get_list(flat_config, key)) for key in _TAP_KEYS) or None,
        "markov_rank": _get_int(flat_config, "markov_rank") or None,
        "max_draft_length": _read_max_draft_length(flat_config)
        if method in BLOCK_METHODS
        else None,
        "like_target": has_experts,
        "latent_attention": latent and not has_experts,
        "reads_target_kv": method == "mtp" and "backbone_hidden_size" in flat_config,
    }
    try:
        return HeadShape(**fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = str(first_error["loc"][0])
        raise InvalidInputError(
            f"The draft head's {(_SHAPE_KEYS | _OTHER_KEYS).get(field, field)} is out of range: it"
            f" gives a {field} that {describe_requirement(first_error)}. Paste its config"
            " unchanged."
        ) from None


def _read_window_fields(flat_config: Config) -> dict[str, int | None]:
    layer_types = _get_list(flat_config, "layer_types")
    windowed = layer_types.count("sliding_attention") if layer_types else None
    if windowed == 0 or (windowed is None and flat_config.get("use_sliding_window") is False):
        return {}
    window = _get_int(flat_config, "sliding_window")
    return {"window_tokens": window, "windowed_layers": windowed} if window else {}


def _read_max_draft_length(flat_config: Config) -> int | None:
    """Return `block_size` if the anchor slot predicts a token too, and otherwise one less.

    As in vLLM, the anchor predicts by default in DSpark's classes, but not in a speculators config.
    """
    block = _get_int(flat_config, "block_size")
    if block is None:
        return None
    by_default = "speculators_model_type" not in flat_config and (
        "dspark" in flat_config["labels"] or "markov_rank" in flat_config
    )
    return block if flat_config.get("sample_from_anchor", by_default) else block - 1


def _validate_head_shape(shape: HeadShape) -> None:
    if shape.query_heads and shape.kv_heads and shape.query_heads % shape.kv_heads:
        raise InvalidInputError(
            f"The draft head's {shape.kv_heads} KV heads do not divide its {shape.query_heads}"
            " query heads. Check num_key_value_heads and num_attention_heads."
        )
    if (shape.windowed_layers or 0) > (shape.layers or 0):
        raise InvalidInputError(
            f"The draft head's layer_types has over {shape.layers} layers. Check it and"
            " num_hidden_layers."
        )
