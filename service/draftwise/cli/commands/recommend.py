"""`draftwise recommend`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from draftwise.cli.answer_diff import diff_evidence, diff_outcome, read_saved_answer
from draftwise.cli.flags import (
    DeploymentFlags,
    Include,
    OutputFlags,
    SearchFlags,
    SetupFlags,
    Url,
    WorkloadFlags,
    expand_flag_groups,
)
from draftwise.cli.gates import Thresholds
from draftwise.cli.output import CommandResult, print_result, validate_output_flags
from draftwise.cli.request_bodies import build_include_body, build_recommend_body
from draftwise.cli.terminal import print_error


@expand_flag_groups
def recommend(
    setup: SetupFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    search: SearchFlags,
    output: OutputFlags,
    min_low_speedup: Annotated[
        float | None,
        Option(
            min=0, metavar="RATIO", help="Exit with 1 if the 80% interval's low end is below this."
        ),
    ] = None,
    compare: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A saved --json answer. Print the changes, and exit with 1 if the"
            " recommendation changed.",
        ),
    ] = None,
    include: Include = None,
    url: Url = None,
) -> None:
    """Choose a drafter and a draft length.

    Exits with 0, or 1 if a gate fails or the set-up cannot start, 2 for invalid input, and 3 if a
    service or database fails. With --command and no --launch, the gates apply to the unedited
    command, and a harmful one always exits with 1.
    """
    validate_output_flags(output)
    saved = read_saved_answer(compare) if compare else None
    body = build_recommend_body(setup, deployment, workload, search)
    body |= build_include_body(include, as_json=output.as_json)

    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.text.recommend import format_recommend_answer
    from draftwise.schema.request import RecommendRequest

    answer = send_request(create_service(url).recommend, RecommendRequest, body)
    failure = ""
    if saved:
        latest = answer.model_dump(mode="json")
        outcome_diff = diff_outcome(saved, latest)
        for change in (*outcome_diff, *diff_evidence(saved, latest)):
            print_error(change)
        failure = f"The recommendation differs from the one in {compare}." if outcome_diff else ""
    best, lines = answer.recommendation, format_recommend_answer(answer, show_info=output.show_info)
    result = CommandResult(
        answer, lines, best.speedup, answer.launch, failure, best.speedup_interval[0]
    )
    print_result(result, output, Thresholds(output.min_speedup, min_low_speedup), assessed=answer)
