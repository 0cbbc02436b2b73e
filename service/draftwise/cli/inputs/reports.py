"""Collect the reports that `draftwise observe` uploads: files and metrics scrapes."""

import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import httpx

from draftwise.cli.errors import UnavailableError
from draftwise.cli.inputs.long_logs import read_report
from draftwise.cli.terminal import print_error
from draftwise.core.errors import InvalidInputError

MAX_SCRAPE_BYTES = 3 * 2**20
SCRAPE_TIMEOUT_S = 10.0


class Report(NamedTuple):
    source: str
    text: str


def collect_reports(
    sources: Mapping[str, Sequence[str]], interval_s: float
) -> dict[str, list[Report]]:
    """Read each run's `sources`. A URL is scraped twice, `interval_s` apart."""
    reports = {
        run: [_read_source(source) for source in run_sources]
        for run, run_sources in sources.items()
    }
    urls = [
        (run, source)
        for run, run_sources in sources.items()
        for source in run_sources
        if is_url(source)
    ]
    if urls:
        if sys.stderr.isatty():
            print_error(f"Scraping again in {interval_s:g} s. Keep the engine under its load.")
        time.sleep(interval_s)
    for run, url in urls:
        reports[run].append(_read_source(url))
    return reports


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _read_source(source: str) -> Report:
    if not is_url(source):
        return Report(source, read_report(Path(source)))
    redacted_url = re.sub(r"(?<=//).*@|\?.*", "", source)
    try:
        return Report(redacted_url, _fetch_metrics(source, redacted_url))
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InvalidInputError(
            f"{redacted_url} is not a web address. Write it as http://host:8000/metrics."
        ) from error
    except httpx.HTTPError as error:
        raise UnavailableError(
            f"No answer from {redacted_url}: {str(error).rstrip('.')}."
        ) from error


def _fetch_metrics(url: str, redacted_url: str) -> str:
    """Fetch `url` on a separate connection, so that it never receives the Draftwise API key."""
    deadline, content = time.monotonic() + SCRAPE_TIMEOUT_S, bytearray()
    with httpx.stream(
        "GET", url, headers={"Accept-Encoding": "identity"}, timeout=SCRAPE_TIMEOUT_S
    ) as response:
        if not response.is_success:
            remedy = (
                f"Give {response.next_request.url.path}"
                if response.next_request
                else "Give the engine's /metrics"
            )
            raise UnavailableError(f"{redacted_url} answered {response.status_code}. {remedy}.")
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_SCRAPE_BYTES:
                raise InvalidInputError(
                    f"{redacted_url} sends over {MAX_SCRAPE_BYTES // 2**20} MiB. Give one engine's"
                    " /metrics."
                )
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("timed out")
    return content.decode(errors="replace")
