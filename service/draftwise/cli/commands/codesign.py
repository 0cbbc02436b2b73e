"""`draftwise codesign`."""

from typing import Annotated

from draftwise.cli.errors import fail_gate
from draftwise.cli.flags import (
    AsJson,
    DeploymentFlags,
    SearchFlags,
    SetupFlags,
    ShowInfo,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.output import print_json
from draftwise.cli.request_bodies import build_recommend_body, drop_none, parse_value_lists
from draftwise.cli.terminal import print_lines


@expand_flag_groups
def codesign(
    setup: SetupFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    search: SearchFlags,
    design_space: Annotated[
        list[str] | None,
        create_option(
            "Values to combine, such as kv-heads=2,4,8. Repeat it for head-dim, layers, experts,"
            " experts-per-token, mtp-layers, drafter-layers, drafter-vocab-size or"
            " tensor-parallel.",
            "NAME=V1,V2,...",
        ),
    ] = None,
    hold_constant: Annotated[
        str | None,
        create_option(
            "Keep total-parameters or active-parameters, by the MLP or expert width.", "COUNT"
        ),
    ] = None,
    tpot_limit_ms: Annotated[
        float | None, create_option("Compare output per GPU at this time per token.", "MS")
    ] = None,
    as_json: AsJson = False,
    show_info: ShowInfo = False,
    url: Url = None,
) -> None:
    """Compare designs of the next model, each with its best drafter.

    Model quality is not predicted. Exits with 1 if no design runs within the limit.
    """
    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.text.codesign import format_codesign
    from draftwise.schema.codesign import CodesignRequest, DesignSpace

    body = build_recommend_body(setup, deployment, workload, search) | drop_none(
        design_space=parse_value_lists(
            design_space or [], "--design-space", list(DesignSpace.model_fields)
        ),
        hold_constant=hold_constant and hold_constant.replace("-", "_"),
        tpot_limit_ms=tpot_limit_ms,
    )
    answer = send_request(create_service(url).codesign, CodesignRequest, body)
    if as_json:
        print_json(answer)
    else:
        print_lines(format_codesign(answer, show_info=show_info))
    if not any(design.frontier for design in answer.designs):
        fail_gate(answer.headline)
