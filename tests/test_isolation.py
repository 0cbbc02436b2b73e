"""The test suite leaves the developer's database alone, and no process behind."""

import os
import signal
import subprocess
import sys

import pytest

from draftwise.settings import Settings
from tests.request_builders import ROOT
from tests.servers import wait_until
from tests.watchdog import run_if_killed

KILL_SELF = """
import signal, sys
from tests.watchdog import run_if_killed
with run_if_killed("touch", sys.argv[1]):
    signal.raise_signal(int(sys.argv[2]))
"""


def test_default_database_is_temporary():
    assert "draftwise-tests-" in os.environ["XDG_DATA_HOME"]
    assert Settings().database_url.startswith(f"sqlite:///{os.environ['XDG_DATA_HOME']}/")


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_watchdog_runs_command_when_process_is_killed(tmp_path, signal_number):
    marker = tmp_path / "marker"
    command = [sys.executable, "-c", KILL_SELF, marker, str(signal_number.value)]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal_number
    wait_until(marker.exists)


def test_watchdog_runs_nothing_after_normal_exit(tmp_path):
    with run_if_killed("touch", tmp_path / "marker"):
        pass
    assert not (tmp_path / "marker").exists()
