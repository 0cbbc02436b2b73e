"""Measure the service's latency and throughput on loopback, with no request repeated.

uv run python -m tests.benchmarks.speed [--seconds 60]
"""

import argparse
import json
import os
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

from tests.servers import run_server

SETUPS = [
    ("Qwen/Qwen3-8B", "h100-sxm", 1),
    ("meta-llama/Llama-3.3-70B-Instruct", "h100-sxm", 4),
    ("Qwen/Qwen3-32B", "h200-sxm", 2),
    ("Qwen/Qwen3.5-27B", "b200", 1),
    ("openai/gpt-oss-120b", "h200-sxm", 2),
    ("deepseek-ai/DeepSeek-R1", "h200-sxm", 8),
]
BLOCK_COUNT, BLOCK_S = 10, 0.25
CONNECTIONS = 4


def draw_closed_load(rng):
    return {"concurrency": rng.randint(1, 64), "input_tokens": rng.uniform(200, 4000)}


def draw_open_load(rng):
    return {"request_rate_per_s": rng.uniform(0.3, 4), "input_tokens": rng.uniform(200, 4000)}


def draw_long_context_load(rng):
    return draw_closed_load(rng) | {"input_tokens": rng.uniform(8000, 30_000)}


def draw_finite_job(rng):
    return draw_closed_load(rng) | {"total_requests": 200}


def generate_bodies(seed, setups=SETUPS, draw_workload=draw_closed_load, **fields):
    """Yield request bodies with `fields`, cycling through `setups`. All workloads differ."""
    rng = random.Random(seed)
    for model, gpu, gpus in cycle(setups):
        body = {"model": model, "gpu": gpu, "deployment": {"tensor_parallel": gpus}}
        yield json.dumps(body | {"workload": draw_workload(rng)} | fields).encode()


def connect(url):
    return HTTPConnection(urlsplit(url).netloc, timeout=30)


def time_request_ms(connection, path, body=None):
    start = time.perf_counter()
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    if response.status >= 300:
        raise RuntimeError(f"{path} answered {response.status}: {content[:200]!r}")
    return 1e3 * (time.perf_counter() - start)


def measure_latencies_ms(url, cases):
    """Return the median latency on one connection of `cases`, which are (path, bodies) by title.

    The cases alternate in blocks, so that background load affects them equally. A block has whole
    cycles of `SETUPS`, and the first block is a warm-up.
    """
    connection, times_ms = connect(url), {title: [] for title in cases}
    for block in range(1 + BLOCK_COUNT):
        for title, (path, bodies) in cases.items():
            end_s = time.monotonic() + BLOCK_S
            while time.monotonic() < end_s:
                cycle_ms = [
                    time_request_ms(connection, path, bodies and next(bodies)) for _ in SETUPS
                ]
                times_ms[title] += cycle_ms if block else []
    return {title: median(samples_ms) for title, samples_ms in times_ms.items()}


def build_cases():
    observation = {
        "scope": "benchmark",
        "drafter": {"method": "ngram"},
        "draft_length": 3,
        "baseline": {"tpot_ms": 20},
        "speculative": {"tpot_ms": 15, "acceptance_length": 1.6},
    }
    return {
        "/healthz": ("/healthz", None),
        "/recommend": ("/recommend", generate_bodies(1)),
        "/recommend at an arrival rate": ("/recommend", generate_bodies(2, SETUPS, draw_open_load)),
        "/recommend at long context": (
            "/recommend",
            generate_bodies(3, SETUPS, draw_long_context_load),
        ),
        "/sweep": ("/sweep", generate_bodies(4)),
        "/simulate of 200 requests": ("/simulate", generate_bodies(5, SETUPS, draw_finite_job)),
        "/observations": ("/observations", generate_bodies(6, **observation)),
    }


def generate_load(url, seed, seconds):
    connection, bodies, end, times = (
        connect(url),
        generate_bodies(seed),
        time.monotonic() + seconds,
        [],
    )
    while time.monotonic() < end:
        times += [time_request_ms(connection, "/recommend", next(bodies)) for _ in range(20)]
        # The next request connects again, so that the load spreads over the workers.
        connection.close()
    return times


def read_max_worker_rss_mb(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    pages = max(
        int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
        for process_id in [pid, *children]
    )
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def run_load_test(server, seconds):
    with ProcessPoolExecutor(CONNECTIONS) as pool:
        futures = [
            pool.submit(generate_load, server.url, 100 + seed, seconds)
            for seed in range(CONNECTIONS)
        ]
        time.sleep(seconds / 4)
        early_mb = read_max_worker_rss_mb(server.process.pid)
        times = [latency_ms for future in futures for latency_ms in future.result()]
    final_mb = read_max_worker_rss_mb(server.process.pid)
    memory = f"{early_mb:.0f} MB at a quarter, {final_mb:.0f} MB at the end"
    return (
        f"{len(times) / seconds:.0f} requests/s, p99 {quantiles(times, n=100)[-1]:.1f} ms, {memory}"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        database_url = f"sqlite:///{directory}/draftwise.db"
        with run_server(database_url) as server:
            for title, latency_ms in measure_latencies_ms(server.url, build_cases()).items():
                print(f"{title}: {latency_ms:.2f} ms")
        for workers in (1, 2):
            start = time.perf_counter()
            with run_server(database_url, "--workers", str(workers)) as server:
                time_request_ms(connect(server.url), "/recommend", next(generate_bodies(0)))
                print(
                    f"{workers} worker(s): first answer after"
                    f" {time.perf_counter() - start:.1f} s, ",
                    end="",
                )
                print(run_load_test(server, arguments.seconds))


if __name__ == "__main__":
    main()
