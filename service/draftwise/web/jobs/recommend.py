"""The Drafter page: the best drafter and draft length for one load."""

from draftwise.advisor.recommend import recommend
from draftwise.advisor.sweep.answer import sweep
from draftwise.schema.answer import RecommendAnswer
from draftwise.schema.sweep import SweepRequest
from draftwise.web.answers.alternatives import build_alternative_links
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.answers.what_ifs import build_what_if_tables
from draftwise.web.charts.load import build_draft_length_chart, build_load_speedup_chart
from draftwise.web.charts.pareto import build_pareto_chart
from draftwise.web.charts.speedup import (
    build_drafter_charts,
    build_speedup_chart,
    select_charted_candidates,
)
from draftwise.web.charts.step import build_step_rows
from draftwise.web.form.body import Body, build_body
from draftwise.web.form.field import Group, build_input
from draftwise.web.form.fields import (
    RECOMMEND_FIELDS,
    RECOMMEND_GROUPS,
)
from draftwise.web.form.form import Form
from draftwise.web.job import Job

_WHAT_IFS = (
    build_input("vary.kv_heads", "KV heads", "counts"),
    build_input("vary.head_dim", "Head size", "counts"),
    build_input("vary.experts", "Experts", "counts"),
    build_input("vary.experts_per_token", "Experts per token", "counts"),
    build_input("vary.drafter_layers", "Drafter layers", "counts"),
    build_input("vary.drafter_vocab_size", "Drafter vocabulary", "sizes"),
)


def _build_body(form: Form, values: Body) -> Body:
    """Build the body without the what-ifs, which are evaluated one at a time."""
    body = build_body(form, values)
    body.pop("vary", None)
    return body


def _build_context(submission: Submission) -> TemplateContext:
    request = submission.build_request(SweepRequest)
    answer = recommend(request, submission.catalog, submission.scope)
    overrides = _build_sweep_overrides(submission, answer)
    sweep_answer = sweep(
        SweepRequest.model_validate(submission.build_body() | overrides),
        submission.catalog,
        submission.scope,
    )
    series, concurrency = sweep_answer.series[0], _get_concurrency(answer)
    vary = {
        field.name: numbers
        for field in _WHAT_IFS
        if (
            numbers := [
                int(token) for token in submission.values.get(field.name, ()) if token.isdecimal()
            ]
        )
    }
    return {
        "page_title": f"{answer.model.name or 'Your model'} on {answer.gpu}",
        "answer": answer,
        "sweep": sweep_answer,
        "series": series,
        "alternative_links": build_alternative_links(submission.form, answer),
        "what_if_tables": list(build_what_if_tables(submission, request, answer)),
        "speedup_chart": build_speedup_chart(answer),
        "charted_candidates": select_charted_candidates(answer.candidates),
        "drafter_charts": build_drafter_charts(answer),
        "step_rows": build_step_rows(answer.recommendation),
        "draft_length_chart": build_draft_length_chart(series, concurrency),
        "load_speedup_chart": build_load_speedup_chart(series, concurrency),
        "pareto_chart": build_pareto_chart(sweep_answer.frontiers[0], answer),
        "curl_command": submission.format_curl_command("/recommend"),
        "sweep_curl_command": submission.format_curl_command(
            "/sweep", **overrides, **({"vary": vary} if vary else {})
        ),
    }


def _build_sweep_overrides(submission: Submission, answer: RecommendAnswer) -> dict[str, object]:
    """Return the body fields that hold a sweep to the replica of `answer`.

    Given a rate, a sweep would size a fleet instead.
    """
    if not answer.workload.request_rate_per_s:
        return {}
    body = submission.build_body()
    del body["workload"]["request_rate_per_s"]
    body["workload"].pop("burstiness", None)
    size = {"tensor_parallel": answer.deployment.tensor_parallel}
    return {"workload": body["workload"], "deployment": body.get("deployment", {}) | size}


def _get_concurrency(answer: RecommendAnswer) -> int:
    """Return the concurrency to mark on the charts. At a rate, it is the mean number in flight."""
    if answer.workload.request_rate_per_s:
        return max(1, round(answer.recommendation.concurrency))
    return answer.workload.batch


JOB = Job(
    name="recommend",
    title="Drafter",
    action="Recommend",
    description="Give a model, a GPU and a load. You get the best drafter and draft length, the"
    " speedup, and the command that launches it.",
    fields=RECOMMEND_FIELDS,
    groups=(
        *RECOMMEND_GROUPS,
        Group(
            "Co-design what-ifs", _WHAT_IFS, "Values to try, such as 2, 4, 16. Each is tried alone."
        ),
    ),
    build_context=_build_context,
    build_body=_build_body,
)
