"""The names that an engine knows, and the releases that know each."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Literal

from draftwise.core.engines.version import Version, parse_version
from draftwise.core.values import Value

Kind = Literal[
    "classes",
    "methods",
    "speculators",
    "mtp_targets",
    "eagle3_targets",
    "dflash_targets",
    "dspark_targets",
    "settings",
    "features",
]
Names = Mapping[Kind, set[str]]
"""The names that one release supports, by kind."""


class Registry(Value):
    releases: tuple[str, ...]
    """The releases that were read, oldest first."""
    sources: dict[Kind, str]
    """Where each kind of name comes from."""
    names: dict[Kind, dict[str, str]]
    """By kind and by span, such as `0.11.0..0.19.1`: the space-separated names of exactly that
    span.
    """

    @classmethod
    def from_releases(
        cls, names_by_release: Mapping[str, Names], sources: dict[Kind, str]
    ) -> "Registry":
        """Build a registry from the names of each release in `names_by_release`."""
        releases = sorted(names_by_release, key=parse_version)
        names: dict[Kind, dict[str, str]] = {}
        for kind in sources:
            spans: dict[tuple[int, int], list[str]] = {}
            for name in sorted(
                set[str]().union(*(names_by_release[release][kind] for release in releases))
            ):
                for span in _find_true_runs(
                    name in names_by_release[release][kind] for release in releases
                ):
                    spans.setdefault(span, []).append(name)
            names[kind] = {
                f"{releases[first]}..{releases[last]}": " ".join(spans[first, last])
                for first, last in sorted(spans)
            }
        return cls(releases=tuple(releases), sources=sources, names=names)

    def get_names(self, release: str) -> Names:
        """Return the names that `release` supports."""
        numbers = parse_version(release)
        known: dict[Kind, set[str]] = {kind: set() for kind in self.sources}
        for kind, spans in self.names.items():
            for span, names in spans.items():
                first, last = map(parse_version, span.split(".."))
                if first <= numbers <= last:
                    known[kind].update(names.split())
        return known

    def find_span(self, kind: Kind, names: Iterable[str]) -> list[str] | None:
        """Return the first and last release of the latest span that has one of `names`, or None."""
        spans = [
            span.split("..")
            for span, known in self.names[kind].items()
            if any(f" {name} " in f" {known} " for name in names)
        ]
        return max(spans, key=lambda span: parse_version(span[1]), default=None)

    def select_release(self, version: Version) -> str:
        """Return the newest release that is at most `version`, or else the oldest."""
        earlier = [release for release in self.releases if parse_version(release) <= version]
        return earlier[-1] if earlier else self.releases[0]


def _find_true_runs(flags: Iterable[bool]) -> list[tuple[int, int]]:
    """Return the first and last index of each run of true values in `flags`."""
    runs = [list(run) for is_true, run in groupby(enumerate(flags), lambda x: x[1]) if is_true]
    return [(run[0][0], run[-1][0]) for run in runs]
