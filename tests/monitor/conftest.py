import time

import pytest

from draftwise.cli.monitor.windows import get_latest_window_end
from tests.cli.conftest import _isolated_settings  # noqa: F401
from tests.monitor.prometheus import run_prometheus
from tests.monitor.scenarios import PODS


@pytest.fixture(scope="session")
def end_s():
    """The Unix time of the last backfilled sample."""
    return get_latest_window_end(time.time())


@pytest.fixture(scope="session")
def prometheus_url(tmp_path_factory, end_s):
    with run_prometheus(tmp_path_factory.mktemp("prometheus"), PODS, end_s) as url:
        yield url


@pytest.fixture(autouse=True)
def _clear_credentials(monkeypatch):
    for name in ("URL", "TOKEN", "TOKEN_FILE", "USERNAME", "PASSWORD"):
        monkeypatch.delenv(f"DRAFTWISE_PROMETHEUS_{name}", raising=False)


@pytest.fixture
def configured_monitor(monkeypatch, prometheus_url, end_s, seeded_database, tmp_path):
    """Point the monitor at the shared Prometheus, and keep its clock at the end of the data."""
    seeded_database(tmp_path)
    monkeypatch.setenv("DRAFTWISE_PROMETHEUS_URL", prometheus_url)
    monkeypatch.setattr("draftwise.cli.monitor.evaluation.get_latest_window_end", lambda _: end_s)
