"""Real `draftwise serve` processes, on loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx

from tests.watchdog import run_if_killed

DRAFTWISE = str(Path(sys.executable).with_name("draftwise"))
TIMEOUT_S = 90


def wait_until(condition: Callable[[], object]):
    """Poll `condition`, and return its first truthy value. The timeout only prevents a hang."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "Timed out waiting for the condition."
        time.sleep(0.05)
    return value


def build_environment(**settings: str) -> dict[str, str]:
    """Return `os.environ` with only these DRAFTWISE_* `settings`: `api_keys="k"` sets
    DRAFTWISE_API_KEYS.
    """
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("DRAFTWISE_")
    }
    return inherited | {f"DRAFTWISE_{name.upper()}": value for name, value in settings.items()}


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log_path: Path

    @property
    def log(self) -> str:
        return self.log_path.read_text(encoding="utf-8")

    @cached_property
    def url(self) -> str:
        """The base URL. The first access blocks until the server responds."""
        url = f"http://127.0.0.1:{wait_until(self._read_port)}"
        wait_until(lambda: self._is_healthy(url))
        return url

    def _read_port(self) -> str | None:
        assert self.process.poll() is None, self.log
        match = re.search(r"running on http://\S+?:(\d+)", self.log)
        return match and match[1]

    def _is_healthy(self, url: str) -> bool:
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/healthz", trust_env=False).is_success
        return False


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run_server(database_url: str, *options: str, **settings: str) -> AbstractContextManager[Server]:
    """Run `draftwise serve` with `options` and `settings` on a free port, as a context manager."""
    return run_server_command(
        [DRAFTWISE, "serve", "--port", "0", *options],
        build_environment(database_url=database_url, **settings),
    )


@contextmanager
def run_server_command(
    command: list[str], variables: dict[str, str], working_directory: Path | None = None
) -> Iterator[Server]:
    """Run the server `command` with the environment `variables`, and stop it on exit."""
    with (
        tempfile.TemporaryDirectory() as log_directory,
        (log_path := Path(log_directory, "log")).open("wb") as log,
    ):
        process = subprocess.Popen(
            command,
            env=variables,
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        with run_if_killed("kill", "-s", "KILL", "--", f"-{process.pid}"):
            try:
                yield Server(process, log_path)
            finally:
                _stop_process(process)


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(TIMEOUT_S)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
