"""Size the prefill pool for a decode worker, and compute the throughput of both pools."""

from typing import NamedTuple

from draftwise.advisor.scenario import Scenario
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.prefill_worker import PREFILL_UTILIZATION, estimate_prompts_per_s
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters import build_drafter
from draftwise.core.speculation.drafters.base import NO_DRAFTER, Drafter
from draftwise.core.values import ResponseWarning
from draftwise.schema.disaggregation import Disaggregation


class _Pools(NamedTuple):
    prefill_workers: float
    tokens_per_s_per_gpu: float


def build_disaggregation(
    scenario: Scenario, ranking: Ranking
) -> tuple[Disaggregation | None, list[ResponseWarning]]:
    """Return pool sizes and per-GPU throughput, or None without `deployment.prefill`."""
    decode = scenario.replica
    if decode.deployment.prefill is None or not isinstance(prefill := scenario.prefill, Replica):
        return None, []
    baseline = chosen = _size_pools(decode, prefill, ranking.baseline, NO_DRAFTER)
    if ranking.speculates:
        drafter = build_drafter(ranking.leader.candidate.config, prefill.target)
        chosen = _size_pools(decode, prefill, ranking.chosen, drafter)
    answer = Disaggregation(
        prefill_gpus=prefill.parallelism.gpus,
        prefill_workers_per_decode_worker=chosen.prefill_workers,
        baseline_prefill_workers_per_decode_worker=baseline.prefill_workers,
        output_tokens_per_s_per_gpu=chosen.tokens_per_s_per_gpu,
        baseline_output_tokens_per_s_per_gpu=baseline.tokens_per_s_per_gpu,
        speedup=chosen.tokens_per_s_per_gpu / baseline.tokens_per_s_per_gpu,
    )
    is_open_loop = decode.workload.request_rate_per_s
    if is_open_loop or not ranking.speculates or answer.speedup >= MIN_DEPLOY_SPEEDUP:
        return answer, []
    message = (
        "Prefill takes most of the GPUs, so output per GPU over both pools is"
        f" {answer.speedup:.2f}× the baseline's. Speculation shortens the time per token here, but"
        " saves no GPUs."
    )
    return answer, [ResponseWarning(code="prefill_bound", message=message)]


def _size_pools(decode: Replica, prefill: Replica, point: Prediction, drafter: Drafter) -> _Pools:
    """Return the prefill workers that one `decode` worker needs at `point`, and output per GPU."""
    tokens_per_s = float(point.metrics.tokens_per_s)
    requests_per_s = tokens_per_s / decode.workload.output_tokens
    workers = requests_per_s / (PREFILL_UTILIZATION * estimate_prompts_per_s(prefill, drafter))
    gpus = decode.parallelism.gpus + workers * prefill.parallelism.gpus
    return _Pools(workers, tokens_per_s / gpus)
