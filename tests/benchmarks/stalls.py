"""How long small requests take while one worker answers a heavy one, on loopback.

uv run python -m tests.benchmarks.stalls [--no-worker-pool]
"""

import json
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from draftwise.api.guards.body_limit import MAX_BODY_BYTES
from draftwise.schema.timings import MAX_KERNELS
from draftwise.store.observations import delete_observation
from draftwise.store.store import Store
from tests.benchmarks.crowded import OTHER_MODEL, fill_catalog, fill_scopes
from tests.benchmarks.speed import SETUPS, connect, generate_bodies, time_request_ms
from tests.servers import build_environment, run_server, run_server_command

CASE = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}
LOG_LINE = (
    "INFO 12-01 {:02}:{:02}:{:02} [log.py:9] SpecDecoding metrics: Mean acceptance length: 2.50,"
    " Accepted: 150 tokens, Drafted: 300 tokens, Per-position acceptance rate: 0.700, 0.500, 0.300,"
    " Avg Draft acceptance rate: 50.0%\n"
)


def build_heavy_requests():
    """Return a body for each heavy path. None marks a GET of a long list."""
    rng = random.Random(0)
    gemms = [
        {
            "kernel": "gemm",
            "dtype": "bf16",
            "m": 1 + index % 4096,
            "n": 1024 * (1 + index % 13),
            "k": 4096,
        }
        for index in range(MAX_KERNELS)
    ]
    samples = [item | {"latency_us": 5 + item["m"] * item["n"] / 6e4} for item in gemms[::2]]
    tokens = [[rng.randrange(500) for _ in range(1000)] for _ in range(1000)]
    trace = [
        {"arrival_s": index, "input_tokens": 900, "output_tokens": 20} for index in range(3000)
    ]
    lines = (MAX_BODY_BYTES - 1000) // (len(LOG_LINE.format(0, 0, 0)) + 1)
    log = "".join(
        LOG_LINE.format(index // 3600, index // 60 % 60, index % 60) for index in range(lines)
    )
    drafters = [{"method": "eagle3", "draft_lengths": list(range(1, 129))}] * 64
    loads = {"concurrency": list(range(1, 129)), "input_tokens": [500, 1000, 2000, 4000]}
    return {
        "/observations?limit=1000": None,
        "/drafters": None,
        "/models": None,
        "/recommend": CASE | {"drafters": drafters},
        "/timings": {"gpu": "h100-sxm", "kernels": gemms},
        "/sweep": CASE | {"vary": loads},
        "/observations": CASE
        | {"scope": "logs", "drafter": {"method": "eagle3"}, "speculative": {"reports": [log]}},
        "/replay": {
            "requests": [{"prompt_token_ids": item, "output_token_ids": item} for item in tokens]
        },
        "/simulate": CASE | {"trace": {"requests": trace}},
        "/calibrations": {"gpu": "h100-pcie", "source": "benchmark", "samples": samples},
    }


def send_request(url, path, body):
    connection = connect(url)
    connection.timeout = 300
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    if response.status >= 300:
        raise RuntimeError(f"{path} answered {response.status}: {content[:300]!r}")
    return content


def measure_stalls(server, title, job):
    """Run `job`, and print the longest latency of the small requests that are sent meanwhile."""
    connection, bodies = connect(server.url), generate_bodies(time.time(), SETUPS[:1])
    cpu_clock_id = (~server.process.pid << 3) | 2  # Linux's id of a process's CPU clock.
    waits = {"/healthz": [], "/recommend": []}
    with ThreadPoolExecutor(1) as pool:
        heavy = pool.submit(job)
        while not (heavy.done() and waits["/healthz"]):
            for path, samples in waits.items():
                before = time.clock_gettime(cpu_clock_id)
                wall_ms = time_request_ms(
                    connection, path, None if path == "/healthz" else next(bodies)
                )
                samples.append((wall_ms, 1e3 * (time.clock_gettime(cpu_clock_id) - before)))
            time.sleep(0.05)
    longest = (
        f"{path} {max(cpu for _, cpu in samples):.0f} ms"
        f" ({max(wall for wall, _ in samples):.0f} ms)"
        for path, samples in waits.items()
    )
    print(f"{title}:", ", ".join(longest), flush=True)
    return heavy.result()


def run_benchmark(server):
    print("The longest wait, in the worker's CPU time (and by the clock), beside")
    url = server.url
    send_request(url, "/recommend", json.dumps(CASE).encode())
    measure_stalls(server, "nothing", partial(time.sleep, 2))
    for path, body in build_heavy_requests().items():
        content = measure_stalls(
            server, path, partial(send_request, url, path, body and json.dumps(body).encode())
        )
        if path == "/calibrations":
            exporting = partial(
                send_request, url, f"{path}/{json.loads(content)['id']}/export", None
            )
            export = measure_stalls(server, "an export", exporting)
            measure_stalls(
                server, "an import", partial(send_request, url, f"{path}/import", export)
            )


def main():
    with tempfile.TemporaryDirectory() as directory:
        with closing(Store(url := f"sqlite:///{directory}/draftwise.db")) as store:
            fill_catalog(store, OTHER_MODEL)
            fill_scopes(store, OTHER_MODEL)
            with store.begin_write("observations") as connection:  # Free a slot for the log.
                delete_observation(connection, store.observations["default"][0].id)
        bare = [sys.executable, "-m", "uvicorn", "draftwise.api.app:create_app", "--factory"]
        with (
            run_server_command(
                [*bare, "--port=0", "--no-access-log"], build_environment(database_url=url)
            )
            if "--no-worker-pool" in sys.argv
            else run_server(url)
        ) as server:
            run_benchmark(server)


if __name__ == "__main__":
    main()
