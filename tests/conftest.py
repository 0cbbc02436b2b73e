import shutil
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import pytest
import typer.testing
from fastapi.testclient import TestClient
from hypothesis import settings

from draftwise.api.app import Application, create_app
from draftwise.settings import Settings
from draftwise.store.upgrade import prepare_database
from tests.postgresql import run_postgresql
from tests.published_data import deselect_tests_without_data
from tests.servers import run_server
from tests.threads import run_server_in_thread

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    deselect_tests_without_data(config, items)


@pytest.fixture(scope="session", autouse=True)
def _cached_openapi_document():
    """Share one OpenAPI document between all applications, since building it takes 0.5 s."""
    build = Application.openapi
    document = cache(lambda: build(create_app(Settings())))
    with patch.object(Application, "openapi", lambda _: document()):
        yield


@pytest.fixture(scope="session", autouse=True)
def _cached_cli_command():
    """Share one parser between all runs of `CliRunner`, which would build it for each."""
    with patch.object(typer.testing, "_get_command", cache(typer.main.get_command)):
        yield


@pytest.fixture(scope="session")
def seeded_database(tmp_path_factory):
    """A function that returns the URL of a fresh copy of a seeded SQLite database."""
    template = tmp_path_factory.mktemp("template") / "draftwise.db"
    prepare_database(f"sqlite:///{template}")

    def copy_database(directory=None):
        return f"sqlite:///{shutil.copy(template, directory or tmp_path_factory.mktemp('seeded'))}"

    return copy_database


@pytest.fixture(scope="session")
def client(seeded_database):
    """A client of one shared application, for tests that write nothing."""
    with TestClient(create_app(Settings(database_url=seeded_database()))) as test_client:
        yield test_client


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'draftwise.db'}"


@pytest.fixture
def isolated_client(database_url, seeded_database, tmp_path):
    """A client of an application with a fresh database at `database_url`."""
    if not (tmp_path / "draftwise.db").exists():
        seeded_database(tmp_path)
    with TestClient(create_app(Settings(database_url=database_url))) as test_client:
        yield test_client


@pytest.fixture(scope="session")
def server_url(seeded_database):
    """The URL of one shared `draftwise serve` process on loopback."""
    with run_server(seeded_database()) as server:
        yield server.url


@pytest.fixture(scope="module")
def start_service(seeded_database):
    """A function that starts a loopback service with a fresh database:
    `start_service(api_keys="k")`.

    The service runs in a thread until the module's last test, which avoids starting a process.
    """
    with ExitStack() as services:
        yield lambda **settings: services.enter_context(
            run_server_in_thread(Settings(database_url=seeded_database(), **settings))
        )


@pytest.fixture(scope="session")
def postgresql():
    with run_postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database_url(request, database_url):
    """The URL of an empty database, parametrized over SQLite and PostgreSQL."""
    return (
        database_url
        if request.param == "sqlite"
        else request.getfixturevalue("postgresql").create_database()
    )
