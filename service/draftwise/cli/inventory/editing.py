"""Apply the recommendations to the launch files of an inventory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from draftwise.cli.inventory.evaluation import Evaluation, Recommender, evaluate_entry
from draftwise.cli.inventory.file_buffers import FileBuffers, resolve_path
from draftwise.cli.inventory.loader import Entry, get_key_name
from draftwise.cli.inventory.results import Verdict
from draftwise.cli.text.warnings import format_warning_message
from draftwise.cli.user_command import get_edited_files
from draftwise.core.errors import DraftwiseError, InvalidInputError
from draftwise.formats.commands.reader import CommandText
from draftwise.schema.launch import CommandChange

_EDITABLE_STATUSES = ("suboptimal", "harmful", "cannot_start")
_PROTECTED_STATUSES = ("error", "unknown")
# Every other warning of severity `error` means that the edited command may not start.
_LOAD_WARNING_CODES = ("rate_not_sustained",)
# An edit can change a limit, and with it the best draft length, so one pass may not converge.
_MAX_PASSES = 4


@dataclass
class EditReport:
    """The outcome of `edit_entries`, by entry name."""

    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    """Of the files as they now are on disk."""
    changes: dict[str, list[CommandChange]] = field(default_factory=dict)
    skip_reasons: dict[str, str] = field(default_factory=dict)
    """Why an entry that needs an edit did not get it."""
    rollout_steps: dict[str, str] = field(default_factory=dict)
    """What an edit needs before it is deployed. The edited file's evaluation no longer says so."""
    has_write_error: bool = False


def edit_entries(entries: Sequence[Entry], recommend: Recommender) -> EditReport:
    """Edit the files of `entries` until `recommend` changes nothing more.

    Entries that share files are edited in memory and saved together, or not at all.
    """
    report = EditReport()
    for group in _group_by_shared_files(entries):
        _edit_group(group, recommend, report)
    return report


def _group_by_shared_files(entries: Sequence[Entry]) -> list[list[Entry]]:
    groups = list[tuple[set[Path], list[Entry]]]()
    for entry in entries:
        paths, members = set(map(resolve_path, entry.paths)), [entry]
        for group in [group for group in groups if group[0] & paths]:
            groups.remove(group)
            paths, members = paths | group[0], group[1] + members
        groups.append((paths, members))
    return [members for _, members in groups]


def _edit_group(entries: Sequence[Entry], recommend: Recommender, report: EditReport) -> None:
    editor = _GroupEditor(entries, recommend)
    report.evaluations |= editor.initial
    error = None
    if not any(editor.run_pass() == 0 for _ in range(_MAX_PASSES)):
        error = (
            f"The edits for {', '.join(editor.changes)} do not converge. If several entries"
            " describe one server, keep one of them."
        )
    elif broken_names := editor.list_broken_entries():
        error = f"After the edit, {', '.join(broken_names)} could no longer be assessed."
    else:
        try:
            editor.buffers.save_edits()
        except InvalidInputError as write_error:
            error, report.has_write_error = str(write_error), True
    report.skip_reasons |= editor.skip_reasons
    if error:
        report.skip_reasons |= dict.fromkeys(editor.changes, error)
    else:
        report.evaluations |= editor.latest
        report.changes |= editor.changes
        report.rollout_steps |= editor.rollout_steps


