"""Flags that the commands share, named after the API's fields.

A flag that is not given is omitted from the request, so the service applies its default.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Argument, Option


def create_option(description: str, metavar: str | None = None) -> Any:
    """Create a typer option whose default is not shown in --help."""
    return Option(help=description, metavar=metavar, show_default=False)


Url = Annotated[
    str | None,
    create_option(
        "A running service, whose key is DRAFTWISE_API_KEY. Default: work locally.", "ADDRESS"
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the whole answer as JSON.")]
ShowInfo = Annotated[
    bool, Option("--show-info", help="Also print the warnings whose severity is info.")
]
Include = Annotated[
    str | None,
    create_option(
        "With --json: its optional parts, of candidates and guidelines, or none.", "PART,..."
    ),
]
GpuPrices = Annotated[
    str | None, create_option("What you pay for one GPU, such as h100=2.5,h200=3.", "GPU=PRICE,...")
]
PerPosition = Annotated[
    str | None, create_option("Measured unconditional rates, as vLLM reports them.", "R1,R2,...")
]


@dataclass(frozen=True)
class SetupFlags:
    gpu: Annotated[
        str,
        create_option(
            "A catalog name such as h100-sxm, or a JSON file of datasheet values.", "NAME|FILE"
        ),
    ]
    model: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]",
            help="A catalog name, a config.json, a checkpoint directory or a Hub id.",
        ),
    ] = None
    command: Annotated[
        str | None,
        create_option("Your launch script or manifest to edit, or - for standard input.", "FILE"),
    ] = None
    server: Annotated[
        str | None, create_option("Which server of --command, if it starts several.", "NAME")
    ] = None
    command_file: Annotated[
        list[str] | None,
        create_option("A file that --command reads, such as a config. Repeatable.", "FILE"),
    ] = None
    model_name: Annotated[
        str | None, create_option("For a file or directory: the id that finds its drafters.", "ID")
    ] = None
    base_model: Annotated[
        str | None, create_option("For a fine-tune: the model whose drafters may be tried.", "NAME")
    ] = None
    scope: Annotated[
        str | None, create_option("The scope of the observations. Default: default.", "NAME")
    ] = None
    deployment_name: Annotated[
        str | None, create_option("The deployment that the observations belong to.", "NAME")
    ] = None


@dataclass(frozen=True)
class DeploymentFlags:
    engine: Annotated[
        str | None, create_option("The serving engine, such as sglang. Default: vllm.", "NAME")
    ] = None
    engine_version: Annotated[
        str | None,
        create_option(
            "The engine's version, such as 0.22.1. Default: the newest known.", "VERSION"
        ),
    ] = None
    tensor_parallel: Annotated[
        int | None, create_option("GPUs of one replica. Default: the minimum that fits.", "N")
    ] = None
    expert_parallel: Annotated[
        int | None, create_option("The expert-parallel size over those GPUs.", "N")
    ] = None
    attention_data_parallel: Annotated[
        int | None, create_option("The attention data-parallel size over those GPUs.", "N")
    ] = None
    weight_dtype: Annotated[
        str | None, create_option("Such as fp8. Default: the checkpoint's.", "FORMAT")
    ] = None
    kv_dtype: Annotated[
        str | None, create_option("Such as fp8. Default: what the engine would choose.", "FORMAT")
    ] = None
    attention_backend: Annotated[
        str | None,
        create_option(
            "The engine's backend name, such as FLASHINFER. Default: the fastest.", "NAME"
        ),
    ] = None
    memory_fraction: Annotated[
        float | None,
        create_option("The engine's memory setting. Default: its version's.", "FRACTION"),
    ] = None
    kv_cache_gib: Annotated[
        float | None, create_option("The cache on one GPU, as logged without speculation.", "GIB")
    ] = None
    max_context_tokens: Annotated[
        int | None, create_option("The server's limit on a request's length.", "N")
    ] = None
    max_requests: Annotated[
        int | None, create_option("The server's limit on the replica's running requests.", "N")
    ] = None
    max_step_tokens: Annotated[
        int | None, create_option("The server's limit on the tokens in a step.", "N")
    ] = None
    enforce_eager: Annotated[bool | None, create_option("Run without CUDA graphs.")] = None
    overlap_scheduling: Annotated[
        bool | None, create_option("Prepare a step during the previous one. Default: on.")
    ] = None
    draft_head_dtype: Annotated[
        str | None, create_option("Draft with a quantized output head: fp8 or nvfp4.", "NAME")
    ] = None
    draft_token_map: Annotated[
        str | None, create_option("The server's file of the tokens that are drafted.", "PATH")
    ] = None
    draft_vocab_size: Annotated[int | None, create_option("The tokens in that file.", "N")] = None
    adaptive_verification: Annotated[
        bool | None, create_option("Verify only as many of DSpark's drafts as pay.")
    ] = None
    role: Annotated[
        str | None,
        create_option("Set to decode for a decode worker of disaggregated serving.", "NAME"),
    ] = None
    prefill_tensor_parallel: Annotated[
        int | None, create_option("With --role decode: the GPUs of one prefill worker.", "N")
    ] = None
    prefill_expert_parallel: Annotated[
        int | None, create_option("A prefill worker's expert-parallel size.", "N")
    ] = None
    prefill_attention_data_parallel: Annotated[
        int | None, create_option("A prefill worker's attention data-parallel size.", "N")
    ] = None
    trust_remote_code: Annotated[
        bool | None,
        Option("--trust-remote-code", help="Let the command run a checkpoint's own code."),
    ] = None


@dataclass(frozen=True)
class WorkloadFlags:
    concurrency: Annotated[int | None, create_option("Requests in flight on the replica.", "N")] = (
        None
    )
    request_rate_per_s: Annotated[
        float | None, create_option("Arrivals at the replica, in place of --concurrency.", "RATE")
    ] = None
    burstiness: Annotated[
        float | None, create_option("The gamma shape of their gaps. Default: 1, Poisson.", "SHAPE")
    ] = None
    input_tokens: Annotated[float | None, create_option("Mean prompt length.", "N")] = None
    output_tokens: Annotated[float | None, create_option("Mean output length.", "N")] = None
    input_tokens_sd: Annotated[float | None, create_option("Prompts' standard deviation.", "N")] = (
        None
    )
    output_tokens_sd: Annotated[
        float | None, create_option("Outputs' standard deviation.", "N")
    ] = None
    shared_prefix_tokens: Annotated[
        int | None, create_option("The length of the prefix that all prompts share.", "N")
    ] = None
    total_requests: Annotated[
        int | None, create_option("For a finite job. Default: a steady load.", "N")
    ] = None
    domain: Annotated[
        str | None, create_option("The text's domain, such as coding, chat or random.", "NAME")
    ] = None
    temperature: Annotated[float | None, create_option("Sampling temperature.", "T")] = None
    prefix_cache_hit_rate: Annotated[
        float | None, create_option("The fraction of prompt tokens that are cached.", "FRACTION")
    ] = None
    repetition: Annotated[
        str | None, create_option("How much output repeats earlier text: low to high.", "LEVEL")
    ] = None


@dataclass(frozen=True)
class SearchFlags:
    objective: Annotated[
        str | None, create_option("What to optimize: latency (default) or throughput.", "NAME")
    ] = None
    max_draft_length: Annotated[int | None, create_option("The longest D to evaluate.", "D")] = None
    calibration: Annotated[
        str | None, create_option("A calibration to use in place of the active one.", "ID")
    ] = None
    no_scope: Annotated[bool, Option("--no-scope", help="Use no observations.")] = False
    drafter: Annotated[
        list[str] | None,
        create_option(
            "A drafter to evaluate, such as eagle3, or its JSON. Repeatable. Default: all.",
            "METHOD[=CHECKPOINT]",
        ),
    ] = None
    draft_lengths: Annotated[
        str | None, create_option("Evaluate each --drafter at exactly these.", "D1,D2,...")
    ] = None
    draft_token_ms: Annotated[
        float | None, create_option("Time per token of a drafter that runs elsewhere.", "MS")
    ] = None
    acceptance_length: Annotated[
        str | None, create_option("The drafter's measured AL, such as 3=2.6.", "D=AL,...")
    ] = None
    per_position: PerPosition = None
    acceptance_rate: Annotated[
        float | None,
        create_option("Or one acceptance probability for every drafted token.", "FRACTION"),
    ] = None


@dataclass(frozen=True)
class OutputFlags:
    as_json: AsJson = False
    show_info: ShowInfo = False
    launch: Annotated[
        bool, Option("--launch", help="Print only the command that starts the engine.")
    ] = False
    launch_prefill: Annotated[
        bool,
        Option("--launch-prefill", help="Print only the command that starts the prefill workers."),
    ] = False
    files_to: Annotated[
        str | None,
        create_option("Where to write the files that an edited --command reads.", "DIRECTORY"),
    ] = None
    min_speedup: Annotated[
        float | None,
        Option(min=0, metavar="RATIO", help="Exit with 1 if the predicted speedup is below this."),
    ] = None

    @property
    def is_launch_only(self) -> bool:
        return self.launch or self.launch_prefill


def expand_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose each field of `command`'s dataclass parameters to typer as a separate flag.

    The wrapper rebuilds the dataclasses before it calls `command`.
    """
    parameters = signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    flat_parameters = [
        field.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for field in (
            signature(groups[name]).parameters.values() if name in groups else [parameter]
        )
    ]

    @wraps(command)
    def run_command(**values: Any) -> None:
        group_values = {
            name: group(*(values.pop(field.name) for field in fields(group)))
            for name, group in groups.items()
        }
        command(**group_values, **values)

    vars(run_command)["__signature__"] = Signature(flat_parameters)
    run_command.__annotations__ = {field.name: field.annotation for field in flat_parameters}
    return run_command
