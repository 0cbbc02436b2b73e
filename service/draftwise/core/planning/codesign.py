"""Architecture variants of a target or a drafter, for co-design."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Literal, get_args

from pydantic import ValidationError

from draftwise.core.errors import InvalidInputError
from draftwise.core.model.architecture import Architecture, MtpHead
from draftwise.core.model.layers import AnyLayer, Mlp, Moe
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.acceptance.head_size import HeadSize
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig
from draftwise.core.speculation.drafters.block import BlockDrafter
from draftwise.core.speculation.drafters.external import build_default_architecture
from draftwise.core.speculation.drafters.heads import copy_target_layer
from draftwise.core.speculation.drafters.serial import SerialDrafter
from draftwise.core.validation_messages import describe_validation_error

LayerParameter = Literal["kv_heads", "head_dim", "experts", "experts_per_token"]
DrafterParameter = Literal["drafter_layers", "drafter_vocab_size"]
Parameter = Literal[LayerParameter, DrafterParameter]
"""The parameters that /sweep varies one at a time."""
DesignParameter = Literal[
    LayerParameter, "layers", "mtp_layers", "tensor_parallel", DrafterParameter
]
Parameters = Mapping[DesignParameter, int]
ParameterCount = Literal["total_parameters", "active_parameters"]

LAYER_PARAMETERS: tuple[LayerParameter, ...] = get_args(LayerParameter)
DRAFTER_PARAMETERS: tuple[DrafterParameter, ...] = get_args(DrafterParameter)

# A width is the largest of these multiples that holds the parameter count within the tolerance.
_WIDTH_MULTIPLES = (1024, 512, 256, 128, 64, 32, 16, 8, 4, 2)
_COUNT_TOLERANCE = 0.005
_MAX_WIDTH = 2**24


def is_target_parameter(parameter: DesignParameter) -> bool:
    return parameter not in DRAFTER_PARAMETERS


def list_layer_values(model: Architecture, parameter: LayerParameter) -> list[int]:
    """Return the distinct values of `parameter` in the layers of `model`."""
    return sorted({vars(layer).get(parameter, 0) for layer in model.layers} - {0})


def get_head_size(drafter: Drafter) -> HeadSize | None:
    """Return the depth and vocabulary that `drafter` is priced at, if it has layers on the GPU."""
    if isinstance(drafter, SerialDrafter | BlockDrafter):
        return HeadSize(drafter.depth, drafter.stack.vocab_size)
    return None


def get_feed_forward_width(model: Architecture) -> int | None:
    """Return the width of a routed expert or, in a dense `model`, of the MLP."""
    layers = [layer for layer in model.layers if isinstance(layer, Mlp | Moe)]
    main = max(layers, key=lambda layer: (isinstance(layer, Moe), layer.count), default=None)
    return main.intermediate_size if main else None


def build_target_variant(
    base: ShardedModel, parameters: Parameters, hold_constant: ParameterCount | None = None
) -> Architecture:
    """Return the architecture of `base` with `parameters`, which apply to its MTP head too.

    With `hold_constant`, the feed-forward width is adjusted to keep that parameter count.
    """
    model = original = base.architecture
    if (modules := parameters.get("mtp_layers")) is not None:
        layers = model.mtp.layers if model.mtp else copy_target_layer(base)
        mtp = MtpHead(layers=layers, modules=modules) if modules else None
        model = model.model_copy(update={"mtp": mtp})
    if depth := parameters.get("layers"):
        model = _scale_depth(model, depth)
    changes = {str(name): parameters[name] for name in LAYER_PARAMETERS if name in parameters}
    model = _update_layers(model, changes)
    if hold_constant:
        return _solve_width(model, hold_constant, getattr(original, hold_constant))
    return model


def build_drafter_variant(
    config: DrafterConfig, target: Architecture, parameters: Parameters
) -> DrafterConfig:
    """Return `config` with the `drafter_layers` and `drafter_vocab_size` of `parameters`."""
    layers, vocab_size = map(parameters.get, DRAFTER_PARAMETERS)
    if vocab_size and vocab_size > target.vocab_size:
        raise InvalidInputError(
            f"A drafter cannot have more than the target's {target.vocab_size:,} tokens."
        )
    mechanism = MECHANISMS[config.method]
    if mechanism.is_standalone:
        model = config.architecture or build_default_architecture(target.vocab_size)
        model = model.model_copy(update={"vocab_size": vocab_size or model.vocab_size})
        model = _scale_depth(model, layers) if layers else model
        return config.model_copy(update={"architecture": model})
    head = config.head
    is_builtin = mechanism.can_be_builtin and head.intermediate_size is None
    update = {
        "layers": layers or head.layers,
        "vocab_size": vocab_size or head.vocab_size,
        "like_target": head.like_target or is_builtin,
    }
    return config.model_copy(update={"head": head.model_copy(update=update)})


def _scale_depth(model: Architecture, depth: int) -> Architecture:
    """Return `model` with `depth` layers, in the same proportions of layer types."""
    ordered = sorted(model.layers, key=lambda layer: (isinstance(layer, Mlp | Moe), layer.count))
    totals = accumulate((layer.count for layer in ordered), initial=0)
    bounds = pairwise(round(total * depth / model.depth) for total in totals)
    counts = {id(layer): end - start for layer, (start, end) in zip(ordered, bounds, strict=True)}
    layers = tuple(
        layer.model_copy(update={"count": counts[id(layer)]})
        for layer in model.layers
        if counts[id(layer)]
    )
    return model.model_copy(update={"layers": layers})


def _solve_width(model: Architecture, count_name: ParameterCount, count: int) -> Architecture:
    """Return `model` with the feed-forward width at which `count_name` is nearest to `count`."""
    width, kind = get_feed_forward_width(model), "moe"
    if width is None:
        raise InvalidInputError("hold_constant needs a model with an MLP or experts.")
    if (excess := getattr(model, count_name) - count) == 0:
        return model
    if not any(layer.kind == kind for layer in model.layers):
        kind = "mlp"
    narrow, wide = (
        getattr(_update_layers(model, {"intermediate_size": size}, kind), count_name)
        for size in (1, 2)
    )
    per_unit = wide - narrow
    exact = 1 + (count - narrow) / per_unit
    if not _WIDTH_MULTIPLES[-1] <= exact <= _MAX_WIDTH:
        raise InvalidInputError(
            f"No feed-forward width holds {count_name} at {count:,}: at a width of {width:,} this"
            f" design has {count + excess:,}."
        )
    for multiple in _WIDTH_MULTIPLES:
        width = max(1, round(exact / multiple)) * multiple
        if abs(width - exact) * per_unit <= _COUNT_TOLERANCE * count:
            break
    return _update_layers(model, {"intermediate_size": width}, kind)


def _update_layers(
    model: Architecture, changes: Mapping[str, int], kind: str | None = None
) -> Architecture:
    """Apply `changes` to the layers that have those fields and, if it is given, that `kind`."""

    def update_layer(layer: AnyLayer) -> AnyLayer:
        fields = {name: value for name, value in changes.items() if name in vars(layer)}
        is_changed = fields and kind in (None, layer.kind)
        return layer.model_validate(vars(layer) | fields) if is_changed else layer

    def update_stack(layers: Sequence[AnyLayer]) -> dict[str, object]:
        return {"layers": tuple(map(update_layer, layers))}

    try:
        mtp = model.mtp and model.mtp.model_copy(update=update_stack(model.mtp.layers))
        return model.model_copy(update=update_stack(model.layers) | {"mtp": mtp})
    except ValidationError as error:
        cause = describe_validation_error(error.errors()[0]).rstrip(".")
        raise InvalidInputError(f"This design cannot be built: {cause}.") from error
