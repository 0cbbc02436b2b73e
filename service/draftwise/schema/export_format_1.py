"""Verification of calibration export files of format 1.

They have no checksum. Instead the id ends in a hash of the calibration, which also covers an
`engine_costs` object that format 2 dropped.
"""

import hashlib
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from draftwise.core.kernels.calibration import KernelCalibration

_ENGINE_COST_ORDER = (
    "step_s",
    "request_s",
    "small_kernel_launches",
    "hidden_floor_share",
    "activation_passes",
    "logit_passes",
    "sampling_passes",
    "speculation_s",
    "verified_token_s",
    "verification_attention",
    "draft_pass_s",
    "draft_layer_s",
    "state_rollback_s",
    "state_passes",
    "attention_layer_launch_s",
    "recurrent_layer_launch_s",
    "admission_s",
    "acceptance_spread",
    "error_floor",
    "error_slope",
)


def has_valid_format_1_id(calibration: KernelCalibration, engine_costs: dict[str, Any]) -> bool:
    """Check the id against the fields that the file set, in any key order or number notation."""
    parse_float = TypeAdapter(float).validate_python
    costs = {name: parse_float(engine_costs.get(name)) for name in _ENGINE_COST_ORDER}
    fields = calibration.model_dump(mode="json", exclude={"id"}, exclude_unset=True)
    content: dict[str, Any] = {}
    for name, value in fields.items():
        content[name] = value
        if name == "samples_digest":
            content["engine_costs"] = costs
    return calibration.id.endswith(hashlib.sha256(to_json(content)).hexdigest()[:8])
