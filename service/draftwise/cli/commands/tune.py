"""`draftwise tune`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from draftwise.cli.flags import (
    DeploymentFlags,
    OutputFlags,
    SearchFlags,
    SetupFlags,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.output import print_result, validate_output_flags
from draftwise.cli.request_bodies import build_recommend_body
from draftwise.cli.terminal import join_sections, print_error, print_lines
from draftwise.core.errors import InvalidInputError

EXIT_INTERRUPTED = 130


@dataclass(frozen=True)
class TuneFlags:
    prompts: Annotated[
        Path | None, create_option("Your prompts: one on each line, or JSON records.", "FILE")
    ] = None
    dataset: Annotated[
        str | None, create_option("Or a dataset that the engine's benchmark knows.", "NAME[=PATH]")
    ] = None
    chat_template: Annotated[bool, Option(help="Put each prompt in the model's template.")] = True
    requests: Annotated[
        int | None,
        Option(min=1, metavar="N", help="In each run. Default: 8 × the concurrency, at least 32."),
    ] = None
    runs: Annotated[
        int, Option(min=1, max=100, metavar="N", help="The maximum number of new settings to run.")
    ] = 3
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and start nothing.")] = False
    output_directory: Annotated[
        Path,
        Option("--folder", metavar="PATH", help="For logs and results, from which it resumes."),
    ] = Path("draftwise-tune")
    start_timeout_s: Annotated[
        float, Option(min=0.1, max=86400, metavar="SECONDS", help="For the engine to be ready.")
    ] = 1800
    benchmark_timeout_s: Annotated[
        float, Option(min=0.1, max=86400, metavar="SECONDS", help="For one benchmark to end.")
    ] = 3600


@expand_flag_groups
def tune(
    setup: SetupFlags,
    options: TuneFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    search: SearchFlags,
    output: OutputFlags,
    url: Url = None,
) -> None:
    """Find the best drafter and draft length by measuring, on this machine's GPUs.

    It starts the engine once for your command, once for the baseline and once for each run. To
    resume after an interruption, give the same command again.
    """
    validate_output_flags(output)
    if (options.prompts is None) == (options.dataset is None):
        raise InvalidInputError("Give either --prompts or --dataset.")
    if search.no_scope:
        raise InvalidInputError("--no-scope: Tuning learns from its runs. Give a new --scope.")
    body = build_recommend_body(setup, deployment, workload, search)

    from draftwise.cli.text.tune import build_result, format_dry_run, format_plan
    from draftwise.cli.tune.measurement import Timeouts
    from draftwise.cli.tune.plan import build_plan
    from draftwise.cli.tune.service_requests import ServiceRequests
    from draftwise.cli.tune.tuning import Tuning

    plan = build_plan(
        ServiceRequests(body, url),
        options.prompts,
        options.dataset,
        options.requests,
        options.chat_template,
        options.output_directory,
    )
    if options.dry_run:
        print_lines(join_sections(format_plan(plan, options.runs), format_dry_run(plan)))
        return
    for line in format_plan(plan, options.runs):
        print_error(line)
    tuning = Tuning(
        plan, options.runs, Timeouts(options.start_timeout_s, options.benchmark_timeout_s)
    )
    try:
        decision = tuning.run()
    except KeyboardInterrupt:
        print_error("Interrupted. Give the same command again to resume.")
        raise Exit(EXIT_INTERRUPTED) from None
    print_result(build_result(tuning, decision, show_info=output.show_info), output)
