"""`draftwise sweep`."""

from typing import Annotated

from draftwise.cli.flags import (
    DeploymentFlags,
    GpuPrices,
    OutputFlags,
    SearchFlags,
    SetupFlags,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.output import CommandResult, print_result, validate_output_flags
from draftwise.cli.request_bodies import (
    build_recommend_body,
    drop_none,
    parse_gpu_prices,
    parse_pairs,
    parse_value_lists,
)
from draftwise.core.errors import InvalidInputError


@expand_flag_groups
def sweep(
    setup: SetupFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    search: SearchFlags,
    output: OutputFlags,
    vary: Annotated[
        list[str] | None,
        create_option(
            "Values to try, such as concurrency=1,8,64 or gpu=h100,h200. Repeat it for more.",
            "NAME=V1,V2,...",
        ),
    ] = None,
    tpot_limit_ms: Annotated[
        float | None, create_option("Find the highest load within this time per token.", "MS")
    ] = None,
    ttft_limit_ms: Annotated[
        float | None,
        create_option("Find the highest load within this time to the first token.", "MS"),
    ] = None,
    gpu_prices_per_hour: GpuPrices = None,
    weight_by_concurrency: Annotated[
        str | None,
        create_option("Your traffic at each load, such as 4=70,64=30.", "LOAD=WEIGHT,..."),
    ] = None,
    url: Url = None,
) -> None:
    """See how the answer moves with load and design, and size a fleet.

    Here --request-rate-per-s is the whole fleet's. Exits as recommend does. --min-speedup is of the
    plan for the whole range of loads. So is --launch, unless you give a limit, a rate, prices or
    several GPUs.
    """
    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.error_formatting import validate_request
    from draftwise.cli.text.sweep import format_sweep, get_recommended_plan, list_launches
    from draftwise.schema.sweep import SweepRequest, Vary

    validate_output_flags(output)
    body = build_recommend_body(setup, deployment, workload, search) | drop_none(
        vary=parse_value_lists(vary or [], "--vary", list(Vary.model_fields)),
        tpot_limit_ms=tpot_limit_ms,
        ttft_limit_ms=ttft_limit_ms,
        gpu_prices_per_hour=parse_gpu_prices(gpu_prices_per_hour),
        weight_by_concurrency=parse_pairs(
            weight_by_concurrency, "--weight-by-concurrency", "4=70,64=30"
        ),
    )
    answer = send_request(create_service(url).sweep, SweepRequest, body)
    launches, at_limit = list_launches(answer), answer.frontiers[0].at_limit
    is_launch_only = output.is_launch_only
    if is_launch_only and len(launches) > 1:
        raise InvalidInputError(
            "--launch needs one plan. Vary no input-tokens, and no tensor-parallel without a limit."
        )
    best = at_limit.speculative if at_limit else None
    plans, compares_fleets = answer.series, validate_request(SweepRequest, body, {}).compares_fleets
    if best and compares_fleets:
        chosen = best.gpu, best.tensor_parallel
        plans = [series for series in plans if (series.gpu, series.tensor_parallel) == chosen]
    speedup = min(get_recommended_plan(series.plan)[0] for series in plans)
    failure = (
        answer.summary if at_limit and not best and (is_launch_only or compares_fleets) else ""
    )
    lines = format_sweep(
        answer,
        with_series=not compares_fleets or len(answer.series) == 1,
        show_info=output.show_info,
    )
    print_result(CommandResult(answer, lines, speedup, launches[0], failure), output)
