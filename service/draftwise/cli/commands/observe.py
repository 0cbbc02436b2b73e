"""`draftwise observe`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from draftwise.cli.flags import (
    AsJson,
    DeploymentFlags,
    PerPosition,
    SetupFlags,
    ShowInfo,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.output import print_json
from draftwise.cli.request_bodies import (
    Body,
    build_setup_body,
    drop_none,
    parse_drafter,
    parse_list,
)
from draftwise.cli.terminal import print_lines
from draftwise.core.errors import InvalidInputError


@dataclass(frozen=True)
class RunFlags:
    drafter: Annotated[
        str | None,
        create_option("The speculative run's drafter, such as eagle3.", "METHOD[=CHECKPOINT]"),
    ] = None
    draft_length: Annotated[
        int | None, create_option("Its drafted tokens a step. Default: the reports'.", "D")
    ] = None
    baseline: Annotated[
        list[str] | None,
        create_option(
            "A report or /metrics address of the run without speculation. Repeatable.", "FILE|URL"
        ),
    ] = None
    speculative: Annotated[
        list[str] | None,
        create_option(
            "A report or /metrics address of the run with speculation. Repeatable.", "FILE|URL"
        ),
    ] = None
    scrape_interval_s: Annotated[
        float,
        Option(
            min=0,
            max=86400,
            metavar="SECONDS",
            help="The time between the two scrapes of an address.",
        ),
    ] = 30
    baseline_tpot_ms: Annotated[
        float | None, create_option("Mean time per output token, without speculation.", "MS")
    ] = None
    speculative_tpot_ms: Annotated[
        float | None, create_option("Mean time per output token, with speculation.", "MS")
    ] = None
    baseline_output_tokens_per_s: Annotated[
        float | None, create_option("Throughput without speculation.", "N")
    ] = None
    speculative_output_tokens_per_s: Annotated[
        float | None, create_option("Throughput with speculation.", "N")
    ] = None
    acceptance_length: Annotated[
        float | None, create_option("Tokens emitted a step, the target's own included.", "AL")
    ] = None
    per_position: PerPosition = None
    steps: Annotated[
        int | None, create_option("Speculative steps behind that acceptance.", "N")
    ] = None
    observed_at: Annotated[
        str | None,
        create_option("When it was measured, such as 2026-12-01T09:00:00Z. Default: now.", "TIME"),
    ] = None


@expand_flag_groups
def observe(
    setup: SetupFlags,
    runs: RunFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    as_json: AsJson = False,
    show_info: ShowInfo = False,
    url: Url = None,
) -> None:
    """Learn from a run of your own, and diagnose it.

    The run is stored in the local database, or at --url. Later answers in its scope use it.
    """
    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.error_formatting import validate_request
    from draftwise.cli.inputs.reports import collect_reports
    from draftwise.cli.text.observe import format_diagnosis
    from draftwise.schema.observations import ObservationRequest

    service, locations = (
        create_service(url),
        drop_none(baseline=runs.baseline, speculative=runs.speculative),
    )
    body = build_setup_body(setup, deployment, workload) | _build_run_fields(runs, setup)
    placeholders = {run: body.get(run, {}) | {"reports": [""]} for run in locations}
    validate_request(
        ObservationRequest, body | placeholders, {}
    )  # Validate before waiting between two scrapes.
    sources: dict[str, str] = {}
    for run, reports in collect_reports(locations, runs.scrape_interval_s).items():
        body[run] = body.get(run, {}) | {"reports": [report.text for report in reports]}
        sources |= {f"{run}.reports.{index}": report.source for index, report in enumerate(reports)}
    answer = send_request(service.add_observation, ObservationRequest, body, sources)
    if as_json:
        print_json(answer)
    else:
        print_lines(format_diagnosis(answer, show_info=show_info))


def _build_run_fields(runs: RunFlags, setup: SetupFlags) -> Body:
    """Return the request's fields for the measurements that are given as flags."""
    baseline = drop_none(
        tpot_ms=runs.baseline_tpot_ms, output_tokens_per_s=runs.baseline_output_tokens_per_s
    )
    speculative = drop_none(
        tpot_ms=runs.speculative_tpot_ms,
        output_tokens_per_s=runs.speculative_output_tokens_per_s,
        acceptance_length=runs.acceptance_length,
        per_position=parse_list(runs.per_position),
        steps=runs.steps,
    )
    if not (baseline or speculative or runs.baseline or runs.speculative):
        raise InvalidInputError(
            "Give a report with --baseline or --speculative, or a measurement such as"
            " --baseline-tpot-ms."
        )
    has_length = runs.draft_length is not None or runs.speculative
    is_identified = setup.command or (runs.drafter is not None and has_length)
    if (speculative or runs.speculative) and not is_identified:
        raise InvalidInputError("A speculative run needs its --drafter and its --draft-length.")
    return drop_none(
        drafter=None if runs.drafter is None else parse_drafter(runs.drafter),
        draft_length=runs.draft_length,
        observed_at=runs.observed_at,
        baseline=baseline or None,
        speculative=speculative or None,
    )
