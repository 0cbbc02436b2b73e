"""The commands to check: each model alone and with each available drafter, in several set-ups."""

import shlex

from draftwise.advisor.launch import find_schedule_error, render_launch
from draftwise.advisor.scenario import build_scenario
from draftwise.core.model.layers import Moe
from draftwise.core.planning.server_config import build_server_config
from draftwise.core.serving.sizing import CannotRun
from draftwise.schema.request import RecommendRequest


def list_commands(models, engine, gpu, catalog):
    """List the commands of `models`. Remote code is trusted only if a warning requests it."""
    commands = {}
    for model in models:
        for deployment, workload in _list_deployments(model.architecture):
            body = {"model": model.name, "gpu": gpu, "workload": workload}
            deployment = deployment | {"engine": engine}
            launches = _list_launches(body, deployment, catalog)
            codes = {warning.code for _, warnings in launches for warning in warnings}
            if "launch_needs_remote_code" in codes:
                launches = _list_launches(body, deployment | {"trust_remote_code": True}, catalog)
            for launch, warnings in launches:
                warned = any(warning.code == "launch_may_not_start" for warning in warnings)
                for argv in filter(
                    None, [launch.command, launch.prefill_command] if launch else []
                ):
                    commands[shlex.join(argv)] = {
                        "argv": argv,
                        "files": launch.files,
                        "warned": warned,
                    }
    return list(commands.values())


def _list_deployments(model):
    """Yield deployments with workloads: the default, aggregated and disaggregated; a heavy load
    with fp8 and expert parallelism; and for block-scaled experts, a decode worker of 32 GPUs.
    """
    heavy = {"concurrency": 128, "input_tokens": 2000}
    yield {}, {"concurrency": 8}
    yield {"role": "decode"}, {"concurrency": 8}
    if any(isinstance(layer, Moe) and layer.dtype == "fp8_block" for layer in model.layers):
        wide = dict.fromkeys(("tensor_parallel", "expert_parallel", "attention_data_parallel"), 32)
        yield wide | {"role": "decode"}, {"concurrency": 4096}
    deployment = {"kv_dtype": "fp8"}
    if model.weight_dtype == "bf16":
        deployment["weight_dtype"] = "fp8"
    if any(isinstance(layer, Moe) for layer in model.layers):
        deployment |= {"tensor_parallel": 8, "expert_parallel": 8, "attention_data_parallel": 8}
    yield deployment, heavy


def _list_launches(body, deployment, catalog):
    scenario = build_scenario(RecommendRequest(**body, deployment=deployment), catalog)
    if isinstance(scenario, CannotRun):
        return []
    launches = [_render_launch(scenario)]
    (ranking,) = scenario.rank([scenario.request.workload.concurrency])
    for curve in ranking.curves:
        candidate, length = curve.candidate, curve.best_length
        if candidate.available and length:
            launches.append(_render_launch(scenario, candidate, length))
            if not find_schedule_error(scenario, candidate):
                schedule = [(2, length), (4, 1), (8, 0)]
                launches.append(_render_launch(scenario, candidate, length, schedule=schedule))
    return launches


def _render_launch(scenario, *setting, **options):
    return render_launch(scenario, build_server_config(scenario.replica, *setting, **options))
