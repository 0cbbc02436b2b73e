"""`draftwise monitor`."""

import re
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from draftwise.cli.commands.check import print_edits
from draftwise.cli.errors import EXIT_INVALID_INPUT
from draftwise.cli.flags import Url
from draftwise.cli.inventory.flags import (
    DEFAULT_INVENTORY,
    DEFAULT_MAX_REGRET,
    FormatOption,
    InventoryPath,
    MaxRegret,
    Write,
)
from draftwise.cli.terminal import print_verbatim
from draftwise.core.errors import InvalidInputError

if TYPE_CHECKING:
    from draftwise.cli.monitor.exporter import Rows

MAX_LOOKBACK_DAYS = 40
"""A scope holds 1,000 observations, which is 41 days of one deployment."""
_SECONDS_BY_UNIT = {"h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


def monitor(
    prometheus_url: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            envvar="DRAFTWISE_PROMETHEUS_URL",
            help="The Prometheus server. For credentials, set DRAFTWISE_PROMETHEUS_TOKEN,"
            " _TOKEN_FILE, or _USERNAME and _PASSWORD.",
        ),
    ],
    inventory: InventoryPath = DEFAULT_INVENTORY,
    lookback: Annotated[
        str, Option(metavar="DURATION", help="How far back to read, such as 36h, 7d or 2w.")
    ] = "7d",
    report_format: FormatOption = "table",
    write: Write = False,
    max_regret: MaxRegret = DEFAULT_MAX_REGRET,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Keep running, and export the verdicts as metrics."),
    ] = None,
    url: Url = None,
) -> None:
    """Judge every deployment in an inventory on its latest day of traffic in Prometheus.

    Each hour is stored once as an observation. Exits as check does, and with 3 if Prometheus fails.
    """
    from draftwise.cli.dispatch import create_service
    from draftwise.cli.inventory.loader import load_inventory
    from draftwise.cli.inventory.reports import format_report
    from draftwise.cli.inventory.results import get_exit_code
    from draftwise.cli.monitor.evaluation import Monitor
    from draftwise.cli.monitor.prometheus import PrometheusClient
    from draftwise.cli.monitor.results import build_monitor_result

    lookback_s = _parse_lookback(lookback)
    address = None if listen is None else _parse_listen_address(listen)
    if write and address:
        raise InvalidInputError("Give --write or --listen, not both.")
    load_inventory(inventory)
    service, last_report, has_write_error = create_service(url), "", False

    def evaluate_inventory() -> "Rows":
        """Read the inventory again, and print its report if that has changed."""
        nonlocal last_report, has_write_error
        entries = load_inventory(inventory)
        edits = Monitor(prometheus, service, lookback_s).evaluate_entries(entries, write=write)
        evaluations = [edits.evaluations[entry.name] for entry in entries]
        results = list(map(build_monitor_result, entries, evaluations))
        print_edits(entries, edits)
        report = format_report(results, report_format, max_regret, "draftwise monitor")
        if report != last_report:
            print_verbatim(report)
        last_report, has_write_error = report, edits.has_write_error
        return list(zip(results, evaluations, strict=True))

    with closing(PrometheusClient(prometheus_url)) as prometheus:
        if address:
            from draftwise.cli.monitor.exporter import VerdictCollector, serve_verdicts

            serve_verdicts(VerdictCollector(evaluate_inventory, max_regret), *address)
            return
        results = [result for result, _ in evaluate_inventory()]
    raise Exit(EXIT_INVALID_INPUT if has_write_error else get_exit_code(results, max_regret))


def _parse_lookback(text: str) -> int:
    """Return the seconds in the duration `text`."""
    match = re.fullmatch(r"([0-9]{1,6})([hdw])", text)
    seconds = int(match[1]) * _SECONDS_BY_UNIT[match[2]] if match else 0
    if not 0 < seconds <= MAX_LOOKBACK_DAYS * _SECONDS_BY_UNIT["d"]:
        raise InvalidInputError(
            f"--lookback {text}: Give a duration from 1h to {MAX_LOOKBACK_DAYS}d, in h, d or w."
        )
    return seconds


def _parse_listen_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([^]]+)\]|([^:]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) >= 2**16:
        raise InvalidInputError(f"--listen {text}: Write HOST:PORT, such as 127.0.0.1:9477.")
    return match[1] or match[2], int(match[3])
