"""Resolve a request's model, GPU and calibration names to a replica."""

from functools import lru_cache

from draftwise.catalog.catalog import Catalog
from draftwise.catalog.hub import HubError, current_hub
from draftwise.catalog.shape_comparison import describe_shape_difference
from draftwise.core.errors import InvalidInputError, prefix_error_field
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.calibration import KernelCalibration
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.message_templates import Part
from draftwise.core.model.architecture import Architecture, ModelEntry
from draftwise.core.model.names import get_model_key, get_quantization_suffix, parse_weight_dtype
from draftwise.core.model.quantization import convert_weight_dtype
from draftwise.core.name_normalization import parse_hub_id
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import CannotRun, build_replica
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Engine
from draftwise.formats.hf_config import read_architecture
from draftwise.schema.inputs import ArchitectureModel, FineTunedModel, GpuInput, ModelInput
from draftwise.schema.request import DrafterRequest, RecommendRequest


def resolve_model(model: ModelInput | None, catalog: Catalog, field: str) -> ArchitectureModel:
    if model is None:
        raise InvalidInputError("This is required.", field)
    if isinstance(model, str):
        return _resolve_model_name(model, catalog, field)
    name = parse_hub_id(model.name) if model.name and "//" in model.name else model.name
    # An explicit architecture under a catalog name is a deliberate variant of that model.
    is_variant = isinstance(model, ArchitectureModel)
    listed = catalog.match_model(name) if name and not is_variant else None
    if isinstance(model, FineTunedModel):
        base = _get_base(model.base_model, catalog, field)
        if original := catalog.match_original(model.name):
            _check_base_shape(base, original.architecture, field)
        architecture = listed.architecture if listed else _convert_base(base, model.name, field)
    elif isinstance(model, ArchitectureModel):
        architecture = model.architecture
    else:
        with prefix_error_field(field):
            architecture = read_architecture(model.hf_config, model.hf_quant_config)
        if listed:
            _check_config_shape(listed, architecture, catalog, field)
    base_name = model.base_model
    # A base that is not in the catalog is valid if it has drafters.
    if base_name and (catalog.match_original(base_name) or not catalog.list_drafters(base_name)):
        base = _get_base(base_name, catalog, field)
        # A fine-tune may extend its base's vocabulary.
        _check_base_shape(base, architecture, field, ignore_vocab_size=listed is None)
        base_name = base.name
    return ArchitectureModel(
        name=listed.name if listed else name, architecture=architecture, base_model=base_name
    )


def check_head_target(
    drafter: DrafterRequest, target: Architecture, catalog: Catalog, field: str
) -> None:
    """Raise if `drafter` names a known head that was trained for a shape other than `target`."""
    head = catalog.match_drafter(drafter.checkpoint) if drafter.checkpoint else None
    if head is None or head.method != drafter.method or MECHANISMS[head.method].is_standalone:
        return
    if reason := catalog.find_target_mismatch(head, target):
        raise InvalidInputError(
            reason, f"{field}.checkpoint", remedy="Name a head that was trained for this model."
        )


def _resolve_model_name(name: str, catalog: Catalog, field: str) -> ArchitectureModel:
    """Resolve `name` as a catalog model, then as a copy of one, then on the operator's Hub."""
    if entry := catalog.match_model(name):
        return ArchitectureModel(name=entry.name, architecture=entry.architecture)
    served_name = parse_hub_id(name)
    if original := catalog.match_original(name):
        # Drafters are found by key, which a directory such as llama3.1_8b does not share.
        has_same_key = get_model_key(name) == get_model_key(original.name)
        return ArchitectureModel(
            name=served_name,
            architecture=original.architecture,
            base_model=None if has_same_key else original.name,
        )
    error = catalog.build_unknown_model_error(name, field)
    # Draft models are not looked up, so that a request causes at most one lookup.
    if field == "model" and (hub := current_hub.get()):
        try:
            if architecture := hub.fetch_architecture(served_name):
                return ArchitectureModel(name=served_name, architecture=architecture)
            error.cause += (Part(" The service's Hub shows no config.json under that name."),)
        except HubError as failure:
            error.cause += (Part(f" The lookup on the service's Hub failed: {failure}."),)
    raise error


