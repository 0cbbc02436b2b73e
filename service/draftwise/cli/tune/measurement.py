"""Measure one run: start the engine, warm it up, benchmark it and stop it."""

import json
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from draftwise.cli.errors import get_first_line
from draftwise.cli.request_bodies import Body
from draftwise.cli.tune.clients import RESULT_FILE, Benchmark, build_client_call
from draftwise.cli.tune.processes import RunFailedError, run_supervised
from draftwise.cli.tune.server import LOOPBACK, PACKAGES, LocalServer
from draftwise.formats.reports.benchmarks.serving_bench import read_speed

WARM_UP_TOKENS = 64
MAX_WARM_UP_REQUESTS = 128
MAX_WARM_UP_PROMPT_TOKENS = 1024
# With more failures, the completed requests are not the same traffic as in the other runs.
MAX_FAILED_FRACTION = 0.02
_POLL_INTERVAL_S = 0.05
_MAX_POLL_INTERVAL_S = 2.0
_HEALTH_TIMEOUT_S = 10.0
_ENGINE_EXIT_TIMEOUT_S = 5.0
_NO_CONNECTION_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=0)

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Timeouts:
    start_s: float
    benchmark_s: float


class RunResult(NamedTuple):
    run: Body
    """The fields of a `RunRequest`."""
    completed_requests: int


class StartFailedError(RunFailedError):
    """The engine exited before it was ready."""


def find_free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def measure_run(
    server: LocalServer,
    benchmark: Benchmark,
    timeouts: Timeouts,
    directory: Path,
    report_progress: Callable[[str], None],
) -> RunResult:
    """Benchmark a new process of `server`, whose prefix cache is empty. Logs go to `directory`."""
    log_path = directory / "server.log"
    _write_files(server.files)
    report_progress(f"Starting the engine. Its log is {log_path}.")
    http = httpx.Client(base_url=server.url, trust_env=False, limits=_NO_CONNECTION_LIMITS)
    with http, run_supervised(server.argv, server.environment, log_path) as engine:
        _wait_until_healthy(http, engine, timeouts.start_s, log_path)
        report_progress("Warming up.")
        try:
            name = _warm_up_engine(http, benchmark, timeouts.benchmark_s)
        except (httpx.HTTPError, LookupError, ValueError) as error:
            cause = get_first_line(error)
            raise RunFailedError(f"The engine failed its warm-up ({cause}).", log_path) from error
        report_progress(f"Benchmarking {benchmark.request_count} requests.")
        first_scrape = _scrape_metrics(http, server)
        result = _run_client(server, benchmark, name, directory, engine, timeouts.benchmark_s)
        # Before 0.14, vLLM's client leaves acceptance out of its result.
        lacks_acceptance = (
            "spec_decode_num_drafts" in first_scrape and "spec_decode_num_drafts" not in result
        )
        scrapes = [first_scrape, _scrape_metrics(http, server)] if lacks_acceptance else []
    return RunResult(_build_run_request(result, scrapes), result["completed"])


def _wait_until_healthy(
    http: httpx.Client, engine: Process, timeout_s: float, log_path: Path
) -> None:
    start = time.monotonic()
    while (elapsed_s := time.monotonic() - start) < timeout_s:
        if (code := engine.poll()) is not None:
            raise StartFailedError(f"The engine exited with {code} before it was ready.", log_path)
        with suppress(httpx.HTTPError):
            if http.get("/health", timeout=min(_HEALTH_TIMEOUT_S, timeout_s)).is_success:
                return
        time.sleep(min(_POLL_INTERVAL_S + elapsed_s / 20, _MAX_POLL_INTERVAL_S))
    raise RunFailedError(
        f"The engine was not ready after {timeout_s:g} s (--start-timeout-s).", log_path
    )


