"""Real processes that share a database."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.operations.common import (
    GPU,
    MINIMAL_REQUEST,
    create_http_client,
    create_test_client,
    parse_problem,
)
from tests.servers import run_server, wait_until


def test_concurrent_replicas_seed_once_and_writes_survive_sigkill(
    any_database_url,
):
    with (
        run_server(any_database_url) as server_to_kill,
        run_server(any_database_url) as other,
        create_http_client(server_to_kill.url) as writer,
        create_http_client(other.url) as reader,
    ):
        assert (server_to_kill.log + other.log).count("seeded the built-in catalog") == 1
        assert writer.put("/gpus/shared", json=GPU).status_code == 201
        request_body = MINIMAL_REQUEST | {"gpu": "shared"}
        answer = writer.post("/recommend", json=request_body).raise_for_status().json()
        wait_until(lambda: reader.post("/recommend", json=request_body).json() == answer)
        acknowledged = _write_until_killed(writer, server_to_kill)
    with create_test_client(any_database_url) as restarted:
        assert [
            name for name in acknowledged if not restarted.get(f"/gpus/{name}").is_success
        ] == []


def _write_until_killed(writer, server):
    acknowledged = []

    def write():
        with suppress(httpx.TransportError):
            for name in (f"gpu-{number}" for number in count()):
                writer.put(f"/gpus/{name}", json=GPU).raise_for_status()
                acknowledged.append(name)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            wait_until(lambda: len(acknowledged) >= 5 or writing.done())
        finally:
            server.process.kill()
        writing.result()
    return acknowledged


def test_workers_share_writes_and_metrics(seeded_database):
    with (
        run_server(seeded_database(), "--workers", "2") as server,
        create_http_client(server.url) as client,
    ):
        wait_until(lambda: server.log.count("startup complete") == 2)
        rounds = count(1)

        def check_both_workers_read():
            memory_gib = next(rounds)
            client.put("/gpus/changing", json=GPU | {"memory_gib": memory_gib}).raise_for_status()
            with ThreadPoolExecutor(4) as pool:
                seen = pool.map(
                    lambda _: client.get("/gpus/changing").json()["memory_gib"], range(4)
                )
                assert set(seen) == {memory_gib}
            return (
                memory_gib >= 5
                and len({line["pid"] for line in _list_logged_reads(server)}) == 2
                and memory_gib
            )

        reads = 4 * wait_until(check_both_workers_read)
        wait_until(lambda: len(_list_logged_reads(server)) == reads)
        families = text_string_to_metric_families(client.get("/metrics").text)
        counts = [
            sample
            for family in families
            for sample in family.samples
            if sample.name == "draftwise_requests_total"
        ]
        labels = {"method": "GET", "route": "/gpus/{name}", "status": "200"}
        assert [sample.value for sample in counts if sample.labels == labels] == [reads]


def _list_logged_reads(server):
    lines = map(json.loads, server.log.splitlines())
    return [
        line
        for line in lines
        if (line.get("method"), line.get("path")) == ("GET", "/gpus/changing")
    ]


def test_public_keyless_server_is_read_only_and_drains_on_sigterm(seeded_database):
    with (
        run_server(seeded_database(), "--host", "0.0.0.0") as server,
        create_http_client(server.url) as client,
    ):
        assert parse_problem(client.put("/gpus/mine", json=GPU)) == (403, "read-only")
        assert "read-only" in server.log

        content = json.dumps(MINIMAL_REQUEST)
        head = (
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\nExpect:"
            " 100-continue"
        )
        with (
            socket.create_connection(("127.0.0.1", client.base_url.port)) as connection,
            connection.makefile("rb") as answer,
        ):
            connection.sendall(
                f"POST /recommend HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode()
            )
            assert answer.readline() + answer.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
            server.process.terminate()
            wait_until(lambda: "Waiting for connections to close" in server.log)
            connection.sendall(content.encode())
            assert (
                json.loads(answer.read().partition(b"\r\n\r\n")[2])["recommendation"]["speedup"] > 1
            )
        assert server.process.wait() == 0
