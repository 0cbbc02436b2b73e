"""The tables and the plot of docs/appendix/accuracy.md."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import get_args

from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.planning.next_run import select_next_run
from tools.accuracy import metrics
from tools.accuracy.cases import Overheads
from tools.accuracy.estimates import BY_ENGINE, ESTIMATES, FITTED
from tools.accuracy.plot import render_scatter_svg
from tools.accuracy.predictions import Evaluation
from tools.accuracy.regimes import Regimes
from tools.accuracy.runs import Mode, ScoredRun
from tools.accuracy.tuning import compute_mean_regret, select_recommended_run
from tools.doc_tables import format_markdown_table, rewrite_tables

MODES: tuple[Mode, ...] = get_args(Mode)

Results = dict[Mode, list[ScoredRun]]
Metric = Callable[[Sequence[ScoredRun]], float]

_METRICS: dict[str, Metric] = {
    "Error": metrics.compute_mean_study_error,
    "p90": metrics.compute_p90_error,
    "Regret": metrics.compute_regret,
    "Slowdowns foreseen": metrics.compute_slowdown_recall,
    "Interval coverage": metrics.compute_interval_coverage,
    "Interval width": metrics.compute_interval_width,
}
_INAPPLICABLE_METRICS = {
    "tpot": list(_METRICS)[2:],
    "fleet": list(_METRICS)[2:],
    "learn": ["Regret", "Slowdowns foreseen"],
}


def write_report(page: Path, evaluation: Evaluation, regimes: Regimes) -> None:
    in_sample, held_out = score_all_modes(evaluation)
    sections = {
        "Overall": format_overall_table(in_sample, held_out),
        "With the random domain": _format_random_domain_table(evaluation),
        "By regime": regimes.format_table(held_out),
        "Beside aisimulate": format_aisimulate_table(held_out["warm"]),
        "After tuning": format_tuning_table(evaluation),
        "By study": _format_study_table(in_sample, held_out),
        "Time per token without speculation": _format_tpot_table(
            "Model", in_sample["tpot"], held_out["tpot"]
        ),
        "Time per token of fleets": _format_tpot_table(
            "Set-up", in_sample["fleet"], held_out["fleet"]
        ),
        "Engine costs": _format_overhead_table(evaluation.refit.overheads),
    }
    rewrite_tables(page, sections)
    page.with_suffix(".svg").write_text(render_scatter_svg(held_out["warm"]), encoding="utf-8")


def score_all_modes(evaluation: Evaluation) -> tuple[Results, Results]:
    """Score all modes, in-sample and held out.

    `learn` is slow and insensitive, so only held out.
    """
    in_sample: Results = {
        mode: evaluation.score_in_sample(mode) for mode in MODES if mode != "learn"
    }
    return in_sample, {mode: evaluation.score_held_out(mode) for mode in MODES}


def format_overall_table(in_sample: Results, held_out: Results) -> str:
    rows = []
    for mode in MODES:
        for label, results in (("left out", held_out), ("in the fit", in_sample)):
            if mode not in results:
                continue
            cells = [
                ""
                if name in _INAPPLICABLE_METRICS.get(mode, ())
                else f"{metric(results[mode]):.1%}"
                for name, metric in _METRICS.items()
            ]
            rows.append([f"{mode}, {label}", str(len(results[mode])), *cells])
    return format_markdown_table(["Mode", "Runs", *_METRICS], rows)


def format_aisimulate_table(predictions: Sequence[ScoredRun]) -> str:
    """Compare `predictions` with aisimulate's, on the runs that both predict."""
    peer = _list_aisimulate_predictions(predictions)
    shared = [
        prediction
        for prediction in predictions
        if prediction.run.speculation and prediction.run.speculation.aisimulate_speedup
    ]
    names = list(_METRICS)[:4]
    rows = [
        [label, str(len(scored)), *(f"{_METRICS[name](scored):.1%}" for name in names)]
        for label, scored in (("Draftwise, warm, left out", shared), ("aisimulate", peer))
    ]
    return format_markdown_table(["On the runs that aisimulate answers", "Runs", *names], rows)


