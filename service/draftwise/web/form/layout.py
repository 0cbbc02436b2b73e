"""The fields of one job's form, and the URL that receives it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from draftwise.web.form.field import Field, Group

PATH_PREFIX = "/pages/"
"""The prefix of every page but the default one, at /."""


@dataclass(frozen=True)
class Layout:
    path: str
    main_fields: tuple[Field, ...]
    groups: tuple[Group, ...]
    """Collapsed until one of their fields is filled in."""
    is_linkable: bool

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Every field by name, in display order."""
        members = chain(self.main_fields, *(group.fields for group in self.groups))
        return {field.name: field for field in members}
