"""Run counts and prediction errors by regime."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from draftwise.advisor.warnings.tested_regimes import list_regimes
from draftwise.catalog.catalog import Catalog
from tools.accuracy import metrics
from tools.accuracy.cases import build_run_scenario
from tools.accuracy.runs import Mode, Run, ScoredRun
from tools.doc_tables import format_markdown_table

_COLUMNS: dict[str, tuple[Mode, ...]] = {
    "Warm": ("warm",),
    "Cold": ("cold",),
    "Time per token": ("tpot", "fleet"),
}


class Regimes:
    def __init__(self, runs: Sequence[Run], catalog: Catalog) -> None:
        self._regimes_by_run = {run: _list_run_regimes(run, catalog) for run in runs}
        names = (name for run in runs if run.speculation for name in self._regimes_by_run[run])
        self.speculative_runs = dict(sorted(Counter(names).items()))

    def format_table(self, left_out: Mapping[Mode, Sequence[ScoredRun]]) -> str:
        rows = []
        for name, count in self.speculative_runs.items():
            regime_runs = [run for run, names in self._regimes_by_run.items() if name in names]
            authors = {run.author for run in regime_runs if run.speculation}
            errors = (
                _format_error(
                    [scored for mode in modes for scored in left_out[mode]], set(regime_runs)
                )
                for modes in _COLUMNS.values()
            )
            rows.append([name, str(count), str(len(authors)), *errors])
        return format_markdown_table(
            ["Regime", "Speculative runs", "Their authors", *_COLUMNS], rows
        )


def _list_run_regimes(run: Run, catalog: Catalog) -> list[str]:
    replica = build_run_scenario(run, catalog, given_acceptance=False).replica
    method = run.speculation.method if run.speculation else None
    return list_regimes(replica, run.workload.batch, method)


def _format_error(predictions: Sequence[ScoredRun], runs: set[Run]) -> str:
    """Format the mean study error on `runs`. Every study counts, however few runs it has."""
    studies = metrics.group_by_study(
        scored for scored in predictions if scored.run in runs
    ).values()
    return f"{fmean(map(metrics.compute_median_error, studies)):.0%}" if studies else ""
