"""The pods whose metrics are backfilled, and helpers that run `draftwise monitor` on them."""

import json

from tests.cli.inventories import OPTIMAL, create_entry, write_inventory
from tests.cli.runner import run_cli
from tests.monitor.series import Pod

HEALTHY, COLLAPSED = (0.8, 0.6, 0.4), (0.15, 0.04, 0.01)
CHECKPOINT = "yuhuili/EAGLE3-LLaMA3.3-Instruct-70B"
DEFAULTS = {
    "gpu": "h100",
    "scope": "production",
    "drafters": [{"method": "eagle3", "checkpoint": CHECKPOINT}],
    "max_draft_length": 6,
}


def get_healthy_rates(_):
    return HEALTHY


PODS = [
    Pod("chat", lambda hour: HEALTHY if hour >= 2 else COLLAPSED, first_hour=16),
    Pod("healthy", get_healthy_rates, first_hour=3),
    Pod("broken", lambda _: (0.01, 0, 0), first_hour=2),
    # With short prompts, verification is compute-bound at the peak: a schedule gains about 15%.
    Pod(
        "cycle",
        lambda _: (0.3, 0.28, 0.26),
        lambda hour: 8 if hour else 256,
        first_hour=3,
        input_tokens=100,
    ),
    Pod("restart", get_healthy_rates, lambda _: 20, first_hour=3, tpot_ms=9),
    Pod("restart", get_healthy_rates, lambda _: 20, name="b", restart_hour=1.5, tpot_ms=9),
    Pod("gap", get_healthy_rates, first_hour=7, last_hour=4, gap_hours=(6, 4.99)),
    Pod("rollout", lambda _: (*HEALTHY, 0.2, 0.1), name="old", first_hour=3, last_hour=1.5),
    Pod("rollout", get_healthy_rates, name="new", first_hour=1.5),
    Pod("plain", lambda _: (), first_hour=2, tpot_ms=20),
    Pod("gaugeless", get_healthy_rates, first_hour=1, has_gauges=False, tpot_ms=9),
    Pod("models", get_healthy_rates, first_hour=1),
    Pod("models", get_healthy_rates, first_hour=1, model="other"),
    Pod("sglang", get_healthy_rates, engine="sglang", first_hour=2, tpot_ms=12),
    Pod("trtllm", get_healthy_rates, engine="trtllm", first_hour=2, tpot_ms=12),
]


def create_monitored_entry(namespace, text=OPTIMAL, **keys):
    selector = f'{{namespace="{namespace}"}}'
    return create_entry(namespace, text, **{"prometheus_selector": selector} | keys)


def write_monitored_inventory(*entries):
    """Write an inventory of `entries`. A string is a namespace that runs `OPTIMAL`."""
    entries = [create_monitored_entry(e) if isinstance(e, str) else e for e in entries]
    write_inventory(*entries, defaults=DEFAULTS)


def run_monitor(arguments=""):
    """Return the exit code of `draftwise monitor`, and its JSON results by name."""
    result = run_cli(f"monitor --format json {arguments}")
    assert result.stdout, result.stderr
    return result.exit_code, {row["name"]: row for row in json.loads(result.stdout)["deployments"]}


def list_codes(row):
    return [warning["code"] for warning in row["warnings"]]


def list_lengths(row):
    return [point["acceptance_length"] for point in row["history"]]