class _GroupEditor:
    """Edits, in memory, the entries that share files."""

    def __init__(self, entries: Sequence[Entry], recommend: Recommender) -> None:
        self._entries, self._recommend = entries, recommend
        self.buffers = FileBuffers()
        self.initial = {entry.name: self._evaluate_entry(entry) for entry in entries}
        self.latest = dict(self.initial)
        self.changes = dict[str, list[CommandChange]]()
        self.skip_reasons = dict[str, str]()
        self.rollout_steps = dict[str, str]()

    def run_pass(self) -> int:
        """Edit every entry that needs it, and return the number of edits."""
        edit_count = 0
        for entry in self._entries:
            if self.buffers.edits:
                self.latest[entry.name] = self._evaluate_entry(entry)
            answer = self.latest[entry.name]
            self.skip_reasons.pop(entry.name, None)
            if isinstance(answer, str) or _get_status(answer) not in _EDITABLE_STATUSES:
                continue
            try:
                self._edit_entry(entry, answer)
                edit_count += 1
            except InvalidInputError as error:
                self.skip_reasons[entry.name] = str(error)
        return edit_count

    def list_broken_entries(self) -> list[str]:
        """Return the names of the entries that the edits made unknown or unreadable."""
        return [
            name
            for name, evaluation in self.latest.items()
            if _get_status(evaluation) in _PROTECTED_STATUSES
            and _get_status(self.initial[name]) not in _PROTECTED_STATUSES
        ]

    def _edit_entry(self, entry: Entry, answer: Verdict) -> None:
        """Buffer the edit of `answer`. Raise if it is missing or unsafe."""
        texts = {
            path: text
            for path, text in _get_edited_texts(entry, answer).items()
            if text != self.buffers.read_text(path)
        }
        if not texts:
            raise InvalidInputError("The recommendation changes no setting in its files.")
        for other in self._entries:
            is_protected = _get_status(self.initial[other.name]) in _PROTECTED_STATUSES
            if is_protected and self._affects_entry(entry, texts, other):
                raise InvalidInputError(
                    f"The edit could also change {other.name}, which is unknown or unreadable."
                )
        self.buffers.apply_edits(texts)
        self.changes.setdefault(entry.name, []).extend(
            answer.launch.changes if answer.launch else ()
        )
        for warning in answer.warnings:
            if warning.code == "launch_needs_download":
                self.rollout_steps[entry.name] = format_warning_message(warning, get_key_name)

    def _affects_entry(self, entry: Entry, texts: dict[Path, str], other: Entry) -> bool:
        """Return whether `texts`, the edit for `entry`, may change the server of `other`."""
        shared_paths = set(map(resolve_path, texts)) & set(map(resolve_path, other.paths))
        if not shared_paths:
            return False
        launch_paths = {resolve_path(path) for path in (entry.paths[0], other.paths[0])}
        if len(launch_paths | shared_paths) > 1:
            return True
        try:
            return bool(set(self._iter_servers(entry)) & set(self._iter_servers(other)))
        except DraftwiseError:
            return True

    def _iter_servers(self, entry: Entry) -> Iterator[int]:
        """Yield the indices, in its launch file, of the servers that an edit of `entry` covers."""
        server = entry.fields.get("server")
        command = CommandText(
            self.buffers.read_text(entry.paths[0]),
            {name: self.buffers.read_text(path) for name, path in entry.command_files.items()},
            server_name=server if isinstance(server, str) else None,
        )
        yield from (*command.selected_indices, *command.prefill_indices)

    def _evaluate_entry(self, entry: Entry) -> Evaluation:
        return evaluate_entry(entry, self._recommend, self.buffers.read_text)


def _get_status(evaluation: Evaluation) -> str:
    if isinstance(evaluation, str) or evaluation.assessment is None:
        return "error"
    return evaluation.assessment.status


def _get_edited_texts(entry: Entry, answer: Verdict) -> dict[Path, str]:
    """Return the edited text of the files of `entry`. Raise if `answer` has no complete edit."""
    launch = answer.launch
    if answer.start_error:
        raise InvalidInputError(answer.start_error)
    errors = [
        format_warning_message(warning, get_key_name)
        for warning in answer.warnings
        if warning.severity == "error" and warning.code not in _LOAD_WARNING_CODES
    ]
    if errors or launch is None or launch.edited is None:
        raise InvalidInputError(" ".join(errors) or "The answer has no edited command.")
    files = get_edited_files(launch)
    if new_names := sorted(files.keys() - entry.command_files.keys()):
        raise InvalidInputError(
            f"The edit needs the new file {', '.join(new_names)}. Create it with draftwise"
            " recommend --launch --files-to, and list it in command_files."
        )
    edited_files = {entry.command_files[name]: text for name, text in files.items()}
    return {entry.paths[0]: launch.edited} | edited_files
