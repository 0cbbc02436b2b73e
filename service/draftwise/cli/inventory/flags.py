"""The arguments of the commands that read an inventory. This module is quick to import."""

import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

DEFAULT_INVENTORY = Path("draftwise.yaml")
DEFAULT_MAX_REGRET = 0.1
ReportFormat = Literal["table", "json", "markdown", "junit"]


def _reject_nan(value: float) -> float:
    if math.isnan(value):
        raise BadParameter("nan is not a number.")
    return value


InventoryPath = Annotated[Path, Argument(metavar="INVENTORY", help="The inventory file.")]
FormatOption = Annotated[ReportFormat, Option("--format", help="The format of the report.")]
Write = Annotated[
    bool, Option("--write", help="Edit the launch files in place, and report on the result.")
]
MaxRegret = Annotated[
    float,
    Option(
        min=0,
        metavar="FRACTION",
        callback=_reject_nan,
        help="Fail a deployment if the recommendation gains more than this over it.",
    ),
]
