"""Generate the metrics that engines' pods would have exported, as OpenMetrics text.

The names are spelled out here, apart from the product's, as the engines' source has them.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

HOUR_S = 3600
SCRAPE_INTERVAL_S = 300
OUTPUT_TOKENS, HIT_RATE = 300, 0.25


@dataclass
class Pod:
    """`rates` and `load` take the hours before the end of the data, as do the ranges."""

    namespace: str
    rates: Callable[[float], tuple[float, ...]]
    load: Callable[[float], float] = lambda _: 64
    engine: str = "vllm"
    name: str = "a"
    model: str = "chat"
    first_hour: float = 4
    last_hour: float = 0
    restart_hour: float | None = None
    gap_hours: tuple[float, float] = (0, 0)
    has_gauges: bool = True
    tpot_ms: float = 0
    input_tokens: int = 1500


def _count_vllm(requests, steps, rates, tpot_s, input_tokens):
    speculation = {
        ("spec_decode_num_drafts_total", ""): steps,
        ("spec_decode_num_draft_tokens_total", ""): steps * len(rates),
        ("spec_decode_num_accepted_tokens_total", ""): steps * sum(rates),
        **{
            ("spec_decode_num_accepted_tokens_per_pos_total", f',position="{index}"'): steps * rate
            for index, rate in enumerate(rates)
        },
    }
    return (speculation if rates else {}) | {
        ("generation_tokens_total", ""): requests * OUTPUT_TOKENS,
        ("request_prompt_tokens_count", ""): requests,
        ("request_prompt_tokens_sum", ""): requests * input_tokens,
        ("request_generation_tokens_sum", ""): requests * OUTPUT_TOKENS,
        ("prefix_cache_queries_total", ""): requests * input_tokens,
        ("prefix_cache_hits_total", ""): requests * input_tokens * HIT_RATE,
        ("request_time_per_output_token_seconds_count", ""): requests,
        ("request_time_per_output_token_seconds_sum", ""): requests * tpot_s,
    }


def _count_sglang(requests, steps, _rates, tpot_s, input_tokens):
    return {
        ("spec_verify_calls_total", ""): steps,
        ("num_requests_total", ""): requests,
        ("prompt_tokens_total", ""): requests * input_tokens,
        ("generation_tokens_total", ""): requests * OUTPUT_TOKENS,
        ("cached_tokens_total", ',cache_source="device"'): requests * input_tokens * HIT_RATE,
        ("inter_token_latency_seconds_count", ""): requests * OUTPUT_TOKENS,
        ("inter_token_latency_seconds_sum", ""): requests * OUTPUT_TOKENS * tpot_s,
    }


def _count_trtllm(requests, steps, rates, tpot_s, input_tokens):
    return {
        **{
            (f"spec_decode_{kind}_tokens_total", f',token_position="{index}"'): steps * share
            for index, rate in enumerate(rates)
            for kind, share in (("drafted", 1), ("accepted", rate))
        },
        ("request_success_total", ',finished_reason="stop"'): requests,
        ("prompt_tokens_total", ""): requests * input_tokens,
        ("generation_tokens_total", ""): requests * OUTPUT_TOKENS,
        ("prompt_cached_tokens_total", ""): requests * input_tokens * HIT_RATE,
        ("time_per_output_token_seconds_count", ""): requests,
        ("time_per_output_token_seconds_sum", ""): requests * tpot_s,
    }


def _read_gauges(engine, load, rates):
    if engine != "sglang":
        return {("num_requests_running", ""): load, ("num_requests_waiting", ""): 0}
    return {
        ("num_running_reqs", ',tp_rank="0"'): load - 4,
        ("num_running_reqs", ',tp_rank="1"'): load - 4,
        ("num_running_reqs", ',tp_rank="0",priority="1"'): 1,
        ("num_queue_reqs", ',tp_rank="0"'): 4,
        ("spec_num_draft_tokens", ',tp_rank="0"'): 1 + len(rates),
    }


_ENGINES = {
    "vllm": ("vllm:", _count_vllm),
    "sglang": ("sglang:", _count_sglang),
    "trtllm": ("trtllm_", _count_trtllm),
}


def format_open_metrics(pods, end_s):
    """Return the scrapes of `pods`, whose hour 0 is the Unix time `end_s`."""
    lines = []
    for pod in pods:
        (prefix, count), totals = _ENGINES[pod.engine], defaultdict(float)
        labels = f'namespace="{pod.namespace}",pod="{pod.name}",model_name="{pod.model}"'
        first_s, last_s = (end_s - round(h * HOUR_S) for h in (pod.first_hour, pod.last_hour))
        for time_s in range(first_s, last_s + 1, SCRAPE_INTERVAL_S):
            hour = (end_s - time_s) / HOUR_S
            if hour == pod.restart_hour:
                totals.clear()
            load, rates = round(pod.load(hour)), pod.rates(hour)
            requests = 50 * load
            steps = requests * (OUTPUT_TOKENS - 1) / (1 + sum(rates))
            increases = count(requests, steps, rates, pod.tpot_ms / 1000, pod.input_tokens)
            for key, increase in increases.items():
                totals[key] += increase
            gauges = _read_gauges(pod.engine, load, rates) if pod.has_gauges else {}
            if not pod.gap_hours[0] > hour > pod.gap_hours[1]:
                lines += [
                    f"{prefix}{name}{{{labels}{extra}}} {value} {time_s}"
                    for (name, extra), value in (totals | gauges).items()
                ]
    return "\n".join([*lines, "# EOF\n"])
