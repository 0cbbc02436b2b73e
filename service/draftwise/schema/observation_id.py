"""The content hash that identifies an observation, so that a repeated POST stores nothing."""

import hashlib
from typing import Any

from draftwise.core.hardware.gpu import IDENTITY_FIELDS, Gpu, get_gpu_specs
from draftwise.schema.observations import Observation

_CHECKPOINT_METADATA = {"packaging": True, "tower_parameters": True, "int4_group_size": True}
_MEASUREMENT_FIELDS = (
    "length_by_draft_length",
    "engine_version",
    "kv_cache_gib",
    "kv_cache_tokens",
    "kv_cache_usage",
    "waiting_requests",
)
# List each new optional field here, or every run that is already stored gets a second id.
_HASHED_UNLESS_DEFAULT = {
    "model": ("base_model",),
    "gpu": tuple(IDENTITY_FIELDS),
    "deployment": (
        "engine_version",
        "attention_backend",
        "memory_fraction",
        "kv_cache_gib",
        "max_context_tokens",
        "max_requests",
        "max_step_tokens",
        "role",
        "trust_remote_code",
        "prefill",
        "enforce_eager",
        "overlap_scheduling",
        "draft_head_dtype",
        "draft_token_map",
        "draft_vocab_size",
        "adaptive_verification",
    ),
    "workload": (
        "request_rate_per_s",
        "burstiness",
        "input_tokens_sd",
        "output_tokens_sd",
        "shared_prefix_tokens",
    ),
    "baseline": _MEASUREMENT_FIELDS,
    "speculative": _MEASUREMENT_FIELDS,
}


def compute_observation_id(observation: Observation) -> str:
    """Hash the setup and measurements of `observation`, whose `id` must be empty."""
    observation = observation.model_copy(update={"gpu": _normalize_gpu(observation.gpu)})
    exclude: dict[str, Any] = {
        "created_at": True,
        "baseline": {"random_prompts": True, "settings": True},
        "speculative": {"random_prompts": True, "settings": True},
        "model": {"architecture": _CHECKPOINT_METADATA},
        "drafter": {"head": _CHECKPOINT_METADATA, "architecture": _CHECKPOINT_METADATA},
    }
    if not observation.has_explicit_time:
        exclude["observed_at"] = True
    if observation.deployment_name is None:
        exclude["deployment_name"] = True
    for section, names in _HASHED_UNLESS_DEFAULT.items():
        if value := getattr(observation, section):
            fields = type(value).model_fields
            exclude.setdefault(section, {}).update(
                {name: True for name in names if getattr(value, name) == fields[name].default}
            )
    return hashlib.sha256(observation.model_dump_json(exclude=exclude).encode()).hexdigest()[:16]


def _normalize_gpu(gpu: Gpu) -> Gpu:
    """Clear the `IDENTITY_FIELDS` of `gpu` if they equal what its other fields imply."""
    implied = get_gpu_specs(gpu)
    identities = {
        (spec.platform.title, spec.capability_family, spec.link) for spec in (gpu, implied)
    }
    return implied if len(identities) == 1 else gpu
