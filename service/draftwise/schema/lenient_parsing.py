"""Parsing a response from a newer service, which may have added fields or enum values."""

from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, ValidationError, create_model

Response = TypeVar("Response", bound=BaseModel)


def parse_response_leniently(model_class: type[Response], content: bytes) -> Response:
    """Parse `content`, dropping unknown fields and keeping unknown enum values as strings."""
    try:
        return model_class.model_validate_json(content, extra="ignore")
    except ValidationError:
        lenient_class = cast(type[Response], _build_lenient_model(model_class))
        return lenient_class.model_validate_json(content, extra="ignore")


@cache
def _build_lenient_model(model_class: type[BaseModel]) -> type[BaseModel]:
    """Build a subclass of `model_class` whose enum fields accept any string."""
    fields: dict[str, Any] = {
        name: (widened, field)
        for name, field in model_class.model_fields.items()
        if (widened := _widen_literals(field.annotation)) != field.annotation
    }
    return (
        create_model(model_class.__name__, __base__=model_class, **fields)
        if fields
        else model_class
    )


def _widen_literals(annotation: Any) -> Any:
    """Replace each string `Literal` with `str`, except single-value discriminators."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return str if len(arguments) > 1 and isinstance(arguments[0], str) else annotation
    if origin is Annotated:
        return Annotated[_widen_literals(arguments[0]), *arguments[1:]]
    if origin in (Union, UnionType):
        return reduce(or_, map(_widen_literals, arguments))
    if origin is not None:
        return origin[tuple(map(_widen_literals, arguments))]
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return _build_lenient_model(annotation) if is_model else annotation
