"""A temporary PostgreSQL server on a Unix socket."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from tests.requirements import require_module, require_program
from tests.watchdog import run_if_killed

PASSWORD = "p@ss/word%of-the-database"

_DEBIAN_INITDB = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), reverse=True)
# PostgreSQL refuses to run as root.
_USER = "postgres" if os.geteuid() == 0 else None


class Postgresql:
    def __init__(self, directory: Path) -> None:
        self._psycopg = require_module("psycopg")
        self._bin_directory = Path(require_program("initdb", *_DEBIAN_INITDB)).resolve().parent
        self._directory = directory
        if _USER:
            shutil.chown(directory, _USER)
        # Most servers use a linguistic collation, not byte order.
        locale = ("--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en")
        self._run_program("initdb", "--username=draftwise", "--auth=trust", "--no-sync", *locale)

    def start(self) -> None:
        options = f"-k {self._directory} -c listen_addresses='' -c fsync=off"
        self._run_program(
            "pg_ctl", "start", "--log", str(self._directory / "log"), "--options", options
        )

    def stop(self) -> None:
        self._run_program("pg_ctl", "stop", "--mode=immediate")

    def stop_if_killed(self) -> AbstractContextManager[None]:
        """Stop the server if the test process dies inside the block."""
        return run_if_killed(*self._build_command("pg_ctl", "stop", "--mode=immediate"), user=_USER)

    def create_database(self) -> str:
        """Return the URL of a new schema, which is much faster to create than a database."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE SCHEMA {name}")
        options = urlencode({"host": self._directory, "options": f"-csearch_path={name}"})
        return f"postgresql://draftwise:{quote(PASSWORD, safe='')}@/postgres?{options}"

    @contextmanager
    def stop_temporarily(self) -> Iterator[None]:
        """Stop the server for the duration of the block."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def suspend_temporarily(self) -> Iterator[None]:
        """Suspend the server for the duration of the block, leaving its sockets open."""
        server = int((self._directory / "data" / "postmaster.pid").read_text().split()[0])
        pids = [server, *(pid for (pid,) in self._execute("SELECT pid FROM pg_stat_activity"))]
        with run_if_killed("kill", "-s", "CONT", *map(str, pids)):
            _send_signal(pids, signal.SIGSTOP)
            try:
                yield
            finally:
                _send_signal(pids, signal.SIGCONT)

    def _execute(self, statement: str) -> list[tuple]:
        with self._psycopg.connect(
            host=str(self._directory), user="draftwise", dbname="postgres", autocommit=True
        ) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def _build_command(self, program: str, *arguments: str) -> list[str | Path]:
        return [self._bin_directory / program, "--pgdata", self._directory / "data", *arguments]

    def _run_program(self, program: str, *arguments: str) -> None:
        command = self._build_command(program, *arguments)
        result = subprocess.run(
            command, user=_USER, cwd=self._directory, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


def _send_signal(pids: list[int], signal_number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


@contextmanager
def run_postgresql() -> Iterator[Postgresql]:
    with tempfile.TemporaryDirectory() as directory:
        server = Postgresql(Path(directory))
        with server.stop_if_killed():
            server.start()
            try:
                yield server
            finally:
                server.stop()
