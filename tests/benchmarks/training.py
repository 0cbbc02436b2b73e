"""Measure the CPU time of POST /training's default search.

uv run python -m tests.benchmarks.training
"""

import time
from statistics import median

from draftwise.advisor.training.answer import plan_training
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.training import TrainingRequest
from tests.benchmarks.speed import SETUPS


def measure_cpu_s(model, gpu, concurrency):
    request = TrainingRequest(
        model=model, gpu=gpu, workload={"concurrency": concurrency}, replicas=8
    )
    catalog, start = load_builtin_catalog(), time.process_time()
    plan_training(request, catalog).model_dump_json()
    return time.process_time() - start


if __name__ == "__main__":
    for model, gpu, _ in SETUPS:
        print(f"{model}: {median(measure_cpu_s(model, gpu, load) for load in (4, 16, 64)):.2f} s")
