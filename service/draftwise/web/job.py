"""The definition of a job: one page, with one form and one answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from draftwise.web.answers.submission import Submission, TemplateContext
from draftwise.web.form import body
from draftwise.web.form.field import Field, Group
from draftwise.web.form.layout import PATH_PREFIX, Layout

DEFAULT_JOB_NAME = "recommend"


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    """Names the URL, `/pages/NAME`, and the answer's template, `templates/jobs/NAME.html`."""
    title: str
    """The label in the navigation bar."""
    action: str
    """The label of the submit button."""
    description: str
    """What the user gives and gets, shown until there is an answer."""
    fields: tuple[Field, ...]
    groups: tuple[Group, ...]
    build_context: Callable[[Submission], TemplateContext]
    """Returns the template's variables, which include `curl_command`."""
    build_body: body.BodyBuilder = body.build_body
    """Override it where a value is not simply stored at its field's `path`."""
    is_heavy: bool = False
    """Whether every submission runs in the worker pool."""
    is_simulation: bool = False
    """Whether it takes seconds, and so has no link and runs in the simulation queue."""

    @cached_property
    def layout(self) -> Layout:
        path = "/" if self.name == DEFAULT_JOB_NAME else PATH_PREFIX + self.name
        return Layout(path, self.fields, self.groups, is_linkable=not self.is_simulation)
