"""`draftwise serve`."""

import gc
import logging.config
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from ipaddress import ip_address
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from draftwise.cli.errors import UnavailableError
from draftwise.core.errors import DraftwiseError, InvalidInputError

if TYPE_CHECKING:
    from fastapi import FastAPI

    from draftwise.settings import Settings

SHUTDOWN_TIMEOUT_S = 60
# Longer than the minute for which load balancers reuse an idle connection.
KEEP_ALIVE_TIMEOUT_S = 75

_log = logging.getLogger("draftwise.serve")


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, writes need keys.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer requests.")] = 1,
) -> None:
    """Migrate and seed the database, then serve the API, with Swagger UI at /docs."""
    import uvicorn

    from draftwise.settings import read_settings

    # Pool processes start with `python -m`, which would import from the working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    os.environ["DRAFTWISE_ON_LOOPBACK"] = str(is_loopback(host))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    settings = read_settings()
    logging_config = _prepare_logging_and_database(settings)
    if not (settings.on_loopback or settings.api_keys):
        _log.warning(
            "The service is read-only: it listens beyond loopback, and DRAFTWISE_API_KEYS is not"
            " set."
        )
    with _create_shared_directory() if workers > 1 else nullcontext():
        uvicorn.run(
            f"{__name__}:{create_worker_app.__name__}",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            ws="none",
            log_config=logging_config,
            access_log=False,
            timeout_keep_alive=KEEP_ALIVE_TIMEOUT_S,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
            timeout_worker_healthcheck=SHUTDOWN_TIMEOUT_S,
        )


def create_worker_app() -> "FastAPI":
    """Build the application of one uvicorn worker.

    Imported objects live until exit, so they are frozen to exclude them from garbage collection.
    """
    gc.disable()
    from draftwise.api.app import create_app
    from draftwise.api.workers.process import start_parent_watchdog

    app = create_app(use_worker_pool=True)
    if app.state.settings.shared_directory:  # uvicorn's workers would outlive a killed supervisor.
        start_parent_watchdog()
    gc.freeze()
    gc.set_threshold(20_000)  # A request frees its objects before reaching this count.
    gc.enable()
    return app


def is_loopback(host: str) -> bool:
    """Return whether all addresses of `host` are loopback. An empty `host` means all interfaces."""
    try:
        addresses = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"--host {host} is neither an address nor a known name.") from error
    return all(ip_address(address[4][0]).is_loopback for address in addresses)


def _prepare_logging_and_database(settings: "Settings") -> dict[str, Any]:
    """Configure logging, migrate the database, and return the log configuration.

    It runs before any worker starts, so that a failure prints one line and no tracebacks.
    """
    from sqlalchemy.exc import SQLAlchemyError

    from draftwise.logs import build_log_config, redact_secrets
    from draftwise.store.database import extract_passwords, format_driver_error
    from draftwise.store.upgrade import prepare_database

    secrets = list(settings.api_keys)
    try:
        secrets += extract_passwords(settings.database_url)
        logging.config.dictConfig(build_log_config(settings.log_level, secrets))
        prepare_database(settings.database_url)
    except (DraftwiseError, SQLAlchemyError, OSError) as error:
        reason = redact_secrets(format_driver_error(error), secrets)
        raise UnavailableError(
            f"Cannot use the database that DRAFTWISE_DATABASE_URL names: {reason}"
        ) from error
    return build_log_config(settings.log_level, secrets)


@contextmanager
def _create_shared_directory() -> Iterator[None]:
    """Create the temporary directory for the workers' metrics and write notifications."""
    with TemporaryDirectory(prefix="draftwise-") as directory:
        os.environ.update(DRAFTWISE_SHARED_DIRECTORY=directory, PROMETHEUS_MULTIPROC_DIR=directory)
        yield
