"""Run the service on loopback, in a thread of the test process."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn

from draftwise.api.app import create_app
from draftwise.settings import Settings
from tests.servers import wait_until


@contextmanager
def run_server_in_thread(settings: Settings) -> Iterator[str]:
    """Start a server with `settings`, yield its URL, and stop it on exit."""
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive())
            assert server.started
            yield url
        finally:
            server.should_exit = True
            thread.join()
