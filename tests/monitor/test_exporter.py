"""`draftwise monitor --listen`, and the alert rules and dashboard that read its metrics."""

import json
import re
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from draftwise.cli.monitor import exporter
from draftwise.cli.monitor.prometheus import PrometheusClient
from draftwise.core.warning_codes import WARNING_CODES
from tests.cli.runner import run_cli
from tests.monitor.scenarios import write_monitored_inventory
from tests.request_builders import ROOT
from tests.requirements import require_program
from tests.servers import find_free_port

MONITORING = ROOT / "docker/monitoring"
EXPORTED_NAMES = {family.name for family in exporter.VerdictCollector(list, 0).collect()}


def scrape_samples(port):
    text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    return {
        (sample.name.removeprefix("draftwise_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.usefixtures("configured_monitor")
def test_listener_keeps_verdicts_through_failed_refresh_and_stops_on_sigterm(monkeypatch):
    write_monitored_inventory("broken", "absent")
    port, scrapes, handler = find_free_port(), [], signal.getsignal(signal.SIGTERM)

    def scrape_between_refreshes(_):
        scrapes.append(scrape_samples(port))
        Path("draftwise.yaml").write_text("[")
        if len(scrapes) == 2:
            signal.raise_signal(signal.SIGTERM)

    clock = SimpleNamespace(time=lambda: 100.0 + len(scrapes), sleep=scrape_between_refreshes)
    monkeypatch.setattr(exporter, "time", clock)
    try:
        result = run_cli(f"monitor --format json --listen 127.0.0.1:{port}")
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert result.exit_code == 0, result.output
    first, second = scrapes
    row = json.loads(result.stdout)["deployments"][1]
    statuses = {key[1:] for key, value in first.items() if key[0] == "deployment_status" and value}
    assert statuses == {("broken", "harmful"), ("absent", "error")}
    expected = {
        "deployment_failing": 1,
        "acceptance_length": 1.01,
        "break_even_acceptance_length": row["history"][-1]["break_even_acceptance_length"],
        "current_speedup": row["current_speedup"],
        "speedup_over_current": 1 / row["current_speedup"],
        "current_draft_length": 3,
        "recommended_draft_length": 0,
    }
    assert {name: first[name, "broken"] for name in expected} == pytest.approx(expected)
    assert (first["monitor_up",], first["monitor_last_success_timestamp_seconds",]) == (1, 100)
    assert second == first | {("monitor_up",): 0}


def test_alert_rules_pass_promtool():
    path = ROOT / "tests/monitor/alerts.test.yml"
    process = subprocess.run(
        [require_program("promtool"), "test", "rules", path], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


def list_metric_names(query):
    """Return the identifiers of `query` that are not functions, keywords or labels."""
    query = re.sub(r"\{.*?\}|\b(?:by|on) \(.*?\)", "", query)
    return set(re.findall(r"\b[a-z_][\w:]*+(?! ?\()", query)) - {"and", "or", "max", "group_left"}


def test_dashboard_and_rules_query_only_exported_metrics(prometheus_url):
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    (group,) = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    queries = [item["expr"] for item in (*targets, *group["rules"])]
    variable = re.fullmatch(
        r"label_values\((\w+), \w+\)", dashboard["templating"]["list"][1]["query"]
    )
    names = set().union(*map(list_metric_names, [*queries, variable[1]]))
    assert names == EXPORTED_NAMES - {"draftwise_monitor_up"}
    for label, known in (("status", exporter.STATUSES), ("code", WARNING_CODES)):
        values = "|".join(re.findall(rf'{label}=~?"(.*?)"', " ".join(queries))).split("|")
        assert set(values) <= set(known)
    with closing(PrometheusClient(prometheus_url)) as client:
        for target in targets:
            assert client.query_range(target["expr"], range(1)) == {}
