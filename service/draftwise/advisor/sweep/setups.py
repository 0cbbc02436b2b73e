"""Expand a sweep into scenarios: the product of GPUs, TP sizes and prompt lengths."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import lcm

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.scenario import Scenario, build_scenario
from draftwise.advisor.sweep.series import plan_for_range, select_concurrencies
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.core.serving.sizing import NODE_GPUS, CannotRun
from draftwise.core.values import ResponseWarning
from draftwise.schema.inputs import GpuInput
from draftwise.schema.observations import Observation
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import SweepRequest

MAX_POINTS = 200_000
MAX_SERIES_POINTS = 40_000
MAX_SERIES = 32
# The number of loads that a search for the maximum load counts as, against `MAX_POINTS`.
SEARCHED_LOADS = 48


def build_sweep_scenarios(
    request: SweepRequest,
    catalog: Catalog,
    scope: Sequence[Observation],
    command: ParsedLaunchCommand | None,
) -> tuple[list[list[Scenario]], list[ResponseWarning]]:
    """Return one list of scenarios, by TP size, for each prompt length and GPU.

    A combination that cannot run is omitted with a warning. Raise if none can run.
    """
    by_length_and_gpu = defaultdict[tuple[float, str], list[Scenario]](list)
    planned, errors = [], []

    def resolve(sized: RecommendRequest) -> Scenario | CannotRun:
        scenario = build_scenario(sized, catalog, scope, command)
        return scenario if isinstance(scenario, CannotRun) else plan_for_range(request, scenario)

    for combination in _expand_request(request, _list_unique_gpus(request, catalog)):
        scenario = resolve(combination)
        if isinstance(scenario, CannotRun):
            errors.append(scenario.error)
            continue
        planned.append((scenario, select_concurrencies(request, scenario)))
        _require_within_limits(request, planned)
        sizes = by_length_and_gpu[combination.workload.input_tokens, scenario.replica.gpu.name]
        sizes.append(scenario)
        if request.chooses_size:
            sizes += _list_other_sizes(scenario, resolve)
    if not planned:
        raise errors[0]
    return list(by_length_and_gpu.values()), [
        ResponseWarning(code="series_does_not_fit", message=f"A series is left out. {error}")
        for error in errors
    ]


def _list_unique_gpus(request: SweepRequest, catalog: Catalog) -> list[GpuInput]:
    """Return the GPUs to sweep, counting aliases of one GPU once."""
    by_name: dict[str, GpuInput] = {}
    for index, gpu in enumerate(request.vary.gpu or ()):
        name = catalog.get_gpu(gpu, f"vary.gpu.{index}").name if isinstance(gpu, str) else gpu.name
        first = by_name.setdefault(name, gpu)
        if first != gpu and not (isinstance(first, str) and isinstance(gpu, str)):
            raise InvalidInputError(
                f"Two GPUs are named {name}.", f"vary.gpu.{index}", remedy="Rename one."
            )
    gpu_specific_fields = {
        "calibration": request.calibration,
        "deployment.kv_cache_gib": request.deployment.kv_cache_gib,
    }
    for field, value in gpu_specific_fields.items():
        if value and len(by_name) > 1:
            cause = build_phrase(
                "{field} is of one GPU, and several are varied.", field=build_field_part(field)
            )
            raise InvalidInputError(cause, field, remedy="Leave it out.")
    return list(by_name.values()) or [request.gpu]


def _expand_request(request: SweepRequest, gpus: Sequence[GpuInput]) -> list[SweepRequest]:
    vary, workload, deployment = request.vary, request.workload, request.deployment
    sizes: Sequence[int | None] = sorted(set(vary.tensor_parallel or ())) or [
        deployment.tensor_parallel
    ]
    lengths = sorted(set(vary.input_tokens or [workload.input_tokens]))
    if len(lengths) * len(gpus) * len(sizes) > MAX_SERIES:
        raise InvalidInputError(
            build_phrase(
                "{vary.input_tokens}, {vary.gpu} and {vary.tensor_parallel} make over {max_series}"
                " series.",
                max_series=MAX_SERIES,
            ),
            "vary",
            remedy="Vary fewer.",
        )
    # The replica is sized for the highest load.
    concurrency = max([workload.concurrency, *request.requested_concurrencies])
    return [
        request.model_copy(
            update={
                "gpu": gpu,
                "workload": workload.with_concurrency(concurrency).model_copy(
                    update={"input_tokens": input_tokens}
                ),
                "deployment": deployment.model_copy(update={"tensor_parallel": size}),
            }
        )
        for input_tokens in lengths
        for gpu in gpus
        for size in sizes
    ]


def _list_other_sizes(
    default: Scenario, resolve: Callable[[RecommendRequest], Scenario | CannotRun]
) -> Iterator[Scenario]:
    """Yield the other single-node TP sizes that run, since the smallest is seldom the cheapest.

    Yield none if `kv_cache_gib` is set, because it applies to one size only.
    """
    request, replica = default.request, default.replica
    deployment = request.deployment
    gpus = lcm(deployment.expert_parallel, deployment.attention_data_parallel)
    while gpus <= min(NODE_GPUS, replica.gpu.gpus_per_node) and not deployment.kv_cache_gib:
        if gpus != replica.parallelism.gpus:
            sized = deployment.model_copy(update={"tensor_parallel": gpus})
            scenario = resolve(request.model_copy(update={"deployment": sized}))
            if isinstance(scenario, Scenario) and not scenario.start_error:
                yield scenario
        gpus *= 2


def _count_points_per_load(scenario: Scenario) -> int:
    """Count the (drafter, D) points at one load.

    Users' stored drafters are excluded, so that they cannot push a sweep over its limit.
    """
    lengths = (len(candidate.draft_lengths) for candidate in scenario.candidates)
    points = 0
    for _, options in scenario.options:
        counts = [(option.is_user_added, next(lengths)) for option in options]
        points += sum(count for stored, count in counts if not stored) or counts[0][1]
    return points


def _require_within_limits(
    request: SweepRequest, planned: Sequence[tuple[Scenario, Sequence[int]]]
) -> None:
    sizes = [(len(loads), _count_points_per_load(scenario)) for scenario, loads in planned]
    searched = SEARCHED_LOADS if request.seeks_limit else 0
    too_wide = max(loads * width for loads, width in sizes) > MAX_SERIES_POINTS
    if too_wide or sum((loads + searched) * width for loads, width in sizes) > MAX_POINTS:
        raise InvalidInputError(
            f"A sweep may price {MAX_POINTS:,} points, and {MAX_SERIES_POINTS:,} in one series,"
            " where each drafter and draft length at each load is a point. Vary fewer values, or"
            " split it into several requests.",
            "vary",
        )
