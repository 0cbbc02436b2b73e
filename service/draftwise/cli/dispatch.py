"""Send a request to the service at --url, or handle it in this process."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from draftwise.cli.error_formatting import (
    FieldFormatter,
    Request,
    build_input_error,
    validate_request,
)
from draftwise.cli.errors import UnavailableError
from draftwise.cli.flag_names import get_flag_name
from draftwise.cli.inputs.files import read_model
from draftwise.cli.user_command import parse_served_model
from draftwise.core.errors import DraftwiseError, UnknownNameError
from draftwise.core.message_templates import render_phrase
from draftwise.core.name_normalization import parse_hub_id

if TYPE_CHECKING:
    from draftwise.cli.local import LocalService
    from draftwise.cli.remote import RemoteService

Answer = TypeVar("Answer")


def create_service(
    url: str | None, *, reuses_snapshot: bool = False
) -> "LocalService | RemoteService":
    """Return the remote service at `url`, or the local one if `url` is None.

    Each takes a large part of a second to import, so only one is imported. With
    `reuses_snapshot`, the local one reads its database once for all requests.
    """
    if url is None:
        from draftwise.cli.local import LocalService

        return LocalService(reuses_snapshot=reuses_snapshot)
    from draftwise.cli.remote import RemoteService

    return RemoteService(url)


def send_request(
    handler: Callable[[Request], Answer],
    request_class: type[Request],
    body: Mapping[str, Any],
    sources: Mapping[str, str] | None = None,
    format_field: FieldFormatter | None = None,
) -> Answer:
    """Validate `body` as `request_class`, and return the response of `handler`.

    A model that is not in the catalog is read from its directory or fetched from the Hub. `sources`
    maps field paths to the files or URLs that errors should name, and `format_field` overrides
    the names of all fields.
    """
    sources = sources or {}
    format_field = format_field or partial(get_flag_name, sources=sources)
    request = validate_request(request_class, body, sources, format_field)
    try:
        return handler(request)
    except UnavailableError:
        raise
    except DraftwiseError as error:
        is_unknown_model = isinstance(error, UnknownNameError) and error.field == "model"
        name = (body.get("model") or parse_served_model(body) or "") if is_unknown_model else ""
        if name and "model" not in body and Path(name).is_dir():
            return send_request(
                handler,
                request_class,
                {**body, "model": read_model(Path(name))},
                sources,
                format_field,
            )
        if "/" not in name:
            raise build_input_error([error], format_field) from error
        catalog_error = render_phrase(error.cause)
    from draftwise.cli.inputs.hub import fetch_model

    return send_request(
        handler,
        request_class,
        {**body, "model": fetch_model(parse_hub_id(name), catalog_error)},
        sources,
        format_field,
    )
