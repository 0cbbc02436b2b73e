"""The Co-design page: the frontiers of every combination of a model's design parameters."""

from draftwise.advisor.codesign.answer import codesign
from draftwise.advisor.text.codesign import count_design_errors, rank_designs
from draftwise.schema.codesign import CodesignRequest
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.charts.design_frontiers import build_frontier_chart
from draftwise.web.charts.heat_map import build_heat_map
from draftwise.web.form.body import Body, build_body
from draftwise.web.form.field import build_input, build_select
from draftwise.web.form.fields import ENGINE, RECOMMEND_GROUPS, TEXT_FIELDS, TPOT_LIMIT
from draftwise.web.form.form import Form
from draftwise.web.form.model_fields import GPU, MODEL_FIELDS
from draftwise.web.job import Job

_MAX_ROWS, _MAX_ERRORS = 20, 5
_DESIGN_FIELDS = (
    build_input("design_space.kv_heads", "KV heads", "counts", "such as 2, 4, 8"),
    build_input("design_space.head_dim", "Head size", "counts"),
    build_input("design_space.layers", "Layers", "counts"),
    build_input("design_space.mtp_layers", "MTP layers", "counts"),
    build_input("design_space.experts", "Experts", "counts"),
    build_input("design_space.experts_per_token", "Experts per token", "counts"),
    build_input("design_space.drafter_layers", "Drafter layers", "counts"),
    build_input("design_space.drafter_vocab_size", "Drafter vocabulary", "sizes"),
    build_input(
        "design_space.tensor_parallel", "GPUs per replica", "counts", "automatic", name="gpu_counts"
    ),
)
_COMPARISON_FIELDS = (
    TPOT_LIMIT,
    build_select(
        "hold_constant",
        "Hold constant",
        {"": "nothing", "total_parameters": "total size", "active_parameters": "active size"},
    ),
)


def _build_body(form: Form, values: Body) -> Body:
    body = build_body(form, values)
    body["design_space"] = {
        name: [int(token) if token.isdecimal() and len(token) < 20 else token for token in tokens]
        for name, tokens in body.get("design_space", {}).items()
    }
    return body


def _build_context(submission: Submission) -> TemplateContext:
    request = submission.build_request(CodesignRequest)
    answer = codesign(request, submission.catalog, submission.scope)
    errors = count_design_errors(answer.designs)
    return {
        "answer": answer,
        "request": request,
        "parameter_labels": {field.path.split(".")[1]: field.label for field in _DESIGN_FIELDS},
        "frontier_chart": build_frontier_chart(answer.designs, request.tpot_limit_ms),
        "heat_maps": {
            "Without speculation": build_heat_map(answer, speculates=False),
            "With the best drafter": build_heat_map(answer, speculates=True),
        },
        "top_designs": rank_designs(answer.designs)[:_MAX_ROWS],
        "design_errors": errors.most_common(_MAX_ERRORS),
        "curl_command": submission.format_curl_command("/codesign"),
    }


JOB = Job(
    name="codesign",
    title="Co-design",
    action="Compare designs",
    description="Give a base model, and lists of values for the next one. You get the frontier of"
    " every combination with its best drafter, and how much each parameter matters. Model quality"
    " is not predicted.",
    fields=(*MODEL_FIELDS, GPU, ENGINE, *_DESIGN_FIELDS, *_COMPARISON_FIELDS, *TEXT_FIELDS),
    groups=RECOMMEND_GROUPS,
    build_context=_build_context,
    build_body=_build_body,
    is_heavy=True,
)
