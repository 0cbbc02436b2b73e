"""Synthetic configs, built from catalog entries, for models without a published one."""

from draftwise.core.model.layers import Mlp, Moe


def build_model_config(model):
    """Build a config for `model`. The engine's config class supplies the omitted keys."""
    packaging = model.packaging
    attention = next(layer for layer in model.layers if hasattr(layer, "query_heads"))
    decoder = {
        "hidden_size": model.hidden_size,
        "vocab_size": model.vocab_size,
        "num_attention_heads": attention.query_heads,
        "num_key_value_heads": getattr(attention, "kv_heads", attention.query_heads),
        "max_position_embeddings": model.max_context_tokens or 131072,
        "num_hidden_layers": round(model.depth),
        "dtype": "bfloat16",
    }
    if width := next((mlp.intermediate_size for mlp in model.layers if type(mlp) is Mlp), 0):
        decoder["intermediate_size"] = width
    if model.mtp:
        decoder["num_nextn_predict_layers"] = model.mtp.modules
    config = {"architectures": [packaging.class_name], "model_type": packaging.model_type}
    if moe := next((layer for layer in model.layers if type(layer) is Moe), None):
        decoder["n_routed_experts" if "mimo" in packaging.class_name.lower() else "num_experts"] = (
            moe.experts
        )
    decoder |= _build_family_keys(packaging.model_type or "", round(model.depth))
    config |= _build_outer_keys(model)
    if packaging.class_name.endswith(("ForConditionalGeneration", "Omni_Reasoning_V3")):
        return config | {"text_config": decoder, "dtype": "bfloat16"}
    return config | decoder


def _build_family_keys(model_type, layers):
    """Return well-formed values for the keys that the family's config class has no default for."""
    if model_type.startswith("step3p"):
        return {
            "layer_types": ["full_attention"] * (layers + 3 * (model_type == "step3p5")),
            "mtp_layer_types": ["full_attention"] * 3,
            "moe_num_experts": 288,
        }
    if model_type.startswith("mimo_v2"):
        return {"hybrid_layer_pattern": [0, 1] * layers, "sliding_window": 128}
    if model_type in ("kimi_linear", "bailing_hybrid"):
        return {
            "kv_lora_rank": 512,
            "qk_nope_head_dim": 128,
            "qk_rope_head_dim": 64,
            "v_head_dim": 128,
        }
    if model_type.startswith("muse_"):
        return {
            "hidden_act": "silu",
            "hidden_activation": "silu",
            "attention_bias": False,
            "num_shared_experts": 0,
            "layer_types": ["full_attention"] * layers,
            "mlp_layer_types": ["sparse"] * layers,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
            "layer_rope_theta": [1e4] * layers,
            "final_logit_softcapping": 20.0,
            "qk_scale_factor": 1.0,
            "head_dim": 128,
        }
    return {}


def _build_outer_keys(model):
    """Return the required keys outside the language model's config."""
    model_type = model.packaging.model_type
    encoder = {"hidden_act": "gelu", "num_hidden_layers": 1}
    vision = encoder | {
        "rope_parameters": {"rope_type": "axial", "rope_theta": 1e4},
        "layer_types": ["full_attention"],
    }
    if model_type == "inkling_mm_model" and model.mtp:
        return {"mtp_config": {"num_nextn_predict_layers": model.mtp.modules}}
    if model_type == "NemotronH_Nano_Omni_Reasoning_V3":
        limit = {"max_position_embeddings": model.max_context_tokens or 131072}
        return {"vision_config": encoder, "llm_config": limit}
    if model_type == "muse_glimmer":
        return {"vision_config": vision}
    if model_type == "muse_spark":
        return {
            "vision_config": vision | {"hidden_size": 64, "merge_size": 1},
            "audio_config": encoder
            | {
                "patch_sizes": [1],
                "depths": [1],
                "hidden_sizes": [64],
                "out_hidden_size": model.hidden_size,
            },
            "projector_hidden_size": 64,
            "out_hidden_size": 64,
        }
    return {}
