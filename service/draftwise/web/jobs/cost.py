"""The Cost page: the cost of a million output tokens on each of several GPUs."""

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.sweep.answer import sweep
from draftwise.schema.sweep import SweepRequest
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.form.body import Body, build_body
from draftwise.web.form.field import build_input, require
from draftwise.web.form.fields import (
    ENGINE,
    RECOMMEND_GROUPS,
    TENSOR_PARALLEL,
    TEXT_FIELDS,
    TPOT_LIMIT,
)
from draftwise.web.form.form import Form
from draftwise.web.form.model_fields import MODEL_FIELDS
from draftwise.web.job import Job

_FIELDS = (
    require(
        build_input(
            "gpu_prices_per_hour",
            "GPUs and their prices",
            "prices",
            "h100-sxm 2.50\nh200-sxm 3.20",
            "One GPU a line, with what you pay for it an hour. The limits are on mean times.",
        ),
        "List the GPUs to compare, each with its price.",
    ),
    TPOT_LIMIT,
    build_input("ttft_limit_ms", "Limit, first token ms", "count", "none"),
    build_input(
        "workload.request_rate_per_s",
        "Requests a second, over all replicas",
        "number",
        "as many as they can serve",
        name="fleet_rate_per_s",
        wide=True,
    ),
)


def _build_body(form: Form, values: Body) -> Body:
    return build_body(form, values) | {"vary": {"gpu": list(values["gpu_prices_per_hour"])}}


def _build_context(submission: Submission) -> TemplateContext:
    request = submission.build_request(SweepRequest)
    answer = sweep(request, submission.catalog, submission.scope)
    return {
        "answer": answer,
        "workload": request.workload,
        "fixed_size": resolve_command(request, submission.catalog)[0].deployment.tensor_parallel,
        "curl_command": submission.format_curl_command("/sweep"),
    }


JOB = Job(
    name="cost",
    title="Cost",
    action="Compare costs",
    description="List GPUs with their hourly prices. You get the cost of a million output tokens on"
    " each, with and without speculation.",
    fields=(*MODEL_FIELDS, *_FIELDS, ENGINE, TENSOR_PARALLEL, *TEXT_FIELDS),
    groups=RECOMMEND_GROUPS,
    build_context=_build_context,
    build_body=_build_body,
    is_heavy=True,
)
