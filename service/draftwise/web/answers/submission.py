"""A parsed form, and the service state that answers it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from draftwise.catalog.catalog import Catalog
from draftwise.schema.observations import Observation
from draftwise.web import commands
from draftwise.web.form.body import Body, BodyBuilder, validate_request
from draftwise.web.form.form import Form

Request = TypeVar("Request", bound=BaseModel)
TemplateContext = dict[str, object]


@dataclass(frozen=True)
class Service:
    catalog: Catalog
    scopes: Mapping[str, Sequence[Observation]]
    url: str
    """The base URL as the browser sees it, without a trailing slash."""


@dataclass(frozen=True)
class Submission:
    form: Form
    values: Body
    service: Service
    body_builder: BodyBuilder

    @property
    def catalog(self) -> Catalog:
        return self.service.catalog

    @property
    def scope(self) -> Sequence[Observation]:
        return self.service.scopes.get(self.values.get("scope", "default"), ())

    def build_body(self) -> Body:
        return self.body_builder(self.form, self.values)

    def build_request(self, request_type: type[Request]) -> Request:
        """Validate the form's values as a `request_type`. Raise `FormError` if they are invalid."""
        return validate_request(self.form, request_type, self.build_body())

    def format_curl_command(self, route: str, **overrides: object) -> str:
        """Return the curl command for `route`, with "..." for each private value.

        `overrides` replace top-level fields of the body.
        """
        redacted = {name: "..." for name in self.values if self.form.fields[name].kind == "private"}
        return commands.format_curl_command(
            self.service.url + route,
            self.body_builder(self.form, self.values | redacted) | overrides,
        )
