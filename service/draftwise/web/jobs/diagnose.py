"""The Diagnosis page: why a measured run differs from the prediction."""

from draftwise.advisor.posted_run import diagnose_posted_run
from draftwise.schema.observations import ObservationRequest
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.form.body import Body, build_body
from draftwise.web.form.field import Group, build_input, build_select, require
from draftwise.web.form.fields import (
    DEPLOYMENT_GROUPS,
    ENGINE,
    METHODS,
    SCOPE,
    TENSOR_PARALLEL,
    TEXT_FIELDS,
)
from draftwise.web.form.form import Form
from draftwise.web.form.model_fields import BASE_MODEL, GPU, MODEL_FIELDS
from draftwise.web.job import Job

_FIELDS = (
    build_input(
        "baseline.reports", "Report without speculation", "private", name="baseline_report"
    ),
    build_input(
        "speculative.reports",
        "Report with speculation",
        "private",
        hint="What the benchmark or the engine wrote. One run will do. The server stores nothing.",
        name="speculative_report",
    ),
    require(
        build_select(
            "drafter.method", "Its mechanism", {"": "not stated", **METHODS}, name="run_method"
        ),
        drafter_config="Choose the mechanism of that config.",
        run_checkpoint="Choose the mechanism of that checkpoint.",
    ),
    build_input("draft_length", "Its D", "count", "the report's", name="run_draft_length"),
    build_input("drafter.checkpoint", "Its checkpoint", "text", name="run_checkpoint", wide=True),
    build_input(
        "speculative.acceptance_length",
        "Its AL",
        "number",
        "the report's",
        name="run_acceptance_length",
    ),
    build_input(
        "workload.concurrency",
        "Requests in flight",
        "count",
        "the report's",
        name="run_concurrency",
    ),
)
_DRAFTER_CONFIG = build_input(
    "drafter.hf_config", "Drafter's config.json", "json", name="drafter_config"
)


def _build_body(form: Form, values: Body) -> Body:
    reports = {
        name: [values[name]] for name in values.keys() & {"baseline_report", "speculative_report"}
    }
    return build_body(form, values | reports)


def _build_context(submission: Submission) -> TemplateContext:
    request = submission.build_request(ObservationRequest)
    observation, diagnosis, warnings = diagnose_posted_run(
        request, submission.catalog, submission.scope
    )
    return {
        "observation": observation,
        "diagnosis": diagnosis,
        "warnings": warnings,
        "curl_command": submission.format_curl_command("/observations"),
    }


JOB = Job(
    name="diagnose",
    title="Diagnosis",
    action="Diagnose",
    description="Paste a benchmark's report of either run or of both. You get the likely causes of"
    " any gap from the prediction, and what to do next.",
    fields=(*MODEL_FIELDS, GPU, ENGINE, *_FIELDS, TENSOR_PARALLEL, *TEXT_FIELDS),
    groups=(
        *DEPLOYMENT_GROUPS,
        Group("Drafter, base model and scope", (_DRAFTER_CONFIG, BASE_MODEL, SCOPE)),
    ),
    build_context=_build_context,
    build_body=_build_body,
)
