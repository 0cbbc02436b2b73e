"""Read and validate an inventory. An invalid entry carries its error, and the others stay valid."""

import os
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field, ValidationError

from draftwise.cli.error_formatting import build_input_error, convert_validation_error
from draftwise.cli.errors import get_first_line
from draftwise.cli.inputs.files import read_model, read_text
from draftwise.cli.request_bodies import drop_none, read_datasheet
from draftwise.core.errors import InvalidInputError, find_similar_names, format_suggestions
from draftwise.core.values import Name
from draftwise.schema.command import MAX_COMMAND_FILES
from draftwise.schema.request import RecommendRequest

UNFILLED_MARKER = "FILL_IN"
_TOP_LEVEL_KEYS = ("defaults", "deployments")
_MERGED_SECTIONS = ("workload", "deployment")
_INVENTORY_KEYS = ("name", "command_file", "command_files", "prometheus_selector")
_UNSUPPORTED_KEYS = {
    "command": "Save the command in a file, and set command_file to its path.",
    "deployment_name": "Remove it, because name is sent as the deployment's name.",
    "setting": "Remove it, because a fixed setting gets no assessment.",
    "include": "Remove it, because the report has no optional parts.",
}

_NonEmptyString = Annotated[str, Field(min_length=1)]


class _EntrySchema(RecommendRequest):
    """The keys of an entry: those of /recommend, with paths instead of the files' text."""

    name: Name
    command_file: _NonEmptyString
    prometheus_selector: _NonEmptyString | None = None


@dataclass(frozen=True)
class Entry:
    """One deployment of an inventory, with `defaults` applied."""

    name: str
    command_file: Path | None = None
    """Relative to the working directory. An entry without `error` has one."""
    command_files: Mapping[str, Path] = field(default_factory=dict)
    """The paths of the files that the command reads, by their name in the request."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The /recommend body, without `command` and `command_files`."""
    prometheus_selector: str | None = None
    error: str | None = None
    """Why the entry is invalid."""

    @property
    def paths(self) -> list[Path]:
        return [*([self.command_file] if self.command_file else []), *self.command_files.values()]


class _UniqueKeyLoader(yaml.SafeLoader):
    """A loader that rejects a duplicate key, whose first value PyYAML would silently drop."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = set[str]()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in keys:
                raise yaml.MarkedYAMLError(None, None, f"duplicate key {key.value}", key.start_mark)
            keys.add(key.value)
        return super().construct_mapping(node, deep)


def load_inventory(path: Path) -> list[Entry]:
    """Return the entries of the inventory at `path`. Raise only if the whole file is invalid."""
    document = _read_document(path)
    defaults, items = document.get("defaults") or {}, document.get("deployments")
    if not isinstance(defaults, dict):
        raise InvalidInputError(f"{path}: defaults must be a mapping.")
    if not isinstance(items, list) or not items:
        raise InvalidInputError(f"{path}: deployments must be a list of at least one entry.")
    entries = dict[str, Entry]()
    for index, item in enumerate(items):
        entry = _load_entry(item, defaults, path.parent, f"deployments[{index}]")
        if entry.name in entries:
            error = f"name: An earlier entry is also named {entry.name}. Rename one of them."
            entry = replace(entry, name=f"deployments[{index}]", error=error)
        entries[entry.name] = entry
    return list(entries.values())


def get_key_name(field_path: str) -> str:
    """Return the inventory key that supplies the request field at `field_path`."""
    return "command_file" if field_path == "command" else field_path


def _read_document(path: Path) -> dict[Any, Any]:
    if not path.exists():
        raise InvalidInputError(f"{path} does not exist. Create it with draftwise init.")
    try:
        document = yaml.load(read_text(path, remedy="Give an inventory."), _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        location = f"{path}:{error.problem_mark.line + 1}" if error.problem_mark else path
        raise InvalidInputError(f"{location}: Invalid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path}: Invalid YAML: {get_first_line(error)}.") from error
    if not isinstance(document, dict):
        raise InvalidInputError(f"{path} must be a mapping with the key deployments.")
    for key in document:
        if key not in _TOP_LEVEL_KEYS:
            suggestion = format_suggestions(find_similar_names(str(key), _TOP_LEVEL_KEYS))
            raise InvalidInputError(
                f"{path}: Unknown key {key}. An inventory has defaults and deployments.{suggestion}"
            )
    return document


def _load_entry(item: object, defaults: dict[str, Any], directory: Path, label: str) -> Entry:
    """Build the entry for `item`. `label` is its name if it has no valid one."""
    if not isinstance(item, dict):
        return Entry(label, error="An entry must be a mapping with name and command_file.")
    values = _merge_defaults(item, defaults)
    name, file = values.get("name"), values.get("command_file")
    name = name if isinstance(name, str) and name.strip() else label
    command_file = directory / file if isinstance(file, str) and file else None
    fields = {key: value for key, value in values.items() if key not in _INVENTORY_KEYS}
    command_files = dict[str, Path]()
    try:
        command_files = _resolve_command_files(values.get("command_files"), directory)
        _reject_markers(values, item)
        fields |= _read_referenced_files(fields, directory)
        _validate_keys(values | fields)
    except InvalidInputError as error:
        return Entry(name, command_file, command_files, fields, error=str(error))
    return Entry(name, command_file, command_files, fields, values.get("prometheus_selector"))


def _merge_defaults(item: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Merge `item` over `defaults`. In `workload` and `deployment`, null removes a default."""
    values = defaults | item
    for key in _MERGED_SECTIONS:
        if isinstance(defaults.get(key), dict) and isinstance(item.get(key), dict):
            merged = defaults[key] | item[key]
            values[key] = {name: value for name, value in merged.items() if value is not None}
    return values


