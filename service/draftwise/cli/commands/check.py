"""`draftwise check`."""

from typing import TYPE_CHECKING

from typer import Exit

from draftwise.cli.errors import EXIT_INVALID_INPUT
from draftwise.cli.flags import Url
from draftwise.cli.inventory.flags import (
    DEFAULT_INVENTORY,
    DEFAULT_MAX_REGRET,
    FormatOption,
    InventoryPath,
    MaxRegret,
    Write,
)
from draftwise.cli.terminal import print_error, print_verbatim
from draftwise.cli.user_command import format_change

if TYPE_CHECKING:
    from draftwise.cli.inventory.editing import EditReport
    from draftwise.cli.inventory.loader import Entry


def check(
    inventory: InventoryPath = DEFAULT_INVENTORY,
    report_format: FormatOption = "table",
    write: Write = False,
    max_regret: MaxRegret = DEFAULT_MAX_REGRET,
    url: Url = None,
) -> None:
    """Check the speculation of every deployment in an inventory.

    Exits with 1 if a deployment is harmful, cannot start or exceeds --max-regret, 2 if an entry
    cannot be read or a file cannot be written, and 3 if the service or database fails.
    """
    from draftwise.cli.dispatch import create_service
    from draftwise.cli.inventory.editing import EditReport, edit_entries
    from draftwise.cli.inventory.evaluation import build_result, evaluate_entry
    from draftwise.cli.inventory.loader import load_inventory
    from draftwise.cli.inventory.reports import format_report
    from draftwise.cli.inventory.results import get_exit_code

    entries = load_inventory(inventory)
    recommend = create_service(url, reuses_snapshot=True).recommend
    if write:
        report = edit_entries(entries, recommend)
    else:
        report = EditReport({entry.name: evaluate_entry(entry, recommend) for entry in entries})
    results = [build_result(entry, report.evaluations[entry.name]) for entry in entries]
    print_edits(entries, report)
    print_verbatim(format_report(results, report_format, max_regret, "draftwise check"))
    raise Exit(EXIT_INVALID_INPUT if report.has_write_error else get_exit_code(results, max_regret))


def print_edits(entries: "list[Entry]", report: "EditReport") -> None:
    for entry in entries:
        if changes := report.changes.get(entry.name):
            print_error(
                f"Edited {entry.name}: {'; '.join(dict.fromkeys(map(format_change, changes)))}"
            )
        if step := report.rollout_steps.get(entry.name):
            print_error(f"Before deploying {entry.name}: {step}")
        if reason := report.skip_reasons.get(entry.name):
            print_error(f"Did not edit {entry.name}: {reason}")
