"""`draftwise training`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from draftwise.cli.errors import fail_gate
from draftwise.cli.flags import (
    AsJson,
    DeploymentFlags,
    GpuPrices,
    SearchFlags,
    SetupFlags,
    ShowInfo,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.inputs.files import is_path
from draftwise.cli.output import print_json
from draftwise.cli.request_bodies import (
    Body,
    build_recommend_body,
    drop_none,
    parse_gpu_prices,
    parse_list,
    read_datasheet,
)
from draftwise.cli.terminal import print_lines
from draftwise.core.errors import InvalidInputError

if TYPE_CHECKING:
    from draftwise.schema.training import TrainingAnswer, TrainingOption


@dataclass(frozen=True)
class TrainingFlags:
    training_gpu: Annotated[
        str | None, create_option("The GPU that trains. Default: --gpu.", "NAME|FILE")
    ] = None
    methods: Annotated[
        str | None, create_option("Of eagle3, dflash and dspark. Default: all.", "METHOD,...")
    ] = None
    budget_gpu_hours: Annotated[
        float | None, create_option("The limit on data generation and training.", "HOURS")
    ] = None
    samples: Annotated[int | None, create_option("Training prompts. Default: searched.", "N")] = (
        None
    )
    tokens_per_sample: Annotated[
        float | None, create_option("Prompt and response. Default: the workload's.", "TOKENS")
    ] = None
    epochs: Annotated[float | None, create_option("Passes over the samples.", "N")] = None
    from_scratch: Annotated[
        bool | None,
        Option(
            "--from-scratch/--no-from-scratch",
            help="Only train new heads, or only adapt existing ones. Default: both.",
            show_default=False,
        ),
    ] = None
    layers: Annotated[int | None, create_option("The depth of a new head.", "N")] = None
    horizon_days: Annotated[
        float | None, create_option("How long the model stays in service. Default: 90.", "DAYS")
    ] = None


@expand_flag_groups
def training(
    setup: SetupFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    search: SearchFlags,
    space: TrainingFlags,
    replicas: Annotated[
        int | None, create_option("Replicas in the fleet, each with this load. Default: 1.", "N")
    ] = None,
    gpu_prices_per_hour: GpuPrices = None,
    config_to: Annotated[
        Path | None, create_option("Where to write the trainer's config files.", "DIRECTORY")
    ] = None,
    option: Annotated[
        int | None,
        create_option("The row whose trainer config to give. Default: the recommended.", "N"),
    ] = None,
    as_json: AsJson = False,
    show_info: ShowInfo = False,
    url: Url = None,
) -> None:
    """Decide whether to adapt or train a drafter, with its cost and payback time.

    Exits with 1 if the engine would not start, or if --config-to has no config to write.
    """
    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.text.training import format_training
    from draftwise.schema.training import TrainingRequest

    if option is not None and as_json and not config_to:
        raise InvalidInputError("--json prints every option. Remove --option, or add --config-to.")
    body = build_recommend_body(setup, deployment, workload, search) | drop_none(
        replicas=replicas,
        gpu_prices_per_hour=parse_gpu_prices(gpu_prices_per_hour),
        training=_build_training_body(space),
    )
    answer = send_request(create_service(url).training, TrainingRequest, body)
    selected = _select_option(answer, option)
    if as_json:
        print_json(answer)
    else:
        print_lines(format_training(answer, selected, show_info=show_info))
    if answer.start_error:
        fail_gate(answer.start_error)
    if config_to:
        _write_config(selected, config_to)


def _build_training_body(flags: TrainingFlags) -> Body:
    body = vars(flags) | {"methods": parse_list(flags.methods)}
    del body["training_gpu"]
    gpu = flags.training_gpu
    return drop_none(**body, gpu=read_datasheet(Path(gpu)) if gpu and is_path(gpu) else gpu)


def _select_option(answer: "TrainingAnswer", number: int | None) -> "TrainingOption | None":
    if number is None:
        return answer.recommendation
    if not 1 <= number <= len(answer.options):
        raise InvalidInputError(f"--option {number}: There are {len(answer.options)} options.")
    return answer.options[number - 1]


def _write_config(option: "TrainingOption | None", directory: Path) -> None:
    """Write the trainer's files of `option` into `directory`, without replacing different ones."""
    if option is None:
        fail_gate("No run is recommended, so no config is written. Select a row with --option.")
    if option.trainer is None:
        fail_gate("This row has no trainer config. Select another with --option.")
    # The names can come from a remote service, so only their last component is used.
    files = {directory / Path(name).name: text for name, text in option.trainer.files.items()}
    try:
        for path, text in files.items():
            if path.exists() and path.read_bytes() != text.encode():
                raise InvalidInputError(f"--config-to: {path} exists. Use another directory.")
        directory.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_bytes(text.encode())
    except OSError as error:
        raise InvalidInputError(f"--config-to: {directory}: {error.strerror}.") from error