def _resolve_command_files(names: object, directory: Path) -> dict[str, Path]:
    if names is None:
        return {}
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise InvalidInputError("command_files must be a list of paths.")
    if len(names) > MAX_COMMAND_FILES:
        raise InvalidInputError(f"command_files has more than {MAX_COMMAND_FILES} paths.")
    return {name: directory / name for name in names}


def _reject_markers(values: dict[str, Any], item: dict[str, Any]) -> None:
    """Raise if `values` has an unfilled marker. One that is not in `item` is from `defaults`."""
    item_keys = set(_iter_marked_keys(item))
    keys = [key if key in item_keys else f"defaults.{key}" for key in _iter_marked_keys(values)]
    if keys:
        raise InvalidInputError(f"Replace {UNFILLED_MARKER} in the inventory: {', '.join(keys)}.")


def _iter_marked_keys(values: dict[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        if value == UNFILLED_MARKER:
            yield key
        elif isinstance(value, dict):
            yield from (f"{key}.{name}" for name in value if value[name] == UNFILLED_MARKER)


def _read_referenced_files(fields: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Return the content of `model` and `gpu`, where they are paths relative to `directory`."""
    model, gpu = fields.get("model"), fields.get("gpu")
    is_model_path = isinstance(model, str) and (
        model.endswith(".json") or os.path.exists(directory / model / "config.json")  # noqa: PTH110
    )
    is_gpu_path = isinstance(gpu, str) and gpu.endswith(".json")
    return drop_none(
        model=read_model(directory / str(model)) if is_model_path else None,
        gpu=read_datasheet(directory / str(gpu)) if is_gpu_path else None,
    )


def _validate_keys(values: dict[str, Any]) -> None:
    for key, remedy in _UNSUPPORTED_KEYS.items():
        if key in values:
            raise InvalidInputError(f"{key} is not a key of an entry. {remedy}")
    try:
        # The files are read later. Any non-empty `command` makes `model` optional.
        _EntrySchema.model_validate(values | {"command": "-", "command_files": None})
    except ValidationError as error:
        errors = convert_validation_error(_EntrySchema, error)
        raise build_input_error(errors, get_key_name) from error
