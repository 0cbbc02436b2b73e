"""Check the model that a report names against the requested model."""

from collections.abc import Iterator

from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import Part, build_phrase
from draftwise.core.model.names import get_model_key
from draftwise.core.values import ResponseWarning
from draftwise.formats.reports.model_names import find_model_name
from draftwise.schema.inputs import ArchitectureModel
from draftwise.schema.observations import ObservationRequest


def check_reported_model(
    request: ObservationRequest, model: ArchitectureModel, catalog: Catalog
) -> Iterator[ResponseWarning]:
    """Yield a warning for each run whose report names an unknown model, such as a path or alias.

    Raise if a report names a different model of the catalog.
    """
    expected_keys = {get_model_key(name) for name in (model.name, model.base_model) if name}
    for title, run in (("baseline", request.baseline), ("speculative", request.speculative)):
        names = [find_model_name(report) for report in (run and run.reports) or ()]
        others = {
            index: get_model_key(name)
            for index, name in enumerate(names)
            if name and get_model_key(name) not in expected_keys
        }
        for index, key in others.items():
            _reject_known_model(key, model, catalog, title, index)
        if others and expected_keys:
            yield ResponseWarning(
                code="report_names_another_model",
                message=(
                    f"A report of the {title} run names a model that is not {model.name}. It was"
                    " taken for a path or an alias. If it is another model, this observation must"
                    " not be kept."
                ),
            )


def _reject_known_model(
    key: str, model: ArchitectureModel, catalog: Catalog, run: str, index: int
) -> None:
    named = next((entry for entry in catalog.models if get_model_key(entry.name) == key), None)
    if named is None:
        return
    # A custom name with the same shape may be that same model.
    if named.architecture.has_same_shape(model.architecture) and not catalog.find_model(
        model.name or ""
    ):
        return
    raise InvalidInputError(
        build_phrase(
            "{report} is of {named}, and the request is for {requested}.",
            report=Part(f"Report {index}", "item", str(index)),
            named=named.name,
            requested=model.name or "a model of another shape",
        ),
        f"{run}.reports.{index}",
        remedy=build_phrase("Correct {model}, or send that model's report."),
    )
