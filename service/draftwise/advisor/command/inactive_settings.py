"""Clear the settings of a command that do not have their usual effect on its server."""

from draftwise.catalog.catalog import Catalog
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafter_options import NO_OPTIONS, DrafterOptions
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.formats.commands.dialects.base import CommandSetup
from draftwise.schema.request import DrafterRequest


def drop_inactive_settings(
    setup: CommandSetup,
    drafter: DrafterRequest | None,
    model: Architecture,
    engine: EngineProfile,
    gpu: Gpu,
    catalog: Catalog,
) -> None:
    """Clear what cannot be priced for `drafter` and `model` in `setup`, and list it as unmodelled.

    A switch that only `drafter` needs is attributed to it, so that an edit removes the two at once.
    """
    if setup.is_float32 and (setup.quantization or model.weight_dtype not in ("bf16", "fp16")):
        setup.is_float32 = False
        setup.unmodelled.append("float32 activations with quantized weights")
    if drafter and not setup.overlap_scheduling:
        setup.is_overlap_off_for_drafter = engine.needs_overlap_disabled(drafter.method)
    requested = DrafterOptions(
        setup.draft_head_dtype, setup.draft_token_map, None, setup.adaptive_verification
    )
    applied = NO_OPTIONS
    if drafter and any(requested):
        entry = catalog.find_drafter(drafter.checkpoint or setup.model or "")
        head = entry.shape if entry and entry.method == drafter.method else HeadShape()
        config = DrafterConfig(method=drafter.method, head=head)
        applied = engine.select_drafter_options(requested, config, gpu)
    for name, value in requested._asdict().items():
        if value and not getattr(applied, name):
            setattr(setup, name, getattr(NO_OPTIONS, name))
            setup.unmodelled += [f"{key} with this drafter" for key in setup.speed_keys[name]]
