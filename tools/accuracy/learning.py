"""Predictions after the service has observed two runs of a setup."""

from collections import defaultdict
from collections.abc import Sequence

from draftwise.advisor.evaluation import evaluate
from draftwise.advisor.observe import build_observation
from draftwise.catalog.catalog import Catalog
from draftwise.schema.observations import ObservationRequest
from tools.accuracy.runs import Run, ScoredRun, SpeculativeResult

MIN_SETUP_RUNS = 5
OBSERVED_DRAFT_LENGTH = 3

Pair = tuple[Run, SpeculativeResult]


def predict_after_learning(runs: Sequence[Run], catalog: Catalog) -> list[ScoredRun]:
    """Observe two runs of each setup, and predict its other runs.

    The two are its lowest and highest concurrency, at the D nearest 3.
    """
    predictions = []
    for pairs in _group_by_setup(runs):
        length = min(
            (measured.draft_length for _, measured in pairs),
            key=lambda draft_length: abs(draft_length - OBSERVED_DRAFT_LENGTH),
        )
        by_load = sorted(
            (pair for pair in pairs if pair[1].draft_length == length),
            key=lambda pair: pair[0].workload.concurrency,
        )
        training_pairs = by_load[:1] + by_load[1:][-1:]
        scope = [
            build_observation(build_observation_request(*pair), catalog) for pair in training_pairs
        ]
        for run, measured in pairs:
            if measured.speedup and (run, measured) not in training_pairs:
                ranking = evaluate(
                    run.build_request(given_acceptance=False), catalog, scope
                ).ranking
                point = ranking.leader.best
                interval = float(point.speedup_low), float(point.speedup_high)
                predictions.append(ScoredRun(run, measured.speedup, float(point.speedup), interval))
    return predictions


def _group_by_setup(runs: Sequence[Run]) -> list[list[Pair]]:
    setups = defaultdict(list)
    for run in runs:
        if (measured := run.speculation) and getattr(run.baseline, get_compared_metric(run)):
            drafter = measured.method, measured.checkpoint, measured.unpublished_checkpoint
            setups[run.sweep_key, drafter].append((run, measured))
    return [pairs for pairs in setups.values() if len(pairs) >= MIN_SETUP_RUNS]


def get_compared_metric(run: Run) -> str:
    return "tpot_ms" if run.objective == "latency" else "output_tokens_per_s"


def build_observation_request(run: Run, measured: SpeculativeResult) -> ObservationRequest:
    metric = get_compared_metric(run)
    return ObservationRequest.model_validate(
        run.setup
        | {
            "drafter": {"method": measured.method, "checkpoint": measured.checkpoint},
            "draft_length": measured.draft_length,
            "baseline": run.baseline.model_dump(include={metric}),
            "speculative": measured.model_dump(include={metric, "acceptance_length"}),
        }
    )
