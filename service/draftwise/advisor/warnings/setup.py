"""The warnings that hold at any load: about the model, the GPU, the engine and the scope."""

from collections.abc import Iterator

from draftwise.advisor.command.warnings import list_command_warnings
from draftwise.advisor.drafters.options import list_target_drafters
from draftwise.advisor.drafters.shortlist import OMITTED_CHECKPOINTS_CODE
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.startup_log_defaults import build_log_default_warnings
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.kernels.fallbacks import is_weight_only
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.message_templates import build_field_part
from draftwise.core.text_formatting import format_quantity
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.observations.acceptance import select_drift_warnings


def list_setup_warnings(scenario: Scenario) -> list[ResponseWarning]:
    """Return the warnings about `scenario` that do not depend on its load."""
    option_warnings = (
        warning
        for _, options in scenario.options
        for option in options
        for warning in option.warnings
    )
    unpriced = dict.fromkeys(
        warning for warning in option_warnings if warning.code == OMITTED_CHECKPOINTS_CODE
    )
    return [
        *(list_command_warnings(scenario.command) if scenario.command else ()),
        *_check_model(scenario),
        *_check_gpu(scenario),
        *_check_engine(scenario),
        *_check_scope(scenario),
        *build_log_default_warnings(scenario.logged),
        *unpriced,
    ]


def _check_model(scenario: Scenario) -> Iterator[ResponseWarning]:
    checkpoint = scenario.model.architecture
    evaluated = scenario.replica.target.architecture
    name, catalog = scenario.request.model, scenario.catalog
    is_unlisted = isinstance(name, str) and not catalog.match_model(name)
    if is_unlisted and (original := catalog.match_original(str(name))):
        yield build_warning(
            "model_assumed_copy",
            "{name} is priced as a copy of {original}. If its shape or format differs, give its"
            " config.json.",
            name=name,
            original=original.name,
        )
    for approximation in checkpoint.approximations:
        yield ResponseWarning(code="approximated_architecture", message=approximation)
    if evaluated.weight_dtype not in (checkpoint.weight_dtype, "fp32"):
        yield ResponseWarning(
            code="weights_converted",
            message=(
                f"The checkpoint is {checkpoint.weight_dtype}, and is priced as a typical"
                f" {evaluated.weight_dtype} copy. That copy's own config.json would give its exact"
                " mix of formats."
            ),
        )
    if scenario.request.drafters is None:
        yield from _check_related_drafters(scenario)


def _check_related_drafters(scenario: Scenario) -> Iterator[ResponseWarning]:
    """Yield a warning if the model has no drafters and one of the same shape has some."""
    catalog, name = scenario.catalog, scenario.model.name
    published = list_target_drafters(scenario.model, catalog)
    relatives = (other for other in scenario.observed.relatives if catalog.list_drafters(other))
    if not published and (relative := next(relatives, None)):
        yield build_warning(
            "no_published_drafters",
            "No published drafter is known for {name}. There are some for {relative}, which has the"
            " same shape: if this is a copy of it, give that as {name_field}, and if a fine-tune,"
            " as {base}.",
            name=name or "a model without a name",
            relative=relative,
            name_field=build_field_part("model.name", "model.name"),
            base=build_field_part("model.base_model", "model.base_model"),
        )


def _describe_correction(timer: KernelTimer) -> str | None:
    if (factors := timer.factors) is None:
        return None
    return (
        f", corrected to fit {factors.runs} published runs on {timer.gpu.architecture} GPUs by"
        f" {format_quantity(factors.authors, 'author')}."
    )


def _check_gpu(scenario: Scenario) -> Iterator[ResponseWarning]:
    gpu, target = scenario.replica.gpu, scenario.replica.target
    timer, dtype = target.placement.timer, target.architecture.weight_dtype
    unused = [
        calibration
        for calibration in scenario.catalog.calibrations
        if timer.basis != "calibrated"
        and calibration.gpu
        and calibration.gpu.name == gpu.name
        and calibration.get_timing_basis(gpu) != "calibrated"
    ]
    if unused:
        yield ResponseWarning(
            code="calibration_not_applied",
            message=(
                f"Calibration {unused[-1].id} was fitted against other specifications of"
                f" {gpu.name}, so it is not used. Restore them, or post its samples again."
            ),
        )
    if timer.calibration.gpu is None:
        yield ResponseWarning(
            code="analytic_timings",
            message=(
                f"{gpu.name} is priced from its datasheet and estimated efficiencies"
                + (_describe_correction(timer) or " alone.")
            ),
        )
    elif timer.basis == "transferred":
        names = [source.gpu.name for source in timer.source_calibrations if source.gpu]
        relative = " and ".join(names)
        yield ResponseWarning(
            code="transferred_timings",
            message=(
                f"{gpu.name} has no calibration in use. It borrows the efficiencies of {relative}"
                + (_describe_correction(timer) or ".")
            ),
        )
    if dtype in ("fp8", "nvfp4", "mxfp4") and is_weight_only(gpu, dtype):
        yield ResponseWarning(
            code="no_native_dtype",
            message=(
                f"{gpu.name} has no {dtype} arithmetic, so the weights are priced as unpacked to a"
                " wider format."
            ),
        )
    if target.placement.parallelism.gpus > gpu.gpus_per_node:
        yield ResponseWarning(
            code="spans_nodes",
            message=(
                f"{target.placement.parallelism.gpus} GPUs span nodes of {gpu.gpus_per_node}. The"
                " network between them is taken to have a 400 Gb/s port for each GPU."
            ),
        )


def _check_engine(scenario: Scenario) -> Iterator[ResponseWarning]:
    deployment = scenario.replica.deployment
    yield from check_engine_version(scenario.replica.engine, deployment.engine_version)
    if deployment.role == "decode":
        yield ResponseWarning(
            code="decode_worker_only",
            message=(
                "The times are the decode worker's alone, so the time to the first token leaves out"
                " prefill, the cache's transfer and the router. A sweep's GPUs and costs leave out"
                " the prefill workers."
            ),
        )


def _check_scope(scenario: Scenario) -> Iterator[ResponseWarning]:
    # After a collapse another drafter leads, so the drift of every candidate is reported.
    for candidate in scenario.candidates:
        yield from select_drift_warnings(candidate.acceptance)
    scope = scenario.request.scope
    if scenario.observed.scope_is_empty and scope not in (None, "default"):
        yield ResponseWarning(
            code="unknown_scope",
            message=(
                f"No observation has the scope {scope!r}, so none is used. If you have stored some,"
                " check its spelling and letter case."
            ),
        )


def check_engine_version(
    engine: EngineProfile, requested_version: str | None
) -> Iterator[ResponseWarning]:
    if requested_version and requested_version != str(engine.version):
        yield ResponseWarning(
            code="engine_version_unknown",
            message=(
                f"{engine.title} is known from {engine.oldest_version} to {engine.newest_version},"
                f" so {requested_version} is priced as {engine.version}. Its flags, limits and"
                " costs may differ."
            ),
        )
