"""Helpers that build a launch and parse its commands."""

import yaml

from draftwise.advisor.evaluation import evaluate
from draftwise.advisor.launch import find_schedule_error, render_launch
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.planning.server_config import build_server_config
from draftwise.schema.request import RecommendRequest
from tests.request_builders import LLAMA_8B, build_request

ENGINES = ("vllm", "sglang", "trtllm")
DEEPSEEK = {"model": "deepseek-ai/DeepSeek-R1", "gpu": "h200-sxm", "tensor_parallel": 8}
HYBRID = {"model": "Qwen/Qwen3.5-27B", "tensor_parallel": 1}
DRAFTERS = {
    "external": {"method": "external", "model": "meta-llama/Llama-3.2-1B"},
    "mtp": {"method": "mtp", "checkpoint": "org/head"},
    "eagle3": {"method": "eagle3", "checkpoint": "org/head"},
    "dflash": {"method": "dflash", "checkpoint": "org/head"},
    "dspark": {"method": "dspark", "checkpoint": "org/head"},
    "ngram": {"method": "ngram"},
    "suffix": {"method": "suffix"},
}
BUILT_IN_MTP = {"method": "mtp"}


def build_scenario_and_candidate(engine, drafter, **fields):
    drafters = [DRAFTERS[drafter] if isinstance(drafter, str) else drafter] if drafter else None
    request = RecommendRequest.model_validate(
        build_request(engine=engine, drafters=drafters, **fields)
    )
    scenario, ranking, _ = evaluate(request, load_builtin_catalog())
    return scenario, ranking.leader.candidate if drafter else None


def build_launch_with_warnings(
    engine, drafter="eagle3", draft_length=3, *, schedule=(), load=None, **fields
):
    """Return the launch and its warning messages by code, except the one for unknown `org/head`."""
    scenario, candidate = build_scenario_and_candidate(engine, drafter, **fields)
    scenario = scenario.plan_for_load(peak_requests=load)
    config = build_server_config(scenario.replica, candidate, draft_length, schedule)
    result, warnings = render_launch(scenario, config)
    return result, {
        warning.code: warning.message
        for warning in warnings
        if "org/head is not known" not in warning.message
    }


def get_schedule_error(engine, drafter="eagle3", **fields):
    return find_schedule_error(*build_scenario_and_candidate(engine, drafter, **fields))


def build_launch(*args, **fields):
    return build_launch_with_warnings(*args, **fields)[0]


def build_named_model(name, like=LLAMA_8B, **changes):
    architecture = load_builtin_catalog().find_model(like).architecture.model_dump() | changes
    return {"architecture": architecture, "name": name}


def parse_flags(argv):
    """Return each long flag's value in `argv`, or True for a switch."""
    pairs = zip(argv, [*argv[1:], "--"], strict=True)
    return {
        flag: True if value.startswith("--") else value
        for flag, value in pairs
        if flag.startswith("--")
    }


def load_config_file(result, argv=None):
    return yaml.safe_load(result.files[parse_flags(argv or result.command)["--config"]])
