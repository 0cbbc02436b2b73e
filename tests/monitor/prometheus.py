"""A real Prometheus server on loopback, with backfilled series."""

import os
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.monitor.series import format_open_metrics
from tests.requirements import require_program
from tests.servers import find_free_port, run_server_command, wait_until


@contextmanager
def run_prometheus(directory, pods, end_s, *options):
    """Backfill the series of `pods` under `directory`, and yield the server's URL."""
    series, config, data = (directory / name for name in ("series.txt", "config.yml", "data"))
    series.write_text(format_open_metrics(pods, end_s))
    config.write_text("scrape_configs: []\n")
    backfill = ["tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics"]
    subprocess.run(
        [require_program("promtool"), *backfill, series, data], check=True, capture_output=True
    )
    address = f"127.0.0.1:{find_free_port()}"
    command = [
        require_program("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={data}",
        "--storage.tsdb.retention.time=1y",
        f"--web.listen-address={address}",
        *options,
    ]
    with run_server_command(command, dict(os.environ)) as server:

        def is_ready():
            assert server.process.poll() is None, server.log
            with suppress(httpx.TransportError):
                return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success
            return False

        wait_until(is_ready)
        yield f"http://{address}"
