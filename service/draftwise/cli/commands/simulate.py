"""`draftwise simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from draftwise.cli.flags import (
    DeploymentFlags,
    Include,
    OutputFlags,
    SearchFlags,
    SetupFlags,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.gates import Thresholds
from draftwise.cli.inputs.files import read_text
from draftwise.cli.output import CommandResult, print_result, validate_output_flags
from draftwise.cli.request_bodies import Body, build_include_body, build_recommend_body, drop_none
from draftwise.core.errors import InvalidInputError

SCRAPE_INTERVAL_S = 60.0


@dataclass(frozen=True)
class SimulateFlags:
    trace: Annotated[
        list[str] | None,
        create_option(
            "A trace, a scrape, or an engine's /metrics. Repeat it for more sessions or a second"
            " scrape. Default: requests drawn from the workload.",
            "FILE|URL",
        ),
    ] = None
    time_scale: Annotated[
        float | None,
        create_option("Multiplies the trace's gaps: 4 is a quarter of its rate.", "FACTOR"),
    ] = None
    block_tokens: Annotated[
        int | None,
        create_option("The tokens in a block of the trace's prefixes. Default: 512.", "N"),
    ] = None
    scrape_interval_s: Annotated[
        float | None,
        Option(
            min=0.001,
            metavar="SECONDS",
            help="The time between two scrapes, or from the server's start to a single one."
            f" Default for an address: {SCRAPE_INTERVAL_S:g}.",
        ),
    ] = None
    ttft_p99_ms: Annotated[
        float | None,
        create_option("The limit on the 99th percentile of time to the first token.", "MS"),
    ] = None
    tpot_p99_ms: Annotated[
        float | None,
        create_option("The limit on the 99th percentile of time per output token.", "MS"),
    ] = None
    seed: Annotated[int | None, create_option("The same seed gives the same answer.", "N")] = None


@expand_flag_groups
def simulate(
    setup: SetupFlags,
    flags: SimulateFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    search: SearchFlags,
    output: OutputFlags,
    include: Include = None,
    url: Url = None,
) -> None:
    """Replay your traffic, and choose by its percentiles.

    Exits as recommend does, and with 1 if no setting meets the limits. With --command and no
    --launch, the limits apply to the unedited command.
    """
    validate_output_flags(output)

    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.error_formatting import validate_request
    from draftwise.cli.text.simulate import format_simulation
    from draftwise.schema.simulation import SimulateRequest

    service = create_service(url)
    body = build_recommend_body(setup, deployment, workload, search) | drop_none(
        limits=drop_none(ttft_p99_ms=flags.ttft_p99_ms, tpot_p99_ms=flags.tpot_p99_ms),
        seed=flags.seed,
    )
    body |= build_include_body(include, as_json=output.as_json)
    scaling = drop_none(
        time_scale=flags.time_scale,
        block_tokens=flags.block_tokens,
        interval_s=flags.scrape_interval_s,
    )
    sources: dict[str, str] = {}
    if flags.trace:
        # Validate before waiting between two scrapes.
        validate_request(SimulateRequest, body | {"trace": scaling | {"text": "unread"}}, {})
        trace, sources = _load_trace(flags.trace, flags)
        body["trace"] = trace | scaling
    elif scaling:
        raise InvalidInputError(
            "--time-scale, --block-tokens and --scrape-interval-s need a --trace."
        )
    answer = send_request(service.simulate, SimulateRequest, body, sources)
    best, has_limits = answer.recommendation, bool(body["limits"])
    lines = format_simulation(answer, has_limits=has_limits, show_info=output.show_info)
    result = CommandResult(
        answer, lines, best.speedup, answer.launch, "" if best.meets_limits else best.summary
    )
    thresholds = Thresholds(output.min_speedup, has_latency_limits=has_limits)
    print_result(result, output, thresholds, assessed=answer)


def _load_trace(locations: list[str], flags: SimulateFlags) -> tuple[Body, dict[str, str]]:
    """Return the `trace` fields for the files or URL in `locations`, and each field's source."""
    from draftwise.cli.inputs.reports import Report, collect_reports, is_url
    from draftwise.formats.traces.scrape import is_scrape

    trace: Body = {}
    if any(map(is_url, locations)):
        if len(locations) > 1:
            raise InvalidInputError("--trace: Give an address by itself. It is scraped twice.")
        trace["interval_s"] = flags.scrape_interval_s or SCRAPE_INTERVAL_S
        files = collect_reports({"trace": locations}, trace["interval_s"])["trace"]
    else:
        files = [Report(location, _read_trace_file(location)) for location in locations]
    if trace or any(is_scrape(file.text) for file in files):
        if len(files) > 2 or not all(is_scrape(file.text) for file in files):
            raise InvalidInputError(
                "--trace: Give one or two scrapes of vLLM's or SGLang's /metrics."
            )
    elif len(files) > 1:
        for file in files:
            _validate_trace_file(file.source, file.text, flags.block_tokens)
        files = [Report("--trace", "\n".join(file.text for file in files))]
    by_field = dict(zip(("text", "earlier_text"), reversed(files), strict=False))
    return (
        trace | {field: file.text for field, file in by_field.items()},
        {f"trace.{field}": file.source for field, file in by_field.items()},
    )


def _read_trace_file(location: str) -> str:
    from draftwise.schema.trace import MAX_TRACE_CHARACTERS

    remedy = "Keep one part of the trace, such as its busiest hour."
    if not (text := read_text(Path(location), MAX_TRACE_CHARACTERS, remedy)).strip():
        raise InvalidInputError(f"{location} is empty.")
    return text


def _validate_trace_file(source: str, text: str, block_tokens: int | None) -> None:
    """Parse one file before the files are joined, so that an error names `source` and its line."""
    from draftwise.cli.error_formatting import build_input_error
    from draftwise.cli.flag_names import get_flag_name
    from draftwise.formats.traces import read_trace
    from draftwise.schema.trace import BLOCK_TOKENS

    try:
        read_trace(text, block_tokens or BLOCK_TOKENS)
    except InvalidInputError as error:
        raise build_input_error([error], lambda path: get_flag_name(path, {"": source})) from error