def _get_base(name: str, catalog: Catalog, field: str) -> ModelEntry:
    if base := catalog.match_original(name):
        return base
    raise catalog.build_unknown_model_error(name, f"{field}.base_model")


def _check_base_shape(
    base: ModelEntry, model: Architecture, field: str, *, ignore_vocab_size: bool = False
) -> None:
    if difference := describe_shape_difference(
        base.architecture, model, ignore_vocab_size=ignore_vocab_size
    ):
        raise InvalidInputError(
            f"{base.name} has {difference}, so it is not this model's base.",
            f"{field}.base_model",
            remedy="Name the model that it was tuned from, or none.",
        )


def _check_config_shape(
    named: ModelEntry, config: Architecture, catalog: Catalog, field: str
) -> None:
    if difference := describe_shape_difference(named.architecture, config):
        raise InvalidInputError(
            f"This config is not that of {named.name}, which has {difference}.",
            f"{field}.name",
            remedy="Give the config's own name, or none.",
            suggestions=catalog.list_models_with_shape(config)[:3],
        )


def _convert_base(base: ModelEntry, name: str, field: str) -> Architecture:
    """Return the architecture of `base` in the weight format that the suffix of `name` implies."""
    suffix = get_quantization_suffix(name)
    # Quantization-aware training alone leaves the weights in the base's format.
    if suffix in ("", "qat", get_quantization_suffix(base.name)):
        return base.architecture
    if (dtype := parse_weight_dtype(suffix)) is None:
        raise InvalidInputError(
            f"The name ends in {suffix}, which does not determine a weight format that is priced.",
            f"{field}.name",
            remedy="Send the checkpoint's config.json as hf_config.",
        )
    if dtype == base.architecture.weight_dtype:
        return base.architecture
    note = f"The name ends in {suffix}, so it is priced as a typical {dtype} copy of {base.name}."
    converted = convert_weight_dtype(base.architecture, dtype)
    return converted.model_copy(update={"approximations": (note, *converted.approximations[:15])})


def resolve_gpu(gpu: GpuInput, catalog: Catalog) -> Gpu:
    return catalog.get_gpu(gpu, "gpu") if isinstance(gpu, str) else catalog.resolve_datasheet(gpu)


@lru_cache(maxsize=256)
def resolve_timer(
    gpu: GpuInput, engine: Engine, calibration_id: str | None, catalog: Catalog
) -> KernelTimer:
    datasheet = resolve_gpu(gpu, catalog)
    if calibration_id is None:
        return catalog.build_active_timer(datasheet, engine)
    return catalog.build_timer(
        datasheet, _get_pinned_calibration(calibration_id, datasheet, engine, catalog)
    )


def resolve_replica(
    request: RecommendRequest,
    model: Architecture,
    catalog: Catalog,
) -> Replica | CannotRun:
    deployment = request.deployment
    timer = resolve_timer(request.gpu, deployment.engine, request.calibration, catalog)
    engine = catalog.get_engine_profile(deployment.engine, deployment.engine_version)
    return build_replica(model, deployment, request.workload, timer, engine)


def _get_pinned_calibration(
    calibration_id: str, gpu: Gpu, engine: Engine, catalog: Catalog
) -> KernelCalibration:
    """Return calibration `calibration_id`. Raise if it is for another engine or GPU generation."""
    calibration = catalog.get_calibration(calibration_id, "calibration")
    if calibration.engine != engine:
        raise InvalidInputError(
            f"Calibration {calibration.id} is for {calibration.engine}, and the request is for"
            f" {engine}. Change the engine, or pin one of its own calibrations.",
            "calibration",
        )
    if calibration.gpu and calibration.gpu.generation != gpu.generation:
        raise InvalidInputError(
            f"Calibration {calibration.id} was measured on {calibration.gpu.name}, another"
            f" generation than {gpu.name}. Pin an id from this GPU's own answers, or none.",
            "calibration",
        )
    return calibration
