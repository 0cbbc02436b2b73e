"""Convert an answer's `alternatives` to edits of the form."""

from typing import NamedTuple
from urllib.parse import urlencode

from draftwise.core.serving.deployment import Deployment
from draftwise.schema.answer import Alternative, RecommendAnswer
from draftwise.web.form.form import Form


class AlternativeLink(NamedTuple):
    alternative: Alternative
    title: str
    """The label and new value of each changed field."""
    url: str | None
    """The link to the edited form. None if the form has pasted text, which no URL may hold."""
    overrides: str
    """The same edit as the value of an `apply` button. See `decode_parameters`."""


def build_alternative_links(form: Form, answer: RecommendAnswer) -> list[AlternativeLink]:
    links = []
    for alternative in answer.alternatives:
        changes = _diff_deployments(form, answer.deployment, alternative.deployment)
        # An automatic replica size could move with the change, so it is set explicitly.
        overrides = {"tensor_parallel": str(alternative.deployment.tensor_parallel)} | changes
        if alternative.deployment.expert_parallel > 1:
            overrides["expert_parallel"] = str(alternative.deployment.expert_parallel)
        texts = {name: text for name, text in {**form.inputs, **overrides}.items() if text}
        title = ", ".join(
            f"{form.fields[name].label}: {text or form.fields[name].placeholder}"
            for name, text in changes.items()
        )
        links.append(
            AlternativeLink(alternative, title, Form(form.layout, texts).link, urlencode(overrides))
        )
    return links


def _diff_deployments(form: Form, before: Deployment, after: Deployment) -> dict[str, str]:
    """Return the form text of each field of `after` that differs. An unset field is blank."""
    return {
        name: _format_value(value)
        for name, value in after
        if name in form.fields and value != getattr(before, name)
    }


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
