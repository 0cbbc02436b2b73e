"""Convert the body of a PUT request to a catalog entry."""

from collections.abc import Iterator

from draftwise.catalog.catalog import Catalog, CatalogEntry
from draftwise.core.errors import (
    InvalidInputError,
    format_suggestions,
    prefix_error_field,
    suggest_names,
)
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.message_templates import Part
from draftwise.core.model.architecture import ModelEntry
from draftwise.core.model.names import get_model_key
from draftwise.core.speculation.checkpoints import DrafterEntry, HeadShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import ResponseWarning
from draftwise.formats.draft_config import read_draft_config
from draftwise.formats.hf_config import read_architecture
from draftwise.schema.entries import OwnDrafter, OwnGpu, OwnModel


def build_model_entry(name: str, body: OwnModel) -> ModelEntry:
    architecture = body.architecture or read_architecture(
        body.hf_config or {}, body.hf_quant_config
    )
    return ModelEntry(name=_strip_name(name), architecture=architecture, sources=body.sources)


def build_gpu_entry(name: str, body: OwnGpu) -> GpuEntry:
    return GpuEntry(
        name=_strip_name(name), **body.model_dump(exclude={"name", "builtin", "warnings"})
    )


def build_drafter_entry(name: str, body: OwnDrafter) -> DrafterEntry:
    shape = body.shape or HeadShape()
    if body.hf_config is not None:
        if MECHANISMS[body.method].is_standalone:
            raise InvalidInputError(
                "An external drafter is a whole model.",
                "hf_config",
                remedy=Part("Add it to the catalog as a model.", "add_model", name),
            )
        with prefix_error_field("hf_config"):
            shape = read_draft_config(body.hf_config, body.method)
    return DrafterEntry(
        name=_strip_name(name),
        method=body.method,
        targets=body.targets,
        shape=shape,
        sources=body.sources,
    )


def list_entry_warnings(
    entry: CatalogEntry, body_name: str | None, catalog: Catalog
) -> Iterator[ResponseWarning]:
    """Yield warnings about `entry`, which `catalog` already contains."""
    if body_name and catalog.find_entry(type(entry), body_name) != entry:
        message = (
            f"The body names {body_name}, but the path counts, so it is stored as {entry.name}."
        )
        yield ResponseWarning(code="name_differs_from_path", message=message)
    if isinstance(entry, DrafterEntry):
        yield from _check_targets(entry, catalog)


def _check_targets(entry: DrafterEntry, catalog: Catalog) -> Iterator[ResponseWarning]:
    """Yield a warning for each of `entry.targets` that is not in `catalog`."""
    names = [model.name for model in catalog.models]
    known = set(map(get_model_key, names))
    for target in dict.fromkeys(entry.targets):
        if get_model_key(target) not in known:
            message = (
                f"No model is named {target!r}."
                f"{format_suggestions(suggest_names(target, names))} The"
                " drafter competes for it only where a request gives its model that name."
            )
            yield ResponseWarning(code="unknown_target", message=message)


def _strip_name(name: str) -> str:
    if not name.strip():
        raise InvalidInputError("Give a name with a letter or digit.", "name")
    return name.strip()