def format_tuning_table(evaluation: Evaluation) -> str:
    results = {
        "`next_run`, left out": evaluation.tune_held_out(select_next_run),
        "`next_run`, in the fit": evaluation.tune_in_sample(select_next_run),
        "The recommendation, left out": evaluation.tune_held_out(select_recommended_run),
        "Nothing, left out": evaluation.tune_held_out(lambda _: None),
    }
    rows = [
        [
            label,
            str(len(sweeps)),
            f"{fmean(sweep.runs for sweep in sweeps):.1f}",
            f"{compute_mean_regret(sweeps):.1%}",
        ]
        for label, sweeps in results.items()
    ]
    return format_markdown_table(["What is measured", "Sweeps", "Mean runs", "Regret"], rows)


def _format_random_domain_table(evaluation: Evaluation) -> str:
    rows = []
    for label, held_out in (("left out", True), ("in the fit", False)):
        scored = evaluation.score_with_random_domain(held_out=held_out)
        rows.append([f"cold, {label}", *(f"{metric(scored):.1%}" for metric in _METRICS.values())])
    return format_markdown_table(["Random datasets given as `random`", *_METRICS], rows)


def _format_study_table(in_sample: Results, held_out: Results) -> str:
    warm, warm_in_sample, cold = map(
        metrics.group_by_study, (held_out["warm"], in_sample["warm"], held_out["cold"])
    )
    rows = []
    for study in sorted(warm.keys() | cold.keys()):
        study_runs = max(warm.get(study, []), cold.get(study, []), key=len)
        columns = (
            warm.get(study),
            warm_in_sample.get(study),
            _list_aisimulate_predictions(warm.get(study, [])),
            cold.get(study),
        )
        errors = [
            f"{metrics.compute_median_error(column):.1%}" if column else "" for column in columns
        ]
        rows.append(
            [
                f"[{study}]({study_runs[0].run.url})",
                str(len(study_runs)),
                _format_median_ratio(warm.get(study)),
                *errors,
            ]
        )
    return format_markdown_table(
        ["Study", "Runs", "Warm ratio", "Warm", "Warm, in the fit", "aisimulate", "Cold"], rows
    )


def _format_tpot_table(
    group: str, in_sample: Sequence[ScoredRun], held_out: Sequence[ScoredRun]
) -> str:
    in_sample_by_study = metrics.group_by_study(in_sample)
    rows = [
        [
            model,
            str(len(study)),
            _format_median_ratio(study),
            *(
                f"{metrics.compute_median_error(predictions):.1%}"
                for predictions in (study, in_sample_by_study[model])
            ),
        ]
        for model, study in sorted(metrics.group_by_study(held_out).items())
    ]
    return format_markdown_table([group, "Runs", "Ratio", "Error", "Error, in the fit"], rows)


def _format_overhead_table(overheads: Overheads) -> str:
    rows = []
    for name, field in EngineOverheads.model_json_schema()["properties"].items():
        values = {
            engine: f"{getattr(engine_overheads, name):.3g}"
            for engine, engine_overheads in overheads.items()
        }
        by_engine = ", ".join(f"{value} ({engine})" for engine, value in values.items())
        value = by_engine if name in BY_ENGINE else values["vllm"]
        basis = "estimate" if name in ESTIMATES and name not in FITTED else "fitted"
        rows.append([f"`{name}`", value, basis, " ".join(field.get("description", "").split())])
    return format_markdown_table(["Cost", "Value", "Basis", "Meaning"], rows)


def _list_aisimulate_predictions(predictions: Sequence[ScoredRun]) -> list[ScoredRun]:
    return [
        scored._replace(predicted=scored.run.speculation.aisimulate_speedup)
        for scored in predictions
        if scored.run.speculation and scored.run.speculation.aisimulate_speedup
    ]


def _format_median_ratio(predictions: Sequence[ScoredRun] | None) -> str:
    return (
        f"{median(scored.predicted / scored.measured for scored in predictions):.2f}"
        if predictions
        else ""
    )
