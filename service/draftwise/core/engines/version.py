"""An engine's release number."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from draftwise.core.errors import InvalidValueError

_RELEASE = re.compile(r"v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?(?!\d)", re.ASCII | re.IGNORECASE)


class Version(NamedTuple):
    """A release number that compares as a tuple, as in `version >= (0, 20)`."""

    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


def parse_version(text: str) -> Version:
    """Parse the release number in `text`, ignoring a suffix as in `0.19.2rc1.dev8`."""
    release = _RELEASE.match(text.strip())
    if release is None:
        raise InvalidValueError("It is not a release number.", remedy="Write it as 0.22.1.")
    return Version(*(int(number or 0) for number in release.groups()))


EngineVersion = Annotated[
    str,
    Field(max_length=100, examples=["0.22.1"]),
    AfterValidator(lambda text: str(parse_version(text))),
]
