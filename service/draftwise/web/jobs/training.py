"""The Training page: whether a drafter is worth adapting or training."""

from typing import get_args

from draftwise.advisor.text import training as text
from draftwise.advisor.training.answer import plan_training
from draftwise.core.training.plan import TrainableMethod
from draftwise.schema.training import TrainingRequest
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.charts.training import build_training_chart
from draftwise.web.form.body import Body, build_body
from draftwise.web.form.field import Group, build_input, build_select
from draftwise.web.form.fields import METHODS, RECOMMEND_FIELDS, RECOMMEND_GROUPS
from draftwise.web.form.form import Form
from draftwise.web.job import Job

_FLEET_FIELDS = (
    build_input("replicas", "Replicas", "count", "1", "Each has the load above."),
    build_input(
        "gpu_prices_per_hour",
        "GPU prices",
        "prices",
        "h100-sxm 2.50",
        "Optional. One GPU a line, with what you pay for it an hour.",
    ),
)
_METHODS = {"": "compare all"} | {name: METHODS[name] for name in get_args(TrainableMethod)}
_STARTS = {"": "compare both", "true": "from scratch", "false": "an existing head"}
_TRAINING_FIELDS = (
    build_select("training.methods", "Method to train", _METHODS),
    build_select("training.from_scratch", "Starting point", _STARTS),
    build_input("training.gpu", "Training GPU", "text", "the serving GPU", name="training_gpu"),
    build_input("training.budget_gpu_hours", "Budget, GPU-hours", "number", "none"),
    build_input("training.samples", "Samples", "count", "searched"),
    build_input("training.tokens_per_sample", "Tokens a sample", "count", "the workload's"),
    build_input("training.epochs", "Epochs", "number", "searched"),
    build_input("training.layers", "Head layers", "count", "searched", name="head_layers"),
    build_input("training.horizon_days", "Days in service", "count", "90"),
)


def _build_body(form: Form, values: Body) -> Body:
    methods = {"methods": [values["methods"]]} if "methods" in values else {}
    return build_body(form, values | methods)


def _build_context(submission: Submission) -> TemplateContext:
    request = submission.build_request(TrainingRequest)
    answer = plan_training(request, submission.catalog, submission.scope)
    return {
        "answer": answer,
        "workload": request.workload,
        "rows": text.list_leading_options(answer).values(),
        "chart": build_training_chart(answer),
        "training_text": text,
        "curl_command": submission.format_curl_command("/training"),
    }


JOB = Job(
    name="training",
    title="Training",
    action="Compare training runs",
    description="Give your deployment and its number of replicas. For a fine-tune, name its base"
    " model. You get the cost of adapting or training a drafter, and the days until it pays back.",
    fields=(*RECOMMEND_FIELDS, *_FLEET_FIELDS),
    groups=(Group("The training run", _TRAINING_FIELDS), *RECOMMEND_GROUPS),
    build_context=_build_context,
    build_body=_build_body,
    is_heavy=True,
)
