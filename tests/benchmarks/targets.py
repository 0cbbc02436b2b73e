"""Print every speed target as a ratio of two times, both measured in this run. Linux only.

    python -m tests.benchmarks.targets [--aiconfigurator DIRECTORY] [--aisimulate DIRECTORY]

Each DIRECTORY is a virtual environment with that package, as docs/method/speed.md describes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from draftwise.store.store import Store
from tests.benchmarks import simulation
from tests.benchmarks.crowded import fill_scopes
from tests.benchmarks.speed import SETUPS, generate_bodies, measure_latencies_ms
from tests.benchmarks.startup import LIBRARIES, SETUP, measure_command_s
from tests.servers import DRAFTWISE, run_server

TEST_COMMAND = [sys.executable, "-m", "pytest", "-n", "auto", "-q"]
ROUNDS = 3


def print_ratio(title, numerator_ms, denominator_ms, target):
    times = f"{numerator_ms:,.2f} ms / {denominator_ms:,.2f} ms"
    print(f"| {title} | {numerator_ms / denominator_ms:.1f}× | {target} | {times} |", flush=True)


def print_skipped(title, target, option):
    print(f"| {title} | Not measured | {target} | Pass `{option}` |", flush=True)


def compare_routes(database_url, aiconfigurator):
    with run_server(database_url) as server:
        times_ms = measure_latencies_ms(
            server.url,
            {
                "health": ("/healthz", None),
                "mixed": ("/recommend", generate_bodies(1)),
                "minimal": ("/recommend", generate_bodies(2, include=[])),
                "largest": ("/recommend", generate_bodies(3, SETUPS[-1:])),
            },
        )
    title, target = "aiconfigurator against `/recommend`", "At least 50×"
    if aiconfigurator:
        command = [
            aiconfigurator / "bin/python",
            Path(__file__).with_name("peer_aiconfigurator.py"),
        ]
        peer_ms = float(subprocess.check_output(command, text=True).split()[-1])
        print_ratio(title, peer_ms, times_ms["largest"], target)
    else:
        print_skipped(title, target, "--aiconfigurator")
    health_ms = times_ms["health"]
    print_ratio("`/recommend` against `/healthz`", times_ms["mixed"], health_ms, "At most 10×")
    print_ratio("The same with `include: []`", times_ms["minimal"], health_ms, "At most 6×")


def compare_startup(database_url):
    commands = [DRAFTWISE, "recommend", *SETUP.split()], [sys.executable, "-c", LIBRARIES]
    rounds = [
        [1e3 * measure_command_s(command, database_url) for command in commands]
        for _ in range(ROUNDS)
    ]
    title = "`draftwise recommend` against importing its libraries"
    print_ratio(title, *map(median, zip(*rounds, strict=True)), "At most 2×")


def compare_scopes(database_url):
    with closing(Store(database_url)) as store:
        fill_scopes(store, SETUPS[0][0])
    cases = {
        scope: ("/recommend", generate_bodies(seed, SETUPS[:1], scope=scope))
        for seed, scope in enumerate(("default", "empty"))
    }
    with run_server(database_url) as server:
        full_ms, empty_ms = measure_latencies_ms(server.url, cases).values()
    title = "`/recommend` with a full scope, against an empty one"
    print_ratio(title, full_ms, empty_ms, "At most 3×")


def measure_aisimulate_s(environment, directory, request_count):
    """Return the CPU time of `aisimulate predict` on the trace's first `request_count` requests."""
    trace_path, config_path = directory / "trace.jsonl", directory / "prediction.yaml"
    simulation.write_trace(trace_path, request_count)
    scheduler = {
        "max_sequences": simulation.MAX_REQUESTS,
        "max_batched_tokens": simulation.MAX_STEP_TOKENS,
    }
    config = {
        "traffic": {
            "source": {"type": "trace", "paths": [str(trace_path)]},
            "load": {"type": "trace_timestamps"},
        },
        "engine": {
            "model": "meta-llama/Meta-Llama-3.1-8B",
            "hardware": "h200_sxm",
            "backend": "vllm",
            "workers": {"aggregated": {"scheduler": scheduler}},
        },
    }
    config_path.write_text(json.dumps(config))
    command = [environment / "bin/aisimulate", "predict", "--config", config_path]
    return measure_command_s([*command, "--output-dir", directory / "output", "--overwrite"], "")


def compare_simulators(directory, aisimulate):
    """Compare CPU times. The start-up of aisimulate is a run of 10 requests, after a warm-up."""
    title, target = "`aisimulate predict` against the simulator, on one trace", "At least 10×"
    if not aisimulate:
        print_skipped(title, target, "--aisimulate")
        return
    _, startup_s, trace_s = (
        measure_aisimulate_s(aisimulate, directory, request_count)
        for request_count in (10, 10, simulation.REQUEST_COUNT)
    )
    replica, settings = simulation.build_settings()
    simulator_ms = 1e3 * median(
        simulation.measure_cpu_s(replica, settings["Baseline"]) for _ in range(ROUNDS)
    )
    print_ratio(title, 1e3 * trace_s, simulator_ms, target)
    print_ratio("The same without its start-up", 1e3 * (trace_s - startup_s), simulator_ms, target)


def time_tests(should_run):
    title, target = "The test command", "Under 180 s"
    if not should_run:
        print_skipped(title, target, "--tests")
        return
    start_s = time.perf_counter()
    exit_code = subprocess.run(TEST_COMMAND, stdout=subprocess.DEVNULL).returncode
    print(f"| {title} | {time.perf_counter() - start_s:.0f} s | {target} | Exit code {exit_code} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--aiconfigurator", type=Path, metavar="DIRECTORY")
    parser.add_argument("--aisimulate", type=Path, metavar="DIRECTORY")
    parser.add_argument("--tests", action="store_true", help="also time the tests, in minutes")
    arguments = parser.parse_args()
    # Without cached bytecode, every command would also be timed compiling its modules.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Comparison | Result | Target | Times |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        database_url = f"sqlite:///{directory}/draftwise.db"
        compare_routes(database_url, arguments.aiconfigurator)
        compare_startup(database_url)
        compare_scopes(database_url)
        compare_simulators(Path(directory), arguments.aisimulate)
    time_tests(arguments.tests)


if __name__ == "__main__":
    main()
