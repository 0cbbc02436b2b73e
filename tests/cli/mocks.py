"""Mock HTTP servers on loopback."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple


class RecordedRequest(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int = 200
    text: str = ""
    headers: tuple[tuple[str, str], ...] = ()


class MockServer(NamedTuple):
    url: str
    requests: list[RecordedRequest]


def reply_in_sequence(*replies: Reply | None) -> Callable[[RecordedRequest], Reply | None]:
    """Return a handler that sends `replies` in order, and then repeats the last one."""
    remaining = list(replies)
    return lambda _: remaining.pop(0) if len(remaining) > 1 else remaining[0]


@contextmanager
def start_mock_server(
    handle_request: Callable[[RecordedRequest], Reply | None],
) -> Iterator[MockServer]:
    """Serve `handle_request` on a free port. A reply of None drops the connection."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(
                RecordedRequest(
                    self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body
                )
            )
            if reply := handle_request(requests[-1]):
                with suppress(ConnectionError):
                    self.send(reply)

        def send(self, reply):
            self.send_response(reply.status)
            for header in (*reply.headers, ("Content-Length", str(len(reply.text.encode())))):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply.text.encode())

        def log_message(self, *_):
            pass

        do_GET = do_HEAD = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield MockServer(f"http://127.0.0.1:{server.server_port}", requests)
        finally:
            server.shutdown()


@contextmanager
def reserve_closed_port() -> Iterator[str]:
    """Yield the URL of a port that is bound but not listening, so connections are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}"
