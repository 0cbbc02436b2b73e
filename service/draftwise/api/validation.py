"""Convert pydantic's errors to `DraftwiseError`s with a field path and a remedy.

The input value is never echoed.
"""

from collections.abc import Iterator, Sequence

from draftwise.api.unknown_fields import (
    Json,
    SchemaLocation,
    build_unknown_field_error,
    iter_schema_variants,
    merge_properties,
)
from draftwise.core.errors import DraftwiseError, InvalidInputError, find_similar_names
from draftwise.core.validation_messages import describe_validation_error, list_valid_values

MAX_ERRORS = 20
MAX_KEY_CHARACTERS = 80


def convert_validation_details(
    errors: Sequence[Json], body: Json, definitions: Json
) -> Iterator[DraftwiseError]:
    """Yield a `DraftwiseError` for each of the first `MAX_ERRORS` of pydantic's `errors`.

    `body` is the JSON schema of the body, and `definitions` are the schemas that it references.
    """
    reported = errors[:MAX_ERRORS]
    # Pydantic also reports `too_short` for a list after dropping its invalid items.
    invalid_list_locations = {tuple(error["loc"][:-1]) for error in reported}
    for error in reported:
        if error["type"] == "too_short" and tuple(error["loc"]) in invalid_list_locations:
            continue
        source, *location = error["loc"]
        unknown_key = location.pop() if location and error["type"] == "extra_forbidden" else None
        path, ancestors, variants = _resolve_location(
            location, body if source == "body" else {}, definitions
        )
        if unknown_key is None:
            converted = _convert_error(error, variants)
        else:
            path.append(str(unknown_key)[:MAX_KEY_CHARACTERS])
            converted = build_unknown_field_error(path[-1], ancestors, definitions)
        converted.field = ".".join(path)
        yield converted


def _resolve_location(
    location: Sequence[str | int], body: Json, definitions: Json
) -> tuple[list[str], list[SchemaLocation], list[Json]]:
    """Return the caller's field path for `location`, the objects on it, and the last schemas.

    Pydantic's `location` also names the selected member of each union, which the path omits.
    """
    variants = list(iter_schema_variants(body, definitions))
    path, ancestors = list[str](), [SchemaLocation((), merge_properties(variants))]
    for part in location:
        fields = merge_properties(variants)
        if tagged := [
            variant
            for variant in variants
            if len(variants) > 1 and part in _list_discriminator_values(variant)
        ]:
            variants = tagged
            ancestors[-1] = ancestors[-1]._replace(fields=merge_properties(variants))
        elif part != "[key]" and not str(part).startswith("as "):
            path.append(str(part)[:MAX_KEY_CHARACTERS])
            inner = [fields[str(part)]] if part in fields else map(_get_item_schema, variants)
            variants = [
                variant for schema in inner for variant in iter_schema_variants(schema, definitions)
            ]
            if part in fields:
                ancestors.append(SchemaLocation((*ancestors[-1].path, str(part)), {}))
            ancestors[-1] = ancestors[-1]._replace(fields=merge_properties(variants))
    return path, ancestors, variants


def _get_item_schema(collection: Json) -> Json:
    element = collection.get("items") or collection.get("additionalProperties")
    return element if isinstance(element, dict) else {}


def _list_discriminator_values(variant: Json) -> list[object]:
    return [field["const"] for field in variant.get("properties", {}).values() if "const" in field]


def _convert_error(error: Json, variants: Sequence[Json]) -> DraftwiseError:
    """Convert one pydantic `error`, suggesting the values that `variants` allow."""
    if isinstance(raised := error.get("ctx", {}).get("error"), DraftwiseError):
        return raised
    values = list_valid_values(error) or [
        value for variant in variants for value in variant.get("enum", ())
    ]
    if error["type"] == "union_tag_not_found":
        values = [str(tag) for variant in variants for tag in _list_discriminator_values(variant)]
    input_value = error.get("input")
    similar_values = (
        find_similar_names(input_value[:MAX_KEY_CHARACTERS], values)
        if isinstance(input_value, str)
        else []
    )
    return InvalidInputError(
        describe_validation_error(error), suggestions=dict.fromkeys([*similar_values, *values])
    )
