"""The CPU time of a sweep that sizes a fleet on four GPUs, at every size of replica.

uv run python -m tests.benchmarks.sizing
"""

import time
from statistics import median

from draftwise.advisor.sweep.answer import sweep
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.sweep import SweepRequest

MODELS = (
    "Qwen/Qwen3-8B",
    "meta-llama/Llama-3.3-70B-Instruct",
    "openai/gpt-oss-120b",
    "deepseek-ai/DeepSeek-R1",
)
PRICES = {"h100": 2.5, "h200": 3, "b200": 5, "mi300x": 2}


def measure_cpu_s(model, rate_per_s):
    request = SweepRequest(
        model=model,
        workload={"request_rate_per_s": rate_per_s},
        vary={"gpu": list(PRICES)},
        gpu_prices_per_hour=PRICES,
        tpot_limit_ms=30,
        ttft_limit_ms=500,
    )
    catalog, start = load_builtin_catalog(), time.process_time()
    sweep(request, catalog).model_dump_json()
    return time.process_time() - start


if __name__ == "__main__":
    for model in MODELS:
        print(f"{model}: {median(measure_cpu_s(model, rate) for rate in (50, 100, 200)):.2f} s")
