"""Compare the simulator with one engine's scheduler, on equal requests and step times.

`tools/schedulers/run DIRECTORY` installs the engines and runs this module for both.
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from draftwise.core.serving.simulator.simulation import SimulationResult, simulate
from draftwise.core.values import Array
from tools.doc_tables import format_markdown_table
from tools.schedulers.cases import LOADS, build_case
from tools.schedulers.virtual_gpu import VirtualGpu, write_model_config

TOLERANCE = 0.03
CHECKED_METRICS = "Tokens/s", "TPOT mean", "TTFT mean"
PERCENTILE_METRICS = "TPOT p50", "TPOT p99", "TTFT p50", "TTFT p99"


def run_engine(engine: str, load_name: str, seed: int) -> SimulationResult:
    """Serve the load `load_name` with the scheduler of `engine`."""
    case = build_case(engine, LOADS[load_name])
    gpu = VirtualGpu(case, seed)
    with TemporaryDirectory() as directory:
        write_model_config(Path(directory))
        import_module(f"tools.schedulers.{engine}").run_scheduler(case, gpu, Path(directory))
    return gpu.result


def compute_metrics(results: Sequence[SimulationResult]) -> Array:
    """Return `CHECKED_METRICS` and `PERCENTILE_METRICS` over all requests of `results`."""
    tpot_s = np.concatenate([result.tpot_s for result in results])
    ttft_s = np.concatenate([result.ttft_s for result in results])
    tokens_per_s = np.mean([result.tokens_per_s for result in results])
    percentiles = (np.percentile(times_s, [50, 99]) for times_s in (tpot_s, ttft_s))
    return np.concatenate([[tokens_per_s, tpot_s.mean(), ttft_s.mean()], *percentiles])


def compare_load(engine: str, load_name: str, seed_count: int) -> tuple[list[str], bool]:
    """Return the table row of `load_name`, and whether `CHECKED_METRICS` are within `TOLERANCE`."""
    case, seeds = build_case(engine, LOADS[load_name]), range(seed_count)
    simulated = [simulate(*case, seed) for seed in seeds]
    # SGLang's configuration is global, so every run needs a new process.
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        expected = pool.starmap(run_engine, [(engine, load_name, seed) for seed in seeds], 1)
    errors = compute_metrics(simulated) / compute_metrics(expected) - 1
    preempted = " / ".join(
        str(sum(result.preempted_requests for result in results))
        for results in (simulated, expected)
    )
    row = [load_name, *(f"{error:+z.1%}" for error in errors), preempted]
    return row, bool(np.abs(errors[: len(CHECKED_METRICS)]).max() <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["vllm", "sglang"])
    parser.add_argument("--seed-count", type=int, default=2)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    import_module(f"tools.schedulers.{options.engine}")
    rows, failures = [], []
    for name, load in LOADS.items():
        # SGLang speculates inside its GPU worker, which does not run here.
        if load.speculates and options.engine == "sglang":
            continue
        row, agrees = compare_load(options.engine, name, options.seed_count)
        print(*row, file=sys.stderr)
        rows.append(row)
        failures += [] if agrees else [name]
    header = [options.engine, *CHECKED_METRICS, *PERCENTILE_METRICS, "Preempted, ours / theirs"]
    print(format_markdown_table(header, rows))
    if failures:
        raise SystemExit(f"The error exceeds {TOLERANCE:.0%} on: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