def _warm_up_engine(http: httpx.Client, benchmark: Benchmark, timeout_s: float) -> str:
    """Send synthetic prompts, so that the user's stay uncached. Return the served model name."""
    models = http.get("/v1/models", timeout=timeout_s).raise_for_status()
    name: str = models.json()["data"][0]["id"]
    workload = benchmark.workload
    sentence_count = round(min(workload.input_tokens, MAX_WARM_UP_PROMPT_TOKENS) / 8)

    def request_completion(index: int) -> None:
        request = {
            "model": name,
            "prompt": f"{index}. " + "Count on from here, please. " * max(sentence_count, 1),
            "max_tokens": min(WARM_UP_TOKENS, round(workload.output_tokens)),
            "temperature": workload.temperature,
            "ignore_eos": True,
        }
        http.post("/v1/completions", json=request, timeout=timeout_s).raise_for_status()

    count = min(workload.batch, MAX_WARM_UP_REQUESTS)
    pool = ThreadPoolExecutor(count)
    try:
        list(pool.map(request_completion, range(count)))
    finally:
        pool.shutdown(wait=False)  # After an interrupt, the requests end with the engine.
    return name


def _scrape_metrics(http: httpx.Client, server: LocalServer) -> str:
    with suppress(httpx.HTTPError):
        if PACKAGES[server.engine].has_acceptance_metrics:
            return http.get("/metrics", timeout=_HEALTH_TIMEOUT_S).raise_for_status().text
    return ""


def _run_client(
    server: LocalServer,
    benchmark: Benchmark,
    served_name: str,
    directory: Path,
    engine: Process,
    timeout_s: float,
) -> dict[str, Any]:
    """Run the benchmark client, and return its result. Raise unless that is a valid measurement."""
    argv, files = build_client_call(benchmark, server, served_name, directory)
    _write_files(files)
    log_path, engine_log_path, path = (
        directory / "client.log",
        directory / "server.log",
        directory / RESULT_FILE,
    )
    path.unlink(missing_ok=True)
    deadline = time.monotonic() + timeout_s
    with run_supervised(argv, server.environment, log_path) as client:
        while (code := client.poll()) is None and engine.poll() is None:
            if time.monotonic() > deadline:
                message = (
                    f"The benchmark had not ended after {timeout_s:g} s (--benchmark-timeout-s)."
                )
                raise RunFailedError(message, engine_log_path)
            time.sleep(_POLL_INTERVAL_S)
    # The client can fail on a dead engine before the engine's supervisor exits.
    with suppress(subprocess.TimeoutExpired):
        engine.wait(0 if code == 0 else _ENGINE_EXIT_TIMEOUT_S)
    if engine.poll() is not None:
        raise RunFailedError("The engine stopped during the benchmark.", engine_log_path)
    try:
        result: dict[str, Any] = json.loads(path.read_bytes())
        completed = result["completed"]
    except (OSError, ValueError, LookupError, TypeError):
        raise RunFailedError(
            f"The client exited with {code} and left no result.", log_path
        ) from None
    sent = benchmark.request_count if benchmark.prompts else completed + result.get("failed", 0)
    if not completed or completed < (1 - MAX_FAILED_FRACTION) * sent:
        raise RunFailedError(f"Only {completed} of {sent} requests completed.", engine_log_path)
    metrics = read_speed(result)
    if not (metrics.tpot_ms and metrics.output_tokens_per_s):
        raise RunFailedError("The client's result has no TPOT or no throughput.", log_path)
    return result


def _build_run_request(result: dict[str, Any], scrapes: list[str]) -> Body:
    """Return the scalars and acceptance of `result`, which can also hold texts and server flags."""
    fields = {
        name: value
        for name, value in result.items()
        if not isinstance(value, list | dict) or name.startswith("spec_decode")
    }
    run: Body = {"reports": [json.dumps(fields), *filter(None, scrapes)]}
    return run | _read_trtllm_acceptance(result)


def _read_trtllm_acceptance(result: dict[str, Any]) -> Body:
    """Return the acceptance fields of a run from TensorRT-LLM's `avg_decoded_tokens_per_iter`.

    From 1.2 it holds statistics over all requests. In 1.1 it is a number, of the last request.
    """
    value = result.get("avg_decoded_tokens_per_iter")
    mean = value.get("mean") if isinstance(value, dict) else value
    return {"acceptance_length": mean} if mean and mean > 1 else {}


def _write_files(files: Mapping[Path, str]) -> None:
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
