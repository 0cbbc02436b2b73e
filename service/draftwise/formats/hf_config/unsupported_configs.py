"""Reject configs that do not describe a supported decoder-only model."""

import re

from draftwise.core.errors import InvalidInputError, UnsupportedModelError
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.formats.hf_config.config_section import ConfigSection
from draftwise.formats.hf_config.model_config import ModelConfig

DRAFT_HEAD_KEYS = (
    *("draft_vocab_size", "dflash_config", "eagle_config", "speculators_config", "pard_token"),
    *("num_target_layers", "target_layer_ids", "medusa_num_heads", "backbone_hidden_size"),
)
DRAFT_HEAD_CLASS = re.compile(
    "Eagle3|^Eagle[A-Z]|Eagle$|DraftModel|DSparkModel|MTPModel|Medusa|Speculator"
)
NOT_GENERATIVE_CLASS = re.compile(
    "(MaskedLM|Classification|QuestionAnswering|RewardModel)$|Bert|berta"
)

UNSUPPORTED_KEYS = {
    "cross_attention_layers": "describes cross-attention layers",
    "num_kv_shared_layers": "describes layers that share a KV cache",
    "use_cla": "describes layers that share a KV cache",
    "hidden_size_per_layer_input": "describes per-layer embeddings",
    "engram_layer_ids": "describes n-gram memory tables",
    "zero_expert_num": "describes experts that do no work",
    "state_size": "describes a pure state-space model",
    "mamba_dt_rank": "describes Mamba1 layers",
}

QUANT_CONFIG_KEYS = frozenset({"quantization", "quant_algo", "kv_cache_quant_algo", "quant_method"})


def reject_unsupported_config(model: ModelConfig) -> None:
    """Raise if `model` is a quantization config, adapter, draft head, encoder or unsupported."""
    _reject_quant_config(model)
    _reject_adapter(model)
    for config in (model.root, model):
        _reject_draft_head(config)
        _reject_encoder(config)
    for key, feature in UNSUPPORTED_KEYS.items():
        if model.get(key):
            raise model.make_unsupported_error(key, feature)
    if any(kind != 1 for kind in model.get_list("attn_type_list")):
        raise model.make_unsupported_error("attn_type_list", "describes lightning attention")


def _reject_quant_config(model: ModelConfig) -> None:
    keys = model.values.keys()
    if keys & QUANT_CONFIG_KEYS and not keys & {"model_type", "hidden_size"}:
        raise InvalidInputError(
            "This is an hf_quant_config.json, which does not describe a model.",
            model.path,
            remedy=build_phrase(
                "Give the config.json beside it as the model's config, and this file as"
                " {model.hf_quant_config}."
            ),
        )


def _reject_adapter(model: ModelConfig) -> None:
    if model.find_key("peft_type"):
        raise InvalidInputError(
            "This is an adapter's config, which does not describe a model.",
            model.path,
            remedy=build_phrase(
                "Give the merged model's name, and the model that it adapts as {model.base_model}."
            ),
        )


def _reject_draft_head(config: ConfigSection) -> None:
    if key := config.find_truthy_key(*DRAFT_HEAD_KEYS) or _match_class_name(
        config, DRAFT_HEAD_CLASS
    ):
        remedy = build_phrase(
            "Send its target's config as the model, and this one as {head}.",
            head=build_field_part("drafters.hf_config", "drafters[].hf_config"),
        )
        problem = "marks a draft head, which cannot run alone"
        raise config.make_error(UnsupportedModelError, key, problem, remedy)


def _reject_encoder(config: ConfigSection) -> None:
    if config.get_bool("is_encoder_decoder"):
        key, kind = "is_encoder_decoder", "an encoder-decoder model"
    elif config.get("use_bidirectional_attention") in (True, "all"):
        key, kind = "use_bidirectional_attention", "an encoder"
    elif classifier_key := config.find_truthy_key("type_vocab_size") or _match_class_name(
        config, NOT_GENERATIVE_CLASS
    ):
        key, kind = classifier_key, "an encoder or a classifier"
    else:
        return
    remedy = "Draftwise models decoder-only generation; send such a model's config."
    raise config.make_error(UnsupportedModelError, key, f"marks {kind}", remedy)


def _match_class_name(config: ConfigSection, pattern: re.Pattern[str]) -> str | None:
    """Return the key "architectures" if one of its class names matches `pattern`."""
    return (
        "architectures" if any(map(pattern.search, config.get_strings("architectures"))) else None
    )
