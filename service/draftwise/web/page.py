"""Render the HTML page of a job."""

from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from draftwise.advisor.text.speedup import format_speedup
from draftwise.core.engines import ENGINES
from draftwise.core.errors import DraftwiseError
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.schema.answer import get_best_point
from draftwise.web import commands, formatting
from draftwise.web.answers.measured_checkpoint import PLACEHOLDER, resolve_measured_checkpoint
from draftwise.web.answers.submission import Service, Submission, TemplateContext
from draftwise.web.diff import compute_diff
from draftwise.web.form.body import parse_values
from draftwise.web.form.errors import FieldError, FormError, convert_service_error
from draftwise.web.form.form import Form
from draftwise.web.form.messages import MessageFormatter
from draftwise.web.form.model_fields import CARRIED_FIELDS
from draftwise.web.form.parsing import MAX_PASTED_CHARACTERS
from draftwise.web.job import Job
from draftwise.web.jobs import JOBS

_STATIC = files(__package__) / "static"
_STYLE = (_STATIC / "page.css").read_text(encoding="utf-8")
_SCRIPT = "".join((_STATIC / name).read_text(encoding="utf-8") for name in ("page.js", "state.js"))


def _compute_csp_hash(text: str) -> str:
    """Return the Content-Security-Policy hash source of inline `text`."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_compute_csp_hash(_STYLE)};"
    f" script-src {_compute_csp_hash(_SCRIPT)}; img-src data:;"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "style": _STYLE,
    "script": _SCRIPT,
    "jobs": JOBS.values(),
    "carried_names": " ".join(CARRIED_FIELDS),
    "engines": ENGINES,
    "availability_labels": formatting.AVAILABILITY_LABELS,
    "get_max_acceptance_length": DraftShape.get_max_acceptance_length,
    "compute_diff": compute_diff,
    "placeholder": PLACEHOLDER,
    "max_pasted_characters": MAX_PASTED_CHARACTERS,
}
_TEMPLATES.filters |= {
    "get_best_point": get_best_point,
    "format_change": formatting.format_change,
    "format_count": formatting.format_count,
    "join_with_or": formatting.join_with_or,
    "format_number": formatting.format_number,
    "format_lengths": formatting.format_lengths,
    "format_load": formatting.format_load,
    "format_cost": formatting.format_cost,
    "format_method": formatting.format_method,
    "format_parameter_count": formatting.format_parameter_count,
    "remove_headline": formatting.remove_headline,
    "capitalize_first": formatting.capitalize_first,
    "format_shell_command": commands.format_shell_command,
    "format_speedup": format_speedup,
}


class RenderedPage(NamedTuple):
    html: bytes
    has_errors: bool


def render_answer(job: Job, form: Form, service: Service) -> RenderedPage:
    """Render the page of `job` with the answer to `form`, or with its errors."""
    try:
        results = _compute_results(job, form, service)
    except FormError as error:
        return render_page(job, form, service, errors=error.errors)
    return render_page(job, form, service, results=results)


def render_page(
    job: Job,
    form: Form,
    service: Service,
    *,
    results: TemplateContext | None = None,
    errors: Mapping[str, FieldError] | None = None,
) -> RenderedPage:
    """Render the page of `job`. Without `results` or `errors`, it has the job's description."""
    catalog, errors = service.catalog, errors or {}
    gpu = catalog.find_gpu(form.inputs.get("gpu", ""))
    model_name = form.explicit_inputs.get("model") or form.explicit_inputs.get("name")
    model = catalog.match_model(model_name) if model_name else None
    context = {
        "job": job,
        "form": form,
        "fields": form.fields,
        "inputs": {**form.inputs, **form.switch_values, **({"gpu": gpu.name} if gpu else {})},
        "model_name": model.name if model else model_name or "Your model",
        "explicit_inputs": form.explicit_inputs,
        "formatter": MessageFormatter(form),
        "errors": {name: errors[name] for name in ("", *form.fields) if name in errors},
        "is_answered": results is not None,
        "models": sorted((entry.name for entry in catalog.models), key=str.lower),
        "gpus": {name: name for name in sorted(entry.name for entry in catalog.gpus)},
        "link": form.link and f"{service.url}{form.link}#answer",
    }
    chunks = _TEMPLATES.get_template("page.html").generate(context | (results or {}))
    # A pasted config can contain a lone surrogate, which UTF-8 cannot encode.
    html = b"".join(chunk.encode(errors="backslashreplace") for chunk in chunks)
    return RenderedPage(html, has_errors=bool(errors))


def _compute_results(job: Job, form: Form, service: Service) -> TemplateContext:
    """Return the template context that answers `form`. Raise `FormError` for invalid input."""
    try:
        submission = Submission(form, parse_values(form), service, job.build_body)
        submission, note = resolve_measured_checkpoint(submission)
        return job.build_context(submission) | {"checkpoint_note": note}
    except DraftwiseError as error:
        raise convert_service_error(form, error) from None
