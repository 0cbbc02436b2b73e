"""Configs for https://github.com/vllm-project/speculators."""

import json
from math import ceil
from typing import Any

import yaml

from draftwise.core.training.cost import POSITIONS_PER_TOKEN
from draftwise.formats.trainers.base import TRAINED_CHECKPOINT, Trainer, TrainingJob
from draftwise.schema.training import TrainerConfig

VERSION = "0.9.0"
CONVERTIBLE_METHODS = ("eagle3", "dflash")
"""The methods whose heads `speculators convert` reads from other formats."""
# In the project's fine-tuning ablation, 3e-5 raised AL from 5.41 to 5.60 and 3e-4 cut it to 5.11.
ADAPTATION_LEARNING_RATE = 3e-5
_CLASS_NAMES = {
    "eagle3": "Eagle3DraftModel",
    "dflash": "DFlashDraftModel",
    "dspark": "DSparkDraftModel",
}
_CONVERTED_CHECKPOINT = "./converted-head"


def build_head_config(job: TrainingJob) -> dict[str, Any]:
    return job.build_drafting_config() | {
        "architectures": [_CLASS_NAMES[job.method]],
        "speculators_model_type": job.method,
        "speculators_config": {"algorithm": job.method},
        "transformer_layer_config": job.build_decoder_config(),
    }


def write_config(job: TrainingJob) -> TrainerConfig:
    dataset, epochs = job.dataset, ceil(job.dataset.epochs)
    config: dict[str, Any] = {
        "speculator_type": job.method,
        "verifier": {"verifier_name_or_path": job.target_name},
        "data": {"data_path": "./data", "total_seq_len": job.sequence_tokens},
        "trainer": {"epochs": epochs, "save_path": TRAINED_CHECKPOINT},
    }
    if job.method == "eagle3":
        config["loss"] = {"ttt_steps": POSITIONS_PER_TOKEN}
    else:  # Samples are packed into sequences.
        config["data"]["max_anchors"] = job.count_anchors(job.sequence_tokens)
    files, commands = {}, [["speculators", "train", "--config", "train.yaml"]]
    notes = [
        f"Write responses to {dataset.samples:,.0f} of your prompts with `speculators"
        " regenerate-responses`, and run `speculators prepare-data --output ./data` on them."
    ]
    if initial := job.initial_checkpoint:
        if not (job.shape.packaging and job.shape.packaging.format == "speculators"):
            flags = ["--algorithm", job.method, "--verifier", job.target_name]
            flags += ["--output-path", _CONVERTED_CHECKPOINT]
            commands.insert(0, ["speculators", "convert", *flags, "--", initial])
            initial = _CONVERTED_CHECKPOINT
        config["draft"] = {"from_pretrained": initial}
        config["optimizer"] = {"lr": ADAPTATION_LEARNING_RATE}
        layer_ids = "the layer ids of the initial head's config.json"
    else:
        files["draft_config.json"] = json.dumps(job.build_decoder_config(), indent=2) + "\n"
        config |= _build_shape_sections(job)
        layer_ids = " ".join(map(str, job.list_target_layer_ids()))
    notes.append(
        "While it trains, serve the target with the project's scripts/launch_vllm.py, and give"
        f" --target-layer-ids {layer_ids}."
    )
    notes += job.list_epoch_notes()
    files["train.yaml"] = yaml.safe_dump({"train": config}, sort_keys=False)
    return TrainerConfig(
        name="speculators", version=VERSION, files=files, commands=commands, notes=notes
    )


def _build_shape_sections(job: TrainingJob) -> dict[str, Any]:
    draft = {"draft_config": "draft_config.json", "target_layer_ids": job.list_target_layer_ids()}
    is_pruned = job.shape.vocab_size != job.target.vocab_size
    sections: dict[str, Any] = {
        "draft": draft | ({"draft_vocab_size": job.shape.vocab_size} if is_pruned else {})
    }
    if job.method != "eagle3":
        sections["dflash"] = {"block_size": job.block_size}
    if job.method == "dspark":
        sections["dspark"] = {"markov_rank": job.shape.markov_rank}
    return sections


SPECULATORS = Trainer(build_head_config, write_config)
