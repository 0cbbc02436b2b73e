"""The service's prediction for each published run, in-sample and with its author held out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from draftwise.catalog.catalog import Catalog
from tools.accuracy.architectures import refit_without_author
from tools.accuracy.cases import CaseBuilder, Cases, Overheads, stack_overheads
from tools.accuracy.learning import predict_after_learning
from tools.accuracy.refit import Refit, refit_overheads
from tools.accuracy.runs import Mode, Run, ScoredRun, extract_publication_id
from tools.accuracy.tuning import SelectionPolicy, TunedSweep, tune_sweeps


class Evaluation:
    def __init__(self, runs: Sequence[Run], catalog: Catalog) -> None:
        self.runs, self._catalog, self._pricer = runs, catalog, CaseBuilder()

    @cached_property
    def cases(self) -> Cases:
        return self._pricer.build_cases(self.runs, self._catalog, given_acceptance=True)

    @cached_property
    def refit(self) -> Refit:
        return refit_overheads(self.runs, self.cases)

    def score_in_sample(self, mode: Mode, overheads: Overheads | None = None) -> list[ScoredRun]:
        """Score the runs of `mode` under `overheads`, by default those fitted to all runs."""
        catalog = _replace_overheads(self._catalog, overheads or self.refit.overheads)
        return self._score_runs(self.runs, catalog, mode)

    def score_held_out(self, mode: Mode) -> list[ScoredRun]:
        """Score the runs of `mode`, each with a catalog fitted without its author."""
        return [
            scored
            for author, catalog in self._held_out_catalogs.items()
            for scored in self._score_runs(self._list_author_runs(author), catalog, mode)
        ]

    def score_with_random_domain(self, *, held_out: bool) -> list[ScoredRun]:
        """Score the cold mode, with the domain `random` for the runs on a random dataset."""
        catalog = _replace_overheads(self._catalog, self.refit.overheads)
        return [
            scored
            for author, without_author in self._held_out_catalogs.items()
            for scored in self._score_runs(
                [run.apply_random_domain() for run in self._list_author_runs(author)],
                without_author if held_out else catalog,
                "cold",
            )
        ]

    def tune_in_sample(self, rule: SelectionPolicy) -> list[TunedSweep]:
        return tune_sweeps(self.runs, _replace_overheads(self._catalog, self.refit.overheads), rule)

    def tune_held_out(self, rule: SelectionPolicy) -> list[TunedSweep]:
        return [
            sweep
            for author, catalog in self._held_out_catalogs.items()
            for sweep in tune_sweeps(self._list_author_runs(author), catalog, rule)
        ]

    @cached_property
    def _held_out_catalogs(self) -> dict[str, Catalog]:
        return {
            author: _replace_overheads(
                _exclude_acceptance_studies(
                    refit_without_author(author, self.runs, self._catalog),
                    self._list_author_runs(author),
                ),
                overheads,
            )
            for author, overheads in self.refit.without_author.items()
        }

    def _list_author_runs(self, author: str) -> list[Run]:
        return [run for run in self.runs if run.author == author]

    def _score_runs(self, runs: Sequence[Run], catalog: Catalog, mode: Mode) -> list[ScoredRun]:
        measured = [
            (run, measured_value) for run in runs if (measured_value := run.get_measurement(mode))
        ]
        runs = [run for run, _ in measured]
        if mode == "learn" or not runs:
            return predict_after_learning(runs, catalog)
        cases = self._pricer.build_cases(runs, catalog, given_acceptance=mode != "cold")
        overheads = stack_overheads(
            [catalog.engine_overheads[run.deployment.engine] for run in runs]
        )
        predictions = cases.predict(overheads)
        predicted = predictions.speedup if mode in ("warm", "cold") else predictions.tpot_ms
        return [
            ScoredRun(run, measured_value, value, (low, high))
            for (run, measured_value), value, low, high in zip(
                measured, predicted, *cases.compute_intervals(overheads), strict=True
            )
        ]


def _replace_overheads(catalog: Catalog, overheads: Overheads) -> Catalog:
    return replace(catalog, engine_overheads=overheads).replace_priors(catalog.priors)


def _exclude_acceptance_studies(catalog: Catalog, runs: Iterable[Run]) -> Catalog:
    """Remove from `catalog` the acceptance studies that share a publication with `runs`."""
    publications = {extract_publication_id(run.url) for run in runs}
    overlapping = {
        measurement.study
        for measurement in catalog.acceptance
        if extract_publication_id(measurement.url) in publications
    }
    kept = [
        measurement for measurement in catalog.acceptance if measurement.study not in overlapping
    ]
    return replace(catalog, acceptance=kept) if overlapping else catalog
