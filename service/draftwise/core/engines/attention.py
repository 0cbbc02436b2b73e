"""The attention backends that a replica can run, and their kernels."""

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.backends.base import AUTO_BACKEND
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.engines.support import needs
from draftwise.core.errors import InvalidInputError
from draftwise.core.kernels.backends import PACKED, AttentionBackends
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.architecture import Architecture


def list_attention_backends(
    engine: EngineProfile, timer: KernelTimer, model: Architecture, kv_dtype: KvDtype
) -> dict[str, AttentionBackends]:
    """Return the kernels by backend name: the default, then the alternatives known to start.

    The default's name is `AUTO_BACKEND` where the engine's choice is not known. An alternative is
    omitted if it is priced like the default, as it is where the calibration times verification.
    """
    default = get_attention_kernels(engine, timer, model, kv_dtype)
    backends = {engine.backends.get_default_name(timer.gpu, model, kv_dtype): default}
    for name in engine.backends.list_alternatives(timer.gpu, model, kv_dtype):
        if (kernels := get_attention_kernels(engine, timer, model, kv_dtype, name)) != default:
            backends[name] = kernels
    return backends


def get_attention_kernels(
    engine: EngineProfile,
    timer: KernelTimer,
    model: Architecture,
    kv_dtype: KvDtype,
    requested_name: str | None = None,
) -> AttentionBackends:
    """Return the kernels of the backend `requested_name`, or of the default if it is None.

    A calibration that has timed verification already includes the backend's behaviour.
    """
    rules, gpu = engine.backends, timer.gpu
    grouped = rules.get_default_grouped_kernel(gpu, model, kv_dtype)
    latent = rules.get_default_latent_kernel(gpu)
    name = resolve_backend_name(engine, requested_name)
    if name not in (AUTO_BACKEND, rules.get_default_name(gpu, model, kv_dtype)):
        if needs.has_latent_attention(model):
            latent = rules.get_kernel(name, gpu)
        else:
            grouped = rules.get_kernel(name, gpu)
    timed = timer.calibration.timed_verification
    return AttentionBackends(
        grouped=PACKED if "attention" in timed else grouped,
        latent=PACKED if "latent_attention" in timed else latent,
    )


def resolve_backend_name(engine: EngineProfile, requested_name: str | None) -> str:
    """Return the engine's spelling of `requested_name`. Raise if that backend is not modelled."""
    if name := engine.backends.find_name(requested_name or AUTO_BACKEND):
        return name
    names = [AUTO_BACKEND, *engine.backends.list_names()]
    raise InvalidInputError(
        f"Draftwise models no attention backend of {engine.title} named {requested_name}.",
        "deployment.attention_backend",
        remedy=f"Use one of {', '.join(names)}.",
        suggestions=names,
    )
