"""Validate a config whose `model_type` is unknown, and which is therefore read by its keys
alone.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from draftwise.formats.hf_config.config_section import MissingKeyError, format_value
from draftwise.formats.hf_config.feed_forward import EXPERTS
from draftwise.formats.hf_config.model_config import ModelConfig


def _build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


CAUSAL_CLASSES = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
MAX_KEY_LENGTH = 100

# A key that was never accessed is classified by the words of its name, in this order. First, words
# for other towers, positional encoding or training: the key is ignored.
IGNORED_WORDS = _build_word_set(
    """audio image img mm perceiver projector resampler speech video vision visual vit
    rope rotary theta dropout pdrop loss aux plan"""
)
# Words for layers, widths or caches: the key may change the architecture.
STRUCTURAL_WORDS = _build_word_set(
    "attention attn block blocks cla conv engram expert experts ffn gate gated gating head heads"
    " hybrid kv latent layer layers linear loop loops mamba mlp moe ngram pattern query rank"
    " recurrent shared sparse ssm state steps window"
)
# Words that make such a key irrelevant to cost, if its value is a scalar.
INCIDENTAL_WORDS = _build_word_set(
    """act activation bias clip dtype eps epsilon flash id ids impl implementation init initializer
    jitter layernorm logit logits multiplier norm penalty router routing scalar scale scaling
    scoring softcapping temperature version"""
)
# All but the first configure a vision tower or its projector, although their words do not say so.
INCIDENTAL_KEYS = _build_word_set("max_window_layers embd_layer query_num select_layer")
SWITCH_WORDS = _build_word_set("use enable enabled apply")
DISABLED_VALUES = ("none", "off", "disabled")


@contextmanager
def validate_unknown_type(model: ModelConfig) -> Iterator[None]:
    """For an unknown `model_type`, raise if a key that the body never read may be structural."""
    if model.is_known_type:
        yield
        return
    name = format_value(model.type_name) if model.type_name else "absent"
    model.add_approximation(
        f"The model_type ({name}) is not one that Draftwise knows, so the config is read by its"
        " keys alone, as Llama-style layers wherever they say nothing else."
    )
    try:
        yield
    except MissingKeyError as error:
        if not model.type_name:
            raise
        raise model.make_unsupported_error(
            "model_type", f"is {name}, a structure without {error.field}"
        ) from None
    _reject_unread_structure(model, name)


def _reject_unread_structure(model: ModelConfig, type_name: str) -> None:
    """Raise `UnsupportedModelError` if the class, activation or an unread key is not Llama-like."""
    classes = model.get_strings("architectures")
    if classes and not any(class_name.endswith(CAUSAL_CLASSES) for class_name in classes):
        raise model.make_unsupported_error(
            "architectures", f"names {format_value(classes[0])}, not a causal language model"
        )
    if model.get_string("hidden_act", "hidden_activation") not in ("", "silu", "swish", "swiglu"):
        raise model.make_unsupported_error(
            "hidden_act", f"is not SwiGLU's, in an unfamiliar structure (model_type {type_name})"
        )
    disabled_features = _find_disabled_features(model)
    for key, value in model.values.items():
        if key in model.accessed_keys or _is_disabled(value) or not _is_structural_key(key, value):
            continue
        if not any(feature <= _split_key(key) for feature in disabled_features):
            raise model.make_unsupported_error(
                format_value(key)[1:-1],
                f"belongs to an unfamiliar structure (model_type {type_name})",
            )


def _find_disabled_features(model: ModelConfig) -> set[frozenset[str]]:
    """Return the words of each disabled feature: `use_cla: false` disables `cla_share_factor`."""
    features = {
        _split_key(key) - SWITCH_WORDS
        for key, value in model.values.items()
        if value is False and _split_key(key) & SWITCH_WORDS
    }
    if model.find_key(*EXPERTS) and not model.find_truthy_key(*EXPERTS):
        features |= {_build_word_set("moe"), _build_word_set("expert"), _build_word_set("experts")}
    if _build_word_set("mla") in features:
        features |= {_build_word_set("lora rank"), _build_word_set("head dim")}
    return features - {frozenset()}


def _is_disabled(value: object) -> bool:
    if isinstance(value, Mapping):
        return not value or any(value.get(switch) is False for switch in SWITCH_WORDS)
    if isinstance(value, list | tuple):
        return not any(value)
    return not value or (isinstance(value, str) and value.lower() in DISABLED_VALUES)


def _is_structural_key(key: str, value: object) -> bool:
    """Return whether the name `key` suggests that it changes layers, widths or caches."""
    words = _split_key(key)
    if key in INCIDENTAL_KEYS or words & IGNORED_WORDS or not words & STRUCTURAL_WORDS:
        return False
    return isinstance(value, list | dict) or not words & INCIDENTAL_WORDS


def _split_key(key: str) -> frozenset[str]:
    return frozenset(key[:MAX_KEY_LENGTH].lower().split("_"))
