"""A directory with a config.json for each checkpoint: the published one, or a synthetic one."""

import json
from pathlib import Path

from draftwise.core.errors import DraftwiseError
from draftwise.core.model.layers import Moe
from draftwise.core.model.packaging import Packaging
from draftwise.formats.hf_config import read_architecture
from tests.launch.parsers.synthetic_configs import build_model_config

_CONFIG_CODE = """import json

from transformers import PretrainedConfig


class Keys(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


class {name}(PretrainedConfig):
    model_type = "{model_type}"
    max_position_embeddings = 131072

    def __init__(self, **fields):
        for key, value in fields.items():
            if key in ("text_config", "vision_config") and isinstance(value, dict):
                fields[key] = PretrainedConfig(**value)
        super().__init__(**fields)
        if "block_configs" in fields:
            self.block_configs = json.loads(json.dumps(self.block_configs), object_hook=Keys)
"""


def load_published_configs(directory):
    """Load each `ORG--NAME_config.json`, with its quantization file and its parsed architecture."""
    found = {}
    for file in sorted(directory.glob("*_config.json")) if directory else ():
        quant_file = file.with_name(file.name.replace("_config", "_hf_quant_config"))
        config = json.loads(file.read_bytes())
        quant = json.loads(quant_file.read_bytes()) if quant_file.exists() else None
        try:
            shape = read_architecture(config, quant)
        except DraftwiseError:
            continue
        found[file.name.removesuffix("_config.json").replace("--", "/")] = (config, quant, shape)
    return found


def write_model(root, entry, published, bundled):
    """Write the config of `entry` and return its origin. `bundled` is its built-in head, if any."""
    model = entry.architecture
    alike = [
        (name != entry.name, shape.weight_dtype != model.weight_dtype, name)
        for name, (_, _, shape) in published.items()
        if shape.has_same_shape(model) and _is_same_class(shape.packaging, model.packaging)
    ]
    if not alike:
        _write_checkpoint(root / entry.name, _add_auto_map(build_model_config(model), model))
        if "Mistral" in model.packaging.class_name:
            _write_mistral(root / entry.name, model)
        return "synthetic"
    other, other_format, name = min(alike)
    config, quant, _ = published[name]
    if other_format:
        config, quant = {k: v for k, v in config.items() if k != "quantization_config"}, None
    if other and model.max_context_tokens:
        config = json.loads(json.dumps(config))
        config.get("text_config", config)["max_position_embeddings"] = model.max_context_tokens
    if bundled and bundled.method == "dspark":
        config = _DSPARK_KEYS | {"dspark_block_size": bundled.shape.max_draft_length} | config
    if quant and "quantization_config" not in config:
        config = config | {
            "quantization_config": quant["quantization"] | {"quant_method": "modelopt"}
        }
    _write_checkpoint(root / entry.name, _add_auto_map(config, model), quant)
    return "sibling" if other else "published"


def write_head(root, entry, target):
    """Write a synthetic config in the head's format and class, or its method's default class."""
    if entry.name.startswith("mistralai/"):
        _write_mistral(root / entry.name, target, is_head=True)
        return
    head, packaging = entry.shape, entry.shape.packaging or Packaging()
    layers, block = head.layers or 1, (head.max_draft_length or 7) + 1
    taps = list(range(1, 1 + (head.feature_taps or 3)))
    decoder = {
        "model_type": "qwen3" if entry.method in ("dflash", "dspark") else "llama",
        "hidden_size": head.hidden_size or target.hidden_size,
        "intermediate_size": head.intermediate_size or 4 * target.hidden_size,
        "num_hidden_layers": layers,
        "num_attention_heads": head.query_heads or 64,
        "num_key_value_heads": head.kv_heads or 8,
        "head_dim": head.head_dim or 128,
        "vocab_size": target.vocab_size,
        "max_position_embeddings": 2048,
        "dtype": "bfloat16",
    }
    drafting = {"draft_vocab_size": head.vocab_size or target.vocab_size}
    if entry.method in ("dflash", "dspark"):
        drafting |= {
            "block_size": block,
            "mask_token_id": 1,
            "num_target_layers": int(target.depth),
        }
    if entry.method == "dspark":
        drafting |= {"markov_rank": 256, "markov_head_type": "vanilla"}
    config = {"architectures": [packaging.class_name or _DEFAULT_CLASSES[entry.method]], **drafting}
    if packaging.format == "speculators":
        proposal = {"proposal_type": "greedy", "speculative_tokens": block - 1}
        config |= {
            "speculators_model_type": entry.method,
            "speculators_config": {
                "algorithm": entry.method,
                "proposal_methods": [proposal],
                "verifier": {"name_or_path": entry.targets[0]},
            },
            "transformer_layer_config": decoder,
            "aux_hidden_state_layer_ids": taps,
        }
    else:
        config |= decoder | {"model_type": packaging.model_type or decoder["model_type"]}
        if entry.method in ("dflash", "dspark"):
            taps_and_mask = {"target_layer_ids": taps, "mask_token_id": 1}
            config |= taps_and_mask | {"dflash_config": taps_and_mask}
            config["layer_types"] = ["full_attention"] * layers
        if packaging.model_type == "k3_dspark":
            config["num_target_layers"] = len(taps)
        if config["model_type"].startswith("gemma4"):
            config["text_config"] = _build_assistant_decoder(decoder)
    _write_checkpoint(root / entry.name, config)


