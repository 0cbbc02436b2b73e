"""The variables, files, image and GPU grants that are visible to a command."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from posixpath import basename, normpath

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.containers.gpu_grants import GpuGrant
from draftwise.formats.commands.text.arguments import Argument
from draftwise.formats.commands.text.traced import UNKNOWN, Segment, Splice, TextSpan, TracedText
from draftwise.formats.launch.base import WorkerRole

MAX_STEPS = 20_000
_ROLES: tuple[WorkerRole, ...] = ("prefill", "decode")
_CHARACTERS_PER_STEP = 50

Variable = TracedText | list[Argument]
SetVariable = Callable[[str, str], list[Splice]]


@dataclass
class ParseBudget:
    """A bound on the parsing work for one text, whose variables and functions can multiply it."""

    steps: float = 0

    def consume(self, characters: int = 0) -> None:
        """Count one step and `characters` of text. Raise above `MAX_STEPS`."""
        self.steps += 1 + characters / _CHARACTERS_PER_STEP
        if self.steps > MAX_STEPS:
            raise InvalidInputError(
                f"The command has more than {MAX_STEPS:,} words and statements once its variables"
                " and functions are followed. Send only the lines that start the server.",
                "command",
            )


@dataclass
class Scope:
    files: dict[str, TracedText]
    variables: dict[str, Variable] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    assumed: set[str] = field(default_factory=set)
    """Variables that a branch of the script may have changed."""
    image: str | None = None
    """None outside a container. Empty for an unknown image."""
    set_variable: SetVariable | None = None
    """Builds the splices that add an environment variable."""
    gpu_grants: tuple[GpuGrant, ...] = ()
    """The grants of the enclosing containers, schedulers and launchers."""
    names: tuple[str, ...] = ()
    """The names of the enclosing resource and its components, outermost first."""
    container_name: str = ""
    gpu_product: str | None = None
    """The GPU that a node selector requires."""
    role: WorkerRole | None = None
    """The worker role that the enclosing names and labels imply."""
    branch_values: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a variable and the text that a branch adds to it or removes from it."""
    branch_files: frozenset[str] = frozenset()
    """The base names of the files that a branch writes."""
    budget: ParseBudget = field(default_factory=ParseBudget)

    @property
    def environment(self) -> dict[str, TracedText]:
        return {
            name: value
            for name, value in self.variables.items()
            if name in self.exported and isinstance(value, TracedText)
        }

    def copy(self) -> "Scope":
        self.budget.consume(len(self.variables) + len(self.files))
        return replace(
            self,
            files=dict(self.files),
            variables=dict(self.variables),
            exported=set(self.exported),
            assumed=set(self.assumed),
        )

    def create_child(self, environment: Mapping[str, TracedText]) -> "Scope":
        """Return the scope of a new process with `environment`."""
        return replace(self.copy(), variables=dict(environment), exported=set(environment))

    def enter_component(self, name: str) -> "Scope":
        """Return the scope of the resource, service or role `name`."""
        return replace(self.infer_role(name), names=(*self.names, name))

    def infer_role(self, name: str) -> "Scope":
        """Return this scope with the worker role that `name` mentions, if it is exactly one."""
        roles = [role for role in _ROLES if role in name.lower()]
        return replace(self, role=roles[0]) if len(roles) == 1 else self

    def merge_branches(self, outcomes: Sequence["Scope"], *, may_skip: bool) -> None:
        """Merge the `outcomes` of a conditional's branches.

        A variable that a branch sets becomes unknown.

        If `may_skip` is set, its earlier value is assumed instead. An array that branches only
        append to keeps its earlier items.
        """
        for outcome in outcomes:
            self._record_branch(outcome)
        for name, earlier in list(self.variables.items()):
            later = [outcome.variables.get(name) for outcome in outcomes]
            changed = [value for value in later if value is not earlier]
            added = [_find_first_appended(earlier, value) for value in changed]
            if not changed:
                continue
            if isinstance(earlier, TracedText) and may_skip:
                self.assumed.add(name)
            elif isinstance(earlier, list) and all(added) and (word := added[0]):
                unknown = Segment(
                    UNKNOWN, TextSpan(word.text, 0, 0), uncertain_source=f"a branch's ${name}"
                )
                appended = Argument(TracedText([unknown]), word.location, is_variadic=True)
                self.variables[name] = [*earlier, appended]
            else:
                del self.variables[name]
        for path, content in list(self.files.items()):
            if any(outcome.files.get(path) is not content for outcome in outcomes):
                del self.files[path]

    def _record_branch(self, outcome: "Scope") -> None:
        """Record the variables and files in which `outcome` differs from this scope."""
        self.branch_values |= outcome.branch_values
        for name, value in outcome.variables.items():
            if value is not self.variables.get(name):
                old, new = _join_words(self.variables.get(name)), _join_words(value)
                self.budget.consume(len(old) + len(new) + len(self.branch_values))
                difference = new.removeprefix(old) if new.startswith(old) else f"{old} {new}"
                self.branch_values |= {(name, difference)}
        self.branch_files |= outcome.branch_files | {
            basename(path) for path, _ in outcome.files.items() ^ self.files.items()
        }

    def add_gpu_grants(self, grants: Iterable[GpuGrant]) -> None:
        for grant in grants:
            self.budget.consume(len(self.gpu_grants))
            self.gpu_grants += (grant,)

    def export_variable(self, name: str, value: TracedText) -> None:
        self.variables[name] = value
        self.exported.add(name)
        self.assumed.discard(name)

    def write_file(self, path: str, content: TracedText | None) -> None:
        """Record `content` under `path`. None means unknown content."""
        self.files.pop(normpath(path), None)
        if content is not None:
            self.files[normpath(path)] = content

    def mount_volume(self, volume: str) -> None:
        source, _, rest = volume.partition(":")
        if rest and (content := self.find_file(source)):
            self.write_file(rest.partition(":")[0], content)

    def find_file(self, path: str) -> TracedText | None:
        """Return the single file whose path has the longest suffix in common with `path`.

        Mounts change directories, so the whole path need not match.
        """
        self.budget.consume(len(self.files))
        reversed_parts = normpath(path).split("/")[::-1]

        def score_path(name: str) -> tuple[int, bool]:
            pairs = zip(reversed_parts, name.split("/")[::-1], strict=False)
            return len(list(takewhile(lambda p: p[0] == p[1], pairs))), name == normpath(path)

        best = max(map(score_path, self.files), default=(0, False))
        found = [content for name, content in self.files.items() if score_path(name) == best]
        return found[0] if best[0] and len(set(found)) == 1 else None


def _join_words(value: Variable | None) -> str:
    words = [value] if isinstance(value, TracedText) else value or []
    return " ".join(word.value for word in words)


def _find_first_appended(earlier: Variable, later: Variable | None) -> Argument | None:
    """Return the first appended item, if `later` extends the array `earlier`."""
    if isinstance(earlier, list) and isinstance(later, list) and later[: len(earlier)] == earlier:
        return next(iter(later[len(earlier) :]), None)
    return None
