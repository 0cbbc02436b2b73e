"""Suggest what a caller meant by an unknown field of a request body."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from draftwise.core.errors import (
    DraftwiseError,
    InvalidInputError,
    find_similar_names,
    format_suggestions,
)
from draftwise.core.message_templates import Part

Json = Mapping[str, Any]

MIN_SIMILARITY = 0.75
_REMOVE = Part("Remove it.", "remove_field")
_DRAFT_LENGTH = ("draft_length", "draft_lengths", "max_draft_length")
# Draftwise's fields, and their names in the engines and their benchmarks.
_ALIASES_BY_FIELDS = {
    ("tensor_parallel",): "tp tp_size tensor_parallel_size gpus num_gpus",
    ("expert_parallel",): "ep ep_size expert_parallel_size moe_expert_parallel_size"
    " enable_expert_parallel",
    ("attention_data_parallel",): "dp dp_size data_parallel_size enable_dp_attention"
    " enable_attention_dp",
    ("weight_dtype",): "quantization quant precision",
    ("weight_dtype", "kv_dtype"): "dtype torch_dtype",
    ("kv_dtype",): "kv_cache_dtype",
    ("memory_fraction",): "gpu_memory_utilization mem_fraction_static free_gpu_memory_fraction"
    " kv_cache_free_gpu_memory_fraction",
    ("max_context_tokens",): "max_model_len context_length max_seq_len",
    ("max_requests",): "max_num_seqs max_running_requests max_batch_size",
    ("max_step_tokens",): "max_num_batched_tokens chunked_prefill_size max_num_tokens",
    ("engine",): "backend framework",
    ("engine_version",): "version",
    ("model",): "model_path model_name model_id",
    ("concurrency",): "batch batch_size bs max_concurrency",
    ("input_tokens",): "isl input_len input_length random_input_len prompt_tokens",
    ("output_tokens",): "osl output_len output_length random_output_len max_tokens max_new_tokens",
    ("total_requests",): "num_prompts num_requests",
    ("request_rate_per_s",): "request_rate qps rps",
    ("drafters", "drafter"): "speculative_config",
    ("method",): "speculative_algorithm decoding_type algorithm",
    ("checkpoint",): "speculative_draft_model_path speculative_model speculative_model_dir"
    " draft_model",
    _DRAFT_LENGTH: "num_speculative_tokens speculative_num_steps max_draft_len d k",
    ("acceptance", "acceptance_length"): "accept_length al",
}
_FIELDS_BY_ALIAS = {
    alias: fields for fields, aliases in _ALIASES_BY_FIELDS.items() for alias in aliases.split()
}


class SchemaLocation(NamedTuple):
    """An object in the body: its `path`, and the JSON schemas of its `fields`."""

    path: tuple[str, ...]
    fields: Json


def build_unknown_field_error(
    key: str, ancestors: Sequence[SchemaLocation], definitions: Json
) -> DraftwiseError:
    """Build the error for the unknown field `key` of the last object in `ancestors`.

    `ancestors` starts at the body. `suggestions` lists only fields of that object; a match in a
    neighbouring object goes into the remedy.
    """
    current = ancestors[-1]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key.strip("- ")).lower()
    if key in current.fields:  # It belongs to another member of the union.
        parent = f"`{'.'.join(current.path)}`" if current.path else "the body"
        cause = f"Field `{key}` is not allowed together with the other fields of {parent}."
        return InvalidInputError(cause, remedy=_REMOVE)
    locations = [current, *_iter_neighbours(ancestors, definitions)]
    exact = (
        (
            candidate,
            [
                field_name
                for field_name in (name, *_FIELDS_BY_ALIAS.get(name, ()))
                if field_name in candidate.fields
            ],
        )
        for candidate in locations
    )
    similar = (
        (candidate, find_similar_names(name, candidate.fields, MIN_SIMILARITY))
        for candidate in locations
    )
    location, names = next(
        ((match_location, matches) for match_location, matches in (*exact, *similar) if matches),
        (current, []),
    )
    if not names:
        return InvalidInputError("Unknown field.", remedy=_REMOVE)
    if location is current:
        return InvalidInputError(f"Unknown field.{format_suggestions(names)}", suggestions=names)
    renamed = "" if names[0] == key else f", as {' or '.join(names)}"
    return InvalidInputError(
        "Unknown field.", remedy=f"It belongs {_describe_location(location, current)}{renamed}."
    )


def iter_schema_variants(schema: Json, definitions: Json) -> Iterator[Json]:
    """Yield `schema`, or each member if it is a union, with `$ref` resolved in `definitions`."""
    if "$ref" in schema:
        yield from iter_schema_variants(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        for member in members:
            yield from iter_schema_variants(member, definitions)
    else:
        yield schema


def merge_properties(variants: Sequence[Json]) -> Json:
    """Return the properties of all `variants`, by name."""
    return {
        name: field for variant in variants for name, field in variant.get("properties", {}).items()
    }


def _iter_neighbours(
    ancestors: Sequence[SchemaLocation], definitions: Json
) -> Iterator[SchemaLocation]:
    """Yield the children, ancestors and siblings of the last of `ancestors`, nearest first."""
    yield from _list_children(ancestors[-1], definitions)
    for ancestor in reversed(ancestors[:-1]):
        yield ancestor
        yield from (
            candidate
            for candidate in _list_children(ancestor, definitions)
            if candidate.path != ancestors[-1].path
        )


def _list_children(location: SchemaLocation, definitions: Json) -> list[SchemaLocation]:
    """Return the objects in the fields of `location`, `deployment` and `workload` first."""
    children = []
    for name, field in location.fields.items():
        variants = list(iter_schema_variants(field, definitions))
        variants += [
            item
            for variant in variants
            for item in iter_schema_variants(variant.get("items", {}), definitions)
        ]
        children.append(SchemaLocation((*location.path, name), merge_properties(variants)))
    return sorted(
        children, key=lambda candidate: candidate.path[-1] not in ("deployment", "workload")
    )


def _describe_location(location: SchemaLocation, current: SchemaLocation) -> str:
    """Describe `location` relative to `current`, for an error message."""
    inside = f"in {'.'.join(location.path)}" if location.path else "at the top level"
    return f"one level up, {inside}" if location.path == current.path[:-1] else inside
