"""Heavy requests in the worker pool: results, cancellation, crashes, timeouts and limits."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from draftwise.api.app import create_app
from draftwise.api.guards.body_limit import MAX_JSON_VALUES
from draftwise.api.routes import simulate as simulate_route
from draftwise.api.workers import pool
from draftwise.api.workers.heavy_requests import (
    MAX_LIGHT_BODY_BYTES,
    is_heavy_recommendation,
    is_heavy_sweep,
)
from draftwise.core.speculation.lookup.token_buffer import MAX_REPLAYED_TOKENS, MAX_REQUESTS
from draftwise.schema.calibrations import MAX_SAMPLES
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import SweepRequest
from draftwise.schema.timings import MAX_KERNELS
from draftwise.schema.trace import MAX_TRACE_REQUESTS
from draftwise.settings import Settings
from tests.operations.common import GPU, MINIMAL_REQUEST, create_http_client, parse_problem
from tests.servers import run_server, wait_until

JSON_HEADERS = {"Content-Type": "application/json"}
GEMM = {"kernel": "gemm", "dtype": "bf16", "m": 1, "n": 4096, "k": 4096}
TOKENS = {"prompt_token_ids": list(range(5000)), "output_token_ids": list(range(100))}
SHORT_SIMULATION = MINIMAL_REQUEST | {"workload": {"total_requests": 20}}
BURST_SIMULATION = MINIMAL_REQUEST | {
    "max_draft_length": 3,
    "workload": {"request_rate_per_s": 1000000.0, "burstiness": 0.01},
}
# Just under the event limit, so it runs for minutes.
LONG_SIMULATION = MINIMAL_REQUEST | {
    "drafters": [{"method": "eagle3", "draft_lengths": [3]}],
    "workload": {"concurrency": 64, "total_requests": 600_000, "output_tokens_sd": 200},
}
HEAVY_BODIES = {
    "/recommend": MINIMAL_REQUEST | {"drafters": [{"method": "ngram"}] * 17},
    "/sweep": MINIMAL_REQUEST | {"vary": {"concurrency": list(range(1, 41))}},
    "/timings": {"gpu": "h100", "kernels": [GEMM] * 1500},
    "/replay": {"requests": [TOKENS]},
    "/simulate": SHORT_SIMULATION,
}
FIT = {
    "gpu": "h100-pcie",
    "source": "test",
    "samples": [GEMM | {"m": 2**power, "latency_us": 25 + 2**power / 10} for power in range(12)],
}


@pytest.fixture(scope="module")
def server(seeded_database):
    with run_server(seeded_database()) as started, create_http_client(started.url) as started.http:
        yield started
        pool_pids = list_child_pids(started.process.pid)
    assert not any(map(is_alive, pool_pids))


@pytest.fixture
def pool_client(database_url, seeded_database, tmp_path):
    """A client of an in-process application whose pool has started no process yet."""
    seeded_database(tmp_path)
    with TestClient(create_app(Settings(database_url=database_url), use_worker_pool=True)) as it:
        yield it


def list_child_pids(pid):
    children = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in children for child in read_proc_file(path).split()]


def read_proc_file(path):
    """Return the text of `path`, or "" if its process or thread has exited."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(path).read_text()
    return ""


def is_alive(pid):
    return read_proc_file(f"/proc/{pid}/stat").rpartition(")")[2].split()[:1] not in ([], ["Z"])


def find_busy_pid(parent_pid):
    """Return a descendant of `parent_pid` that is running a job: it has a route's thread."""
    for pid in list_child_pids(parent_pid):
        is_pool_process = "to_process" in read_proc_file(f"/proc/{pid}/cmdline")
        # The main thread, the watchdog and the route's thread.
        if is_pool_process and len(list(Path(f"/proc/{pid}/task").glob("*"))) >= 3:
            return pid
        if descendant := find_busy_pid(pid):
            return descendant
    return None


@contextmanager
def open_simulation(server, body):
    """Send `body` to /simulate, and disconnect on exit."""
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/simulate", json.dumps(body), JSON_HEADERS)
        yield connection


def send_padded(http, method, path, body):
    """Send `body` with enough trailing whitespace to make it a heavy request."""
    content = json.dumps(body).ljust(MAX_LIGHT_BODY_BYTES + 1)
    headers = JSON_HEADERS | {"X-Request-ID": "padded"}
    return http.request(method, path, content=content, headers=headers)


@pytest.mark.parametrize("path", HEAVY_BODIES)
def test_pool_response_equals_in_process_response(server, client, path):
    response = server.http.post(path, json=HEAVY_BODIES[path])
    assert response.status_code == 200
    assert response.json() == client.post(path, json=HEAVY_BODIES[path]).json()


