"""Convert measured runs to the outcomes that `decide` compares."""

import json
from collections.abc import Mapping

from draftwise.cli.tune.journal import BASELINE, JournalEntry, RunSetting
from draftwise.core.planning.decision import Decision, Outcome, decide
from draftwise.core.values import Objective
from draftwise.formats.reports.benchmarks.serving_bench import read_speed
from draftwise.formats.reports.parsed_report import SpeedMetrics


def read_metrics(entry: JournalEntry) -> SpeedMetrics:
    """Return the metrics of a successful run. Its first report is the client's result."""
    return read_speed(json.loads((entry.run or {})["reports"][0]))


def decide_from_runs(
    entries: Mapping[RunSetting, JournalEntry], current: RunSetting, objective: Objective
) -> Decision[RunSetting]:
    """Choose among the successful `entries`, which include the baseline.

    A failed run is no candidate. `current` may have failed only if it cannot start.
    """
    baseline = read_metrics(entries[BASELINE])
    max_completed = max(entry.completed_requests for entry in entries.values())
    outcomes = {
        setting: Outcome(
            setting,
            compute_score(read_metrics(entry), baseline, objective),
            speculates=setting.speculates,
            rejected_requests=max_completed - entry.completed_requests,
        )
        for setting, entry in entries.items()
        if entry.run
    }
    current_outcome = outcomes.get(current) or Outcome(current, 0.0, can_start=False)
    return decide(outcomes[BASELINE], outcomes.values(), current_outcome)


def compute_score(run: SpeedMetrics, baseline: SpeedMetrics, objective: Objective) -> float:
    """Return the tokens per second of `run`: of the replica, or for `latency` of one request.

    Latency includes queueing, as in `/recommend`. The time to first token beyond that of
    `baseline` is taken as the wait, and is spread over the output tokens.
    """
    if objective == "throughput":
        return run.output_tokens_per_s or 0.0
    wait_ms = max((run.ttft_ms or 0.0) - (baseline.ttft_ms or 0.0), 0.0)
    return 1e3 / ((run.tpot_ms or 0.0) + wait_ms / (run.output_tokens or 1.0))
