"""The loads on which the simulator is compared with an engine's scheduler."""

from typing import Any, NamedTuple

from draftwise.advisor.scenario import require_scenario
from draftwise.advisor.simulate.trials import Trial
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.planning.server_config import build_server_config
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.simulator.traffic import Traffic, build_traffic
from draftwise.schema.request import RecommendRequest

DRAFT_LENGTH = 3
_DRAFTER = {
    "method": "external",
    "model": "Qwen/Qwen3-0.6B",
    "draft_lengths": [DRAFT_LENGTH],
    "acceptance": {"length_by_draft_length": {DRAFT_LENGTH: 2.5}},
}
_LENGTHS = {
    "input_tokens": 1000,
    "input_tokens_sd": 600,
    "output_tokens": 150,
    "output_tokens_sd": 80,
    "total_requests": 200,
}
_LONG_OUTPUTS = {
    "input_tokens": 200,
    "input_tokens_sd": 100,
    "output_tokens": 600,
    "output_tokens_sd": 300,
    "total_requests": 120,
}


class Load(NamedTuple):
    workload: dict[str, Any]
    deployment: dict[str, Any]
    speculates: bool = False


LOADS = {
    "low rate": Load({"request_rate_per_s": 3, "output_tokens": 60, "output_tokens_sd": 30}, {}),
    "bursts": Load({"request_rate_per_s": 20, "burstiness": 0.3}, {}),
    "chunked prompts": Load(
        {
            "request_rate_per_s": 4,
            "input_tokens": 5000,
            "input_tokens_sd": 2000,
            "total_requests": 100,
        },
        {"max_step_tokens": 2048},
    ),
    "shared prefix": Load(
        {"request_rate_per_s": 15, "input_tokens": 3000, "shared_prefix_tokens": 2048}, {}
    ),
    "closed loop": Load({"concurrency": 32}, {}),
    "request limit": Load({"request_rate_per_s": 15}, {"max_requests": 16}),
    "full cache": Load({"request_rate_per_s": 20} | _LONG_OUTPUTS, {"kv_cache_gib": 3}),
    "full cache, closed loop": Load(
        {"concurrency": 64} | _LONG_OUTPUTS, {"kv_cache_gib": 3, "max_requests": 64}
    ),
    "draft model": Load({"request_rate_per_s": 10}, {}, speculates=True),
    "draft slots": Load(
        {"request_rate_per_s": 40, "input_tokens": 200, "input_tokens_sd": 100},
        {"max_step_tokens": 256, "max_requests": 64},
        speculates=True,
    ),
}


class Case(NamedTuple):
    replica: Replica
    setting: Setting
    traffic: Traffic


def build_case(engine: str, load: Load) -> Case:
    """Build Qwen3-8B on one H100 under `load`, with the limits of its launch command."""
    request = RecommendRequest.model_validate(
        {
            "model": "Qwen/Qwen3-8B",
            "gpu": "h100-sxm",
            "deployment": {"engine": engine, "tensor_parallel": 1} | load.deployment,
            "workload": _LENGTHS | load.workload,
            "drafters": [_DRAFTER],
        }
    )
    scenario = require_scenario(request, load_builtin_catalog())
    candidate = scenario.candidates[0] if load.speculates else None
    config = build_server_config(scenario.replica, candidate, DRAFT_LENGTH)
    return Case(config.replica, Trial(config, 1.0).setting, build_traffic(request.workload, 0))