def test_small_requests_are_served_while_pool_is_suspended(server):
    send_padded(server.http, "POST", "/recommend", MINIMAL_REQUEST).raise_for_status()
    pool_pids = list_child_pids(server.process.pid)
    with ThreadPoolExecutor() as threads, ExitStack() as resume:
        for pid in pool_pids:
            os.kill(pid, signal.SIGSTOP)
            resume.callback(os.kill, pid, signal.SIGCONT)
        cost_form = MINIMAL_REQUEST | {"gpu_prices_per_hour": "h100-sxm 2.5"}
        page = threads.submit(server.http.get, "/", params=cost_form)
        heavy = [
            threads.submit(server.http.post, path, json=HEAVY_BODIES[path])
            for path in ("/recommend", "/sweep", "/timings")
        ]
        assert server.http.get("/healthz").is_success
        for path in ("/recommend", "/sweep") * 3:
            assert server.http.post(path, json=MINIMAL_REQUEST).is_success
        assert not any(future.done() for future in (page, *heavy))
    assert [future.result().status_code for future in (page, *heavy)] == [200] * 4
    assert "content-security-policy" in page.result().headers


def test_long_command_and_many_observations_are_heavy():
    assert is_heavy_recommendation(
        RecommendRequest(**MINIMAL_REQUEST, command="vllm serve Qwen/Qwen3-8B" + " " * 4000)
    )
    assert not is_heavy_recommendation(
        RecommendRequest(**MINIMAL_REQUEST, command="vllm serve Qwen/Qwen3-8B")
    )
    assert is_heavy_sweep(SweepRequest(**MINIMAL_REQUEST), 100)
    assert not is_heavy_sweep(SweepRequest(**MINIMAL_REQUEST), 5)


def test_server_and_pool_share_writes(server):
    assert send_padded(server.http, "PUT", "/gpus/from-pool", GPU).status_code == 201
    assert server.http.get("/gpus/from-pool").is_success
    assert server.http.put("/gpus/from-server", json=GPU).status_code == 201
    body = MINIMAL_REQUEST | {"gpu": "from-server"}
    assert send_padded(server.http, "POST", "/recommend", body).is_success
    fit = server.http.post("/calibrations", json=FIT)
    assert fit.status_code == 201
    assert server.http.get(f"/calibrations/{fit.json()['id']}").is_success


def test_pool_error_matches_server_error_and_is_recorded_once(server):
    body = {"gpu": "no-such-gpu", "kernels": [GEMM]}
    response = send_padded(server.http, "POST", "/timings", body)
    assert parse_problem(response) == (422, "unknown-name")
    assert response.headers["x-request-id"] == "padded"
    assert 'route="/timings",status="422"} 1.0' in server.http.get("/metrics").text
    assert server.log.count('"path": "/timings", "status": 422') == 1
    assert response.json() == server.http.post("/timings", json=body).json()


def test_disconnect_kills_job_and_frees_queue(server):
    with ExitStack() as connections:
        for _ in range(pool.SIMULATION_QUEUE.max_size):
            connections.enter_context(open_simulation(server, BURST_SIMULATION))
        job_pid = wait_until(lambda: find_busy_pid(server.process.pid))
        assert parse_problem(server.http.post("/simulate", json=SHORT_SIMULATION)) == (503, "busy")
        page = server.http.post("/", data=MINIMAL_REQUEST | {"question": "simulate"})
        assert (page.status_code, page.headers["content-type"][:9]) == (422, "text/html")
        assert server.http.get("/healthz").is_success
    wait_until(lambda: not is_alive(job_pid))
    wait_until(lambda: 'route="/simulate",status="499"} 4.0' in server.http.get("/metrics").text)
    assert server.http.post("/simulate", json=SHORT_SIMULATION).status_code == 200


def test_crashed_process_fails_only_its_job(server):
    with ThreadPoolExecutor() as threads:
        wait_until(lambda: not find_busy_pid(server.process.pid))
        lost = threads.submit(server.http.post, "/simulate", json=LONG_SIMULATION)
        os.kill(wait_until(lambda: find_busy_pid(server.process.pid)), signal.SIGKILL)
    assert parse_problem(lost.result()) == (503, "simulation-failed")
    page = server.http.post(
        "/", data=MINIMAL_REQUEST | {"question": "simulate", "concurrency": "1"}
    )
    assert page.status_code == 200


