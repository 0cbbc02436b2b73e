"""The Trace page: latency percentiles from a simulation of the requests."""

from draftwise.advisor.simulate.answer import simulate_request
from draftwise.formats.traces.scrape import is_scrape
from draftwise.schema.simulation import SimulateRequest
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.form.body import Body, build_body
from draftwise.web.form.field import build_input, require
from draftwise.web.form.fields import (
    ENGINE,
    LOAD_FIELDS,
    OBJECTIVE,
    RECOMMEND_GROUPS,
    TENSOR_PARALLEL,
    TEXT_FIELDS,
)
from draftwise.web.form.form import Form
from draftwise.web.form.model_fields import GPU, MODEL_FIELDS
from draftwise.web.job import Job

_FIELDS = (
    require(
        build_input(
            "trace.text",
            "Requests to replay",
            "private",
            "arrival_s,input_tokens,output_tokens\n0.0,900,120",
            "A CSV, a public trace or a scrape of /metrics. Without one, requests are drawn from"
            " the load and lengths below.",
            name="trace",
        ),
        time_scale="Paste the trace, or clear “Time scale”.",
        block_tokens="Paste the trace, or clear “Tokens per block”.",
        interval_s="Paste the scrape, or clear “Seconds scraped”.",
    ),
    build_input("limits.tpot_p99_ms", "p99 ms a token", "number", "no limit"),
    build_input("limits.ttft_p99_ms", "p99 ms to first token", "count", "no limit"),
    build_input("trace.time_scale", "Time scale", "number", "1", "2 halves a trace's rate."),
    build_input(
        "trace.block_tokens", "Tokens per block", "count", hint="For a trace with block hashes."
    ),
    build_input("trace.interval_s", "Seconds scraped", "count", hint="For a scrape."),
)


def _build_body(form: Form, values: Body) -> Body:
    """Build the body. A trace replaces the concurrency, as the field's hint says."""
    if "trace" in values and not is_scrape(values["trace"]):
        values = {name: value for name, value in values.items() if name != "concurrency"}
    return build_body(form, values)


def _build_context(submission: Submission) -> TemplateContext:
    request = submission.build_request(SimulateRequest)
    return {
        "answer": simulate_request(request, submission.catalog, submission.scope),
        "limits": request.limits,
        "curl_command": submission.format_curl_command("/simulate"),
    }


JOB = Job(
    name="simulate",
    title="Trace",
    action="Simulate",
    description="Paste a trace or a scrape of /metrics, or give a load. You get the percentiles of"
    " both latencies, with and without speculation, against your limits.",
    fields=(
        *MODEL_FIELDS,
        GPU,
        ENGINE,
        *_FIELDS,
        *LOAD_FIELDS,
        TENSOR_PARALLEL,
        *TEXT_FIELDS,
        OBJECTIVE,
    ),
    groups=RECOMMEND_GROUPS,
    build_context=_build_context,
    build_body=_build_body,
    is_simulation=True,
)
