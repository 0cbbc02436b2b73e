"""Measure the current setting, the baseline and what `next_run` proposes, and then decide."""

import hashlib
import json
import time
from typing import NamedTuple

from draftwise.cli.errors import UnavailableError
from draftwise.cli.terminal import print_error, print_quoted_lines
from draftwise.cli.tune.journal import BASELINE, JournalEntry, RunSetting
from draftwise.cli.tune.measurement import StartFailedError, Timeouts, find_free_port, measure_run
from draftwise.cli.tune.outcomes import decide_from_runs
from draftwise.cli.tune.plan import TuningPlan
from draftwise.cli.tune.processes import RunFailedError, truncate_line
from draftwise.cli.tune.server import build_local_server
from draftwise.cli.tune.service_requests import to_run_setting
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.decision import Decision, Outcome, decide
from draftwise.core.values import Objective
from draftwise.schema.diagnosis import ObservationAnswer

MAX_FAILURES = 5


class ProposedRun(NamedTuple):
    setting: RunSetting
    reason: str


class Tuning:
    def __init__(self, plan: TuningPlan, max_runs: int, timeouts: Timeouts) -> None:
        self.plan, self._service = plan, plan.service
        self._max_runs, self._timeouts = max_runs, timeouts
        self._current = plan.service.current_setting
        self.entries: dict[RunSetting, JournalEntry] = {}
        self.observations: dict[RunSetting, ObservationAnswer] = {}
        self.objective: Objective = plan.service.initial_answer.objective

    def run(self) -> Decision[RunSetting]:
        """Benchmark the settings and decide. Raise if a measurement that this needs is missing."""
        journal = self.plan.journal
        with journal.lock_directory():
            self._resume()
            for setting in dict.fromkeys((self._current, BASELINE)):
                if setting not in self.entries:
                    self._record_run("Current" if setting.is_current else "Baseline", setting)
            self._measure_candidates()
            # The next invocation retries the failed settings, whose cause may be fixed by then.
            journal.write_entries(entry for entry in self.entries.values() if entry.run)
        speculative = [entry for entry in self.entries.values() if entry.setting.speculates]
        if speculative and not any(entry.run for entry in speculative):
            raise _build_missing_measurement_error("Every run with a drafter failed")
        return decide_from_runs(self.entries, self._current, self.objective)

    def propose_run(self, *, is_last: bool = False) -> ProposedRun | None:
        """Return the service's `next_run` or, failing that, its recommendation if it is new.

        Only a measured setting can be chosen. So with `is_last`, a recommendation that is predicted
        to replace the best measured setting goes before `next_run`.
        """
        if (answer := self._service.rank_settings(self._is_allowed)) is None:
            return None
        run, best = answer.next_run, to_run_setting(answer.recommendation)
        proposals = [ProposedRun(to_run_setting(run), run.reason)] if run else []
        if best.speculates:
            goes_first = is_last and self._is_improvement(best, answer.recommendation.speedup)
            proposal = ProposedRun(best, f"Run {best}, which is predicted to be the best.")
            proposals.insert(0 if goes_first else len(proposals), proposal)
        return next((proposal for proposal in proposals if self._is_new(proposal.setting)), None)

    def list_incomplete_runs(self) -> list[JournalEntry]:
        """Return the successful runs that completed fewer requests than another."""
        runs = [entry for entry in self.entries.values() if entry.run]
        max_completed = max(entry.completed_requests for entry in runs)
        return [entry for entry in runs if entry.completed_requests < max_completed]

    def _resume(self) -> None:
        """Load the journal's entries, except those whose command has changed since."""
        for entry in self.plan.journal.read_entries():
            is_known = entry.command_digest and self._service.is_known(entry.setting)
            if is_known and entry.command_digest == self._compute_digest(entry.setting):
                print_error(f"Resuming: {entry.setting} has {'run' if entry.run else 'failed'}.")
                self.entries[entry.setting] = entry

    def _measure_candidates(self) -> None:
        while True:
            self._repeat_incomplete_runs()
            self._store_observations()
            candidates = [
                entry
                for setting, entry in self.entries.items()
                if setting not in (BASELINE, self._current)
            ]
            failure_count = sum(entry.run is None for entry in candidates)
            run_count = len(candidates) - failure_count
            if run_count >= self._max_runs or failure_count >= MAX_FAILURES:
                return
            if (proposal := self.propose_run(is_last=run_count + 1 == self._max_runs)) is None:
                return
            print_error(f"Next: {proposal.reason}")
            self._record_run(f"Run {run_count + 1} of at most {self._max_runs}", proposal.setting)

    def _repeat_incomplete_runs(self) -> None:
        """Benchmark a setting once more if it completed fewer requests than another.

        `decide` drops such a setting, which a transient error must not cause.
        """
        while True:
            incomplete = (e.setting for e in self.list_incomplete_runs() if not e.is_repeated)
            if (setting := next(incomplete, None)) is None:
                return
            print_error(f"Next: Repeat {setting}, which completed fewer requests than another run.")
            self._record_run("Repeat", setting)

    def _record_run(self, title: str, setting: RunSetting) -> None:
        """Measure `setting`, and write the result to the journal."""
        entry = self._measure_setting(title, setting)
        if previous := self.entries.get(setting):
            entry = max(entry, previous, key=lambda attempt: attempt.completed_requests)
            entry = entry.model_copy(update={"is_repeated": True})
        self.entries[setting] = entry
        self.observations.pop(setting, None)
        self.plan.journal.write_entries(self.entries.values())

    def _measure_setting(self, title: str, setting: RunSetting) -> JournalEntry:
        """Benchmark `setting`. Raise if it fails and the decision cannot do without it."""
        start_time = time.monotonic()

        def report_progress(message: str) -> None:
            minutes, seconds = divmod(round(time.monotonic() - start_time), 60)
            print_error(f"{title}, {minutes}:{seconds:02}: {message}")

        try:
            digest = self._compute_digest(setting)
        except InvalidInputError as error:
            if setting in (BASELINE, self._current):
                raise
            report_progress(str(error))
            return JournalEntry(setting=setting, failure=str(error))
        directory = self.plan.journal.directory / f"{setting.method}-{digest}"
        directory.mkdir(exist_ok=True)
        server = build_local_server(self._service.get_command(setting), find_free_port(), directory)
        if server.program is None:
            raise InvalidInputError(
                f"{server.argv[0]} is not on PATH. Run draftwise tune where the engine is"
                " installed: in its environment, or inside its container."
            )
        entry = JournalEntry(setting=setting, command_digest=digest)
        try:
            result = measure_run(
                server, self.plan.benchmark, self._timeouts, directory, report_progress
            )
        except RunFailedError as error:
            failure = server.redact_secrets(
                f"{error}{' It ran out of memory.' * error.out_of_memory}"
            )
            report_progress(failure + (f" The end of {error.log_path}:" * bool(error.last_lines)))
            print_quoted_lines(
                truncate_line(server.redact_secrets(line)) for line in error.last_lines
            )
            if setting == BASELINE or (
                setting.is_current and not self._is_start_error_confirmed(error)
            ):
                raise _build_missing_measurement_error(f"The run of {setting} failed") from error
            return entry.model_copy(
                update={"failure": failure, "out_of_memory": error.out_of_memory}
            )
        report_progress("Done.")
        return entry.model_copy(update=result._asdict())

    def _is_start_error_confirmed(self, error: RunFailedError) -> bool:
        """Return whether `error` confirms a prediction that the user's command cannot start."""
        assessment = self._service.initial_answer.assessment
        is_predicted = assessment is not None and assessment.status == "cannot_start"
        return is_predicted and isinstance(error, StartFailedError)

    def _store_observations(self) -> None:
        """Post the new runs to the service, the baseline first."""
        baseline_run = self.entries[BASELINE].run or {}
        for setting in dict.fromkeys((BASELINE, *self.entries)):
            run = self.entries[setting].run
            if run is None or setting in self.observations:
                continue
            if not self._service.can_predict(setting):
                continue
            observation = self._service.add_observation(setting, baseline_run, run)
            self.observations[setting] = observation
            print_error(f"Stored the run of {setting}.")
            if setting == BASELINE:
                self._service.measured_lengths = observation.workload.model_dump(
                    include={"input_tokens", "output_tokens"}
                )
                self.objective = self._service.get_recommendation(include=[]).objective

    def _compute_digest(self, setting: RunSetting) -> str:
        """Return a hash of the command of `setting` and its files."""
        command = self._service.get_command(setting)
        content = json.dumps([command.text, dict(command.files)], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    def _is_improvement(self, setting: RunSetting, speedup: float) -> bool:
        """Return whether `setting` would be chosen if it measured `speedup`."""
        measured = decide_from_runs(self.entries, self._current, self.objective)
        outcome = Outcome(setting, speedup * measured.baseline.score)
        return decide(measured.baseline, [outcome], measured.chosen).chosen is outcome

    def _is_new(self, setting: RunSetting) -> bool:
        """Return whether `setting` is untried, and its command differs from those that have run."""
        if setting in self.entries:
            return False
        try:
            digest = self._compute_digest(setting)
        except InvalidInputError:
            return True  # Its run records the error.
        return all(entry.command_digest != digest for entry in self.entries.values())

    def _is_allowed(self, setting: RunSetting) -> bool:
        """Return whether `setting` may be proposed, given the other runs of its drafter.

        A run whose times were not learned is excluded, or the service would propose it forever.
        """
        if any(entry.setting.drafter == setting.drafter for entry in self.list_incomplete_runs()):
            return False
        max_measured_length = 0
        for measured, observation in self.observations.items():
            if measured.drafter != setting.drafter:
                continue
            if observation.times_set_aside:
                if measured.draft_length == setting.draft_length:
                    return False
            elif not observation.teaches:
                return False
            max_measured_length = max(max_measured_length, measured.draft_length)
        return not any(
            _is_likely_to_fail(setting.draft_length, entry, max_measured_length)
            for entry in self.entries.values()
            if entry.failure and entry.setting.drafter == setting.drafter
            if not entry.setting.is_current
        )


def _is_likely_to_fail(draft_length: int, failed: JournalEntry, max_measured_length: int) -> bool:
    """Return whether a run at `draft_length` would fail like the `failed` run of its drafter.

    The drafter is the likely cause, unless it ran out of memory or has run at another length.
    In those cases only lengths above half of the failed one are excluded.
    """
    failed_length = failed.setting.draft_length
    if not (failed.out_of_memory or max_measured_length):
        return True
    return draft_length == failed_length or draft_length > max(
        failed_length // 2, max_measured_length
    )


def _build_missing_measurement_error(cause: str) -> UnavailableError:
    return UnavailableError(
        f"{cause}, so there is nothing to compare and no command is edited. Fix the cause in the"
        " log, and run draftwise tune again."
    )