@pytest.mark.parametrize("worker_count", ["1", "2"])
def test_job_ends_when_server_is_killed(seeded_database, worker_count):
    with (
        run_server(seeded_database(), "--workers", worker_count) as server,
        open_simulation(server, LONG_SIMULATION),
    ):
        job_pid = wait_until(lambda: find_busy_pid(server.process.pid))
        pids = [job_pid, *list_child_pids(server.process.pid)]
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, pids)))


def test_job_past_timeout_is_killed(pool_client, monkeypatch):
    monkeypatch.setattr(pool, "JOB_TIMEOUT_S", 0.1)
    earlier_pids = set(list_child_pids(os.getpid()))
    response = pool_client.post("/simulate", json=LONG_SIMULATION)
    assert parse_problem(response) == (422, "invalid-input")
    assert [error["field"] for error in response.json()["errors"]] == ["requests"]
    assert set(list_child_pids(os.getpid())) <= earlier_pids


def test_pool_serves_reads_but_not_writes_without_database(pool_client, database_url):
    database_path = Path(database_url.removeprefix("sqlite:///"))
    database_path.unlink()
    assert pool_client.post("/simulate", json=SHORT_SIMULATION).status_code == 200
    assert parse_problem(pool_client.post("/calibrations", json=FIT)) == (
        503,
        "database-unavailable",
    )
    assert not database_path.exists()


def create_failing_app(settings):
    """Build an application whose simulations raise an error that quotes the API key."""

    def fail(*_arguments):
        raise RuntimeError(f"key {settings.api_keys[0]}")

    simulate_route.simulate_request = fail
    return create_app(settings)


def test_unexpected_error_in_pool_is_logged_redacted(seeded_database, capsys):
    app = create_app(Settings(database_url=seeded_database(), api_keys="secret-key"))
    app.state.worker_pool = pool.WorkerPool(create_failing_app)
    with TestClient(app) as client:
        response = client.post("/simulate", json=SHORT_SIMULATION)
    assert parse_problem(response) == (500, "internal-error")
    (record,) = map(json.loads, capsys.readouterr().err.splitlines())
    assert record["request_id"] == response.headers["x-request-id"]
    assert record["exception"].endswith("RuntimeError: key ***")


def test_sigterm_to_process_group_lets_running_job_finish(seeded_database):
    body = MINIMAL_REQUEST | {"workload": {"concurrency": 16}}
    with run_server(seeded_database()) as server, open_simulation(server, body) as connection:
        job_pid = wait_until(lambda: find_busy_pid(server.process.pid))
        os.killpg(server.process.pid, signal.SIGTERM)
        assert connection.getresponse().status == 200
        assert server.process.wait() == 0
        wait_until(lambda: not is_alive(job_pid))


def test_crashed_fit_has_distinct_problem_type(pool_client, monkeypatch):
    monkeypatch.setattr(pool, "initialize_process", partial(os._exit, 9))
    assert parse_problem(pool_client.post("/calibrations", json=FIT)) == (503, "fit-failed")


@pytest.mark.parametrize(
    ("path", "body", "status", "fields"),
    [
        ("/recommend", [0] * MAX_JSON_VALUES, 413, []),
        ("/recommend", [" " * MAX_LIGHT_BODY_BYTES, json.loads("[" * 64 + "]" * 64)], 400, []),
        ("/timings", {"kernels": [GEMM] * (MAX_KERNELS + 1)}, 422, ["kernels"]),
        ("/calibrations", {"samples": [GEMM] * (MAX_SAMPLES + 1)}, 422, ["samples"]),
        ("/calibrations/import", {"samples": [GEMM] * (MAX_SAMPLES + 1)}, 422, ["samples"]),
        ("/replay", {"requests": [{}] * (MAX_REQUESTS + 1)}, 422, ["requests"]),
        (
            "/replay",
            {"requests": [{"output_token_ids": [0] * (MAX_REPLAYED_TOKENS + 1)}]},
            422,
            ["requests"],
        ),
        (
            "/simulate",
            {"trace": {"requests": [{"arrival_s": 0}] * (MAX_TRACE_REQUESTS + 1)}},
            422,
            ["trace.requests"],
        ),
        ("/simulate", MINIMAL_REQUEST | {"seed": "text"}, 422, ["seed"]),
        ("/calibrations", FIT | {"gpu": "h1000"}, 422, ["gpu"]),
    ],
)
def test_invalid_body_is_rejected_without_starting_process(
    pool_client, monkeypatch, path, body, status, fields
):
    monkeypatch.delattr(pool, "to_process")
    response = pool_client.post(path, json=body)
    assert response.status_code == status
    assert [error["field"] for error in response.json()["errors"]] == fields
