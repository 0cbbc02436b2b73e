"""The Monitor page: each deployment's stored AL over time, against break-even."""

import shlex
from urllib.parse import urlencode

from draftwise.advisor.history import build_histories
from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.charts.history import build_history_chart
from draftwise.web.form.field import build_input
from draftwise.web.form.fields import SCOPE
from draftwise.web.job import Job

_DEPLOYMENT_NAME = build_input("deployment_name", "Deployment", "text", "all", wide=True)


def _build_context(submission: Submission) -> TemplateContext:
    name = submission.values.get("deployment_name")
    page = build_histories(submission.scope, submission.catalog, name)
    charts = []
    for history in page.items:
        points = [point for point in history.points if point.acceptance_length]
        charts.append((history, points, build_history_chart(points) if points else None))
    query = urlencode(submission.values, errors="replace")
    url = f"{submission.service.url}/observations/history?{query}".removesuffix("?")
    return {"charts": charts, "total": page.total, "curl_command": f"curl {shlex.quote(url)}"}


JOB = Job(
    name="monitor",
    title="Monitor",
    action="Show the history",
    description="Name the scope that draftwise monitor stores its observations in. You get each"
    " deployment's AL over time, against the AL at which speculation breaks even.",
    fields=(SCOPE, _DEPLOYMENT_NAME),
    groups=(),
    build_context=_build_context,
    is_heavy=True,
)
