"""Render structured messages with the form's labels and with remedies that the page offers."""

from collections.abc import Mapping
from typing import Any

from draftwise.core.errors import DraftwiseError
from draftwise.core.message_templates import Part, render_phrase
from draftwise.core.validation_messages import describe_validation_error
from draftwise.core.values import ResponseWarning
from draftwise.web.form.field import Field
from draftwise.web.form.form import Form
from draftwise.web.formatting import capitalize_first

# Replacement text, by `Part.kind`.
_REMEDIES = {
    "choose_model": "Choose one from the list, or switch to “Config” and paste its config.json.",
    "choose_gpu": "Choose one from the list.",
    "give_rate": "multiply a share of accepted drafts by D first",
    "give_figure": "Paste the report of either run.",
    "describe_layers": "paste a config of that shape",
    "remove_weights": "Clear its checkpoint.",
    "item": "This report",
}
# Replacement text by field name and `Part.kind`, for the fields where `_REMEDIES` does not apply.
_FIELD_REMEDIES = {
    ("gpu_prices_per_hour", "choose_gpu"): "Use one of those under “GPU names”.",
    ("base_model", "choose_model"): "Choose one from the list.",
    ("checkpoint", "choose_model"): "Correct the name, or paste “Drafter's config.json”.",
    ("run_checkpoint", "choose_model"): "Correct the name, or paste “Drafter's config.json”.",
}
# Request path prefixes, and the path of the form field that supplies each.
_PATH_ALIASES = {
    "drafters.method": "drafters.0.method",
    "drafters.checkpoint": "drafters.0.checkpoint",
    "drafters.model": "drafters.0.checkpoint",
    "drafters.hf_config": "drafters.0.hf_config",
    "drafters.acceptance": "drafters.0.acceptance",
    "vary.input_tokens": "workload.input_tokens",
    "vary.tensor_parallel": "deployment.tensor_parallel",
    "vary.gpu": "gpu_prices_per_hour",
}


class MessageFormatter:
    """Formats errors and warnings, referring only to the visible fields of a form."""

    def __init__(self, form: Form) -> None:
        self._fields = list(form.visible_fields.values())

    def find_field(self, path: str) -> Field | None:
        """Return the innermost field that contains request `path`, else the first one under it."""
        for prefix, form_path in _PATH_ALIASES.items():
            path = form_path if f"{path}.".startswith(f"{prefix}.") else path
        if any(field.path == "drafter.method" for field in self._fields):
            path = path.replace("drafters.0.", "drafter.")
        parents = [field for field in self._fields if f"{path}.".startswith(f"{field.path}.")]
        children = (field for field in self._fields if field.path.startswith(f"{path}."))
        return max(parents, key=lambda field: len(field.path)) if parents else next(children, None)

    def format_error(self, error: DraftwiseError) -> str:
        field = self.find_field(error.field)
        name = field.name if field else ""
        return render_phrase(
            error.message,
            lambda part: _FIELD_REMEDIES.get((name, part.kind)) or self._format_part(part),
        )

    def format_warning(self, warning: ResponseWarning) -> str:
        return capitalize_first(render_phrase(warning.parts, self._format_part) or warning.message)

    def format_validation_error(self, details: Mapping[str, Any]) -> str:
        """Format `details`, one entry of pydantic's `ValidationError.errors()`."""
        cause = details.get("ctx", {}).get("error")
        is_structured = isinstance(cause, DraftwiseError)
        message = self.format_error(cause) if is_structured else describe_validation_error(details)
        return f"{capitalize_first(message).rstrip('.')}."

    def _format_part(self, part: Part) -> str | None:
        """Return the page's text for `part`, or None to keep `part.text`."""
        return self._format_label(part.key) if part.kind == "field" else _REMEDIES.get(part.kind)

    def _format_label(self, path: str) -> str | None:
        field = self.find_field(path)
        if field is None:
            return None
        if field.kind == "json" and path.startswith(f"{field.path}."):
            return f"{path.removeprefix(f'{field.path}.')} in {field.label}"
        return f"“{field.label}”"
