"""Configs for https://github.com/sgl-project/SpecForge, which trains new heads only.

It starts only from checkpoints in its own canonical format, which published heads do not have.
"""

from math import ceil
from typing import Any

import yaml

from draftwise.core.training.cost import POSITIONS_PER_TOKEN
from draftwise.formats.trainers.base import (
    RMS_NORM_EPS,
    ROPE_THETA,
    TRAINED_CHECKPOINT,
    Trainer,
    TrainingJob,
)
from draftwise.schema.training import TrainerConfig

VERSION = "0.2.0+1872520"
_CLASS_NAMES = {
    "eagle3": "Eagle3DraftModel",
    "dflash": "DFlashDraftModel",
    "dspark": "DSparkDraftModel",
}
_EXPORTED_CLASS_NAMES = _CLASS_NAMES | {"eagle3": "LlamaForCausalLMEagle3"}
_RUN_ID = "draft"


def build_head_config(job: TrainingJob) -> dict[str, Any]:
    classes = {"architectures": [_EXPORTED_CLASS_NAMES[job.method]]}
    return classes | job.build_decoder_config() | job.build_drafting_config()


def write_config(job: TrainingJob) -> TrainerConfig:
    dataset, is_serial, epochs = job.dataset, job.method == "eagle3", ceil(job.dataset.epochs)
    objective = (
        {"ttt_length": POSITIONS_PER_TOKEN}
        if is_serial
        else {"num_anchors": job.count_anchors(dataset.sample_tokens)}
    )
    config = {
        "model": {"target_model_path": job.target_name},
        "draft": _build_draft_section(job),
        "data": {"hidden_states_path": "./hidden-states", "max_length": job.sequence_tokens},
        "training": {"num_epochs": epochs, "objective_options": objective},
        "run_id": _RUN_ID,
        "output_dir": "./output",
    }
    notes = [
        f"Have the target write responses to {dataset.samples:,.0f} of your prompts, and capture"
        " their hidden states into ./hidden-states. Set data.chat_template to the target's."
    ]
    if not is_serial:
        notes.append("Check that mask_token_id, the target's last token id, is in no real text.")
    notes += job.list_epoch_notes()
    export = ["specforge", "export", "--converter", "sglang", "--target-model", job.target_name]
    export += ["--checkpoint", f"./output/{_RUN_ID}-latest", "--output-dir", TRAINED_CHECKPOINT]
    return TrainerConfig(
        name="specforge",
        version=VERSION,
        files={"train.yaml": yaml.safe_dump(config, sort_keys=False)},
        commands=[["specforge", "train", "--config", "train.yaml"], export],
        notes=notes,
    )


def _build_draft_section(job: TrainingJob) -> dict[str, Any]:
    shape, target, is_serial = job.shape, job.target, job.method == "eagle3"
    # SpecForge numbers the outputs of the layers, without that of the embedding.
    layer_ids = [index - 1 for index in job.list_target_layer_ids()]
    features = {"target_layer_ids": layer_ids, "hidden_size": target.hidden_size}
    spec: dict[str, Any] = {"target_features": features}
    if is_serial:
        spec |= {"normalize_features": False, "norm_output": False}
    else:
        features["mask_token_id"] = target.vocab_size - 1
        spec["block"] = {"block_size": job.block_size}
    if job.method == "dspark":
        spec["markov"] = {"type": "vanilla", "rank": shape.markov_rank}
        spec["confidence"] = {"with_markov": True}
    return {
        "schema_version": 1,
        "model_type": "specforge_draft",
        "architectures": [_CLASS_NAMES[job.method]],
        "extensions": [],
        "hidden_size": shape.hidden_size,
        "vocab_size": target.vocab_size,
        "draft_vocab_size": shape.vocab_size,
        "max_position_embeddings": job.build_decoder_config()["max_position_embeddings"],
        "num_hidden_layers": shape.layers,
        "tie_word_embeddings": False,
        "attention": {
            "type": "gqa",
            "num_attention_heads": shape.query_heads,
            "num_key_value_heads": shape.kv_heads,
            "head_dim": shape.head_dim,
            "qk_norm": not is_serial,
            "qk_norm_position": "before_rope",
            "qk_norm_scope": "head",
            "qk_norm_config": None,
            "attention_bias": False,
            "attention_dropout": 0.0,
            "output_gate": False,
            "is_causal": is_serial,
            "sliding_window": None,
            "rope_parameters": None,
        },
        "mlp": {
            "type": "dense",
            "intermediate_size": shape.intermediate_size,
            "hidden_act": "silu",
        },
        "norm_config": {"type": "rms", "has_weight": True, "eps": RMS_NORM_EPS, "weight_offset": 0},
        "residual_config": {"type": "standard"},
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": ROPE_THETA,
            "interleaved": False,
            "partial_rotary_factor": 1.0,
        },
        "spec_config": spec,
        "target_bindings": ["embed_tokens"] if is_serial else ["embed_tokens", "lm_head"],
        **({} if is_serial else {"target_logit_transform": {"type": "none"}}),
    }


SPECFORGE = Trainer(build_head_config, write_config)