_DSPARK_KEYS = {
    "dspark_markov_rank": 256,
    "dspark_noise_token_id": 1,
    "dspark_target_layer_ids": [1, 2],
}
_DEFAULT_CLASSES = {
    "mtp": "DeepseekV3ForCausalLM",
    "eagle": "LlamaForCausalLM",
    "eagle3": "LlamaForCausalLMEagle3",
    "dflash": "DFlashDraftModel",
    "dspark": "DSparkDraftModel",
}


def _build_assistant_decoder(decoder):
    return decoder | {
        "model_type": "gemma4_text",
        "num_kv_shared_layers": decoder["num_hidden_layers"],
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
    }


def _is_same_class(one, other):
    return (
        one and other and (one.class_name, one.model_type) == (other.class_name, other.model_type)
    )


def _add_auto_map(config, model):
    """Add an `auto_map` if `model` needs remote code, since some published files lack it."""
    code = {"auto_map": {"AutoConfig": "configuration.OwnConfig"}}
    return code | config if model.packaging.remote_code else config


def _write_mistral(directory, model, *, is_head=False):
    """Write params.json, the only format of Mistral's heads and of its largest model."""
    attention = next(layer for layer in model.layers if hasattr(layer, "query_heads"))
    params = {
        "dim": model.hidden_size,
        "n_layers": 1 if is_head else round(model.depth),
        "n_heads": attention.query_heads,
        "n_kv_heads": getattr(attention, "kv_heads", attention.query_heads),
        "head_dim": 128,
        "hidden_dim": 4 * model.hidden_size,
        "vocab_size": model.vocab_size,
        "max_position_embeddings": model.max_context_tokens or 131072,
        "norm_eps": 1e-5,
        "rope_theta": 1e6,
        "dtype": "bfloat16",
    }
    if moe := next((layer for layer in model.layers if type(layer) is Moe), None):
        params |= {"q_lora_rank": 1024, "kv_lora_rank": 256, "v_head_dim": 128}
        params |= {"qk_rope_head_dim": 64, "qk_nope_head_dim": 64}
        params["llama_4_scaling"] = {"original_max_position_embeddings": 8192, "beta": 0.1}
        params["moe"] = {
            "num_experts": moe.experts,
            "num_experts_per_tok": moe.experts_per_token,
            "expert_hidden_dim": moe.intermediate_size,
            "num_shared_experts": 1,
            "first_k_dense_replace": 0,
        }
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "params.json").write_text(json.dumps(params), encoding="utf-8")
    if is_head or model.packaging.model_type is None:
        (directory / "config.json").unlink(missing_ok=True)
        (directory / "consolidated.safetensors").touch()


def _write_checkpoint(directory, config, quant=None):
    """Write `config`, and replace remote code with a config class that accepts any key."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config), encoding="utf-8")
    if quant:
        (directory / "hf_quant_config.json").write_text(json.dumps(quant), encoding="utf-8")
    if reference := config.get("auto_map", {}).get("AutoConfig"):
        module, name = reference.split("--")[-1].split(".")
        code = _CONFIG_CODE.format(name=name, model_type=config["model_type"])
        Path(directory, f"{module}.py").write_text(code, encoding="utf-8")
