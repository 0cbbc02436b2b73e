"""The interface through which an engine names its attention backends."""

from collections.abc import Iterator

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.support import needs
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.backends import (
    FLASH_ATTENTION_3,
    MAX_FLASH_HEAD_DIM,
    PACKED,
    UNPACKED_TRTLLM_GEN,
    AttentionBackend,
)
from draftwise.core.model.architecture import Architecture

AUTO_BACKEND = "auto"
"""The name that leaves the choice to the engine. It also names a default that is not known."""


def exceeds_flash_head_dim(model: Architecture) -> bool:
    """Return whether `model` has a head size that FlashAttention 2 and 3 do not support."""
    return max(needs.list_head_dims(model), default=0) > MAX_FLASH_HEAD_DIM


class BackendRules:
    """The attention backends of one release of an engine."""

    grouped_names: tuple[str, ...] = ()
    """The grouped-query backends whose multi-token behaviour is modelled."""
    latent_names: tuple[str, ...] = ()
    """The modelled backends for dense multi-head latent attention (MLA)."""

    collector_kernels: tuple[str, ...] = ()
    """The paged attention kernels that the collector times and that this engine runs."""

    def __init__(self, version: Version) -> None:
        self.version = version

    @classmethod
    def list_names(cls) -> list[str]:
        """Return the names of all modelled backends."""
        return list(dict.fromkeys((*cls.grouped_names, *cls.latent_names)))

    @classmethod
    def find_name(cls, name: str) -> str | None:
        """Return the engine's spelling of `name`, or None if that backend is not modelled."""
        names = (AUTO_BACKEND, *cls.list_names())
        return next((known for known in names if known.casefold() == name.casefold()), None)

    @staticmethod
    def has_unpacked_default(gpu: Gpu) -> bool:
        """Return whether the default backend on `gpu` does not pack a group's query heads."""
        return False

    def get_default_name(self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype) -> str:
        """Return the name of the backend that the engine selects, or `AUTO_BACKEND` if unknown."""
        raise NotImplementedError

    def get_default_grouped_kernel(
        self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype
    ) -> AttentionBackend:
        """Return the default grouped-query kernel of `model`."""
        return PACKED

    def get_default_latent_kernel(self, gpu: Gpu) -> AttentionBackend:
        """Return the default MLA kernel."""
        kernels = {needs.HOPPER: FLASH_ATTENTION_3, needs.BLACKWELL: UNPACKED_TRTLLM_GEN}
        return kernels.get(gpu.capability_family or 0, PACKED)

    def get_kernel(self, name: str, gpu: Gpu) -> AttentionBackend:
        """Return the kernel family that the backend `name` runs on `gpu`."""
        return PACKED

    def list_alternatives(self, gpu: Gpu, model: Architecture, kv_dtype: KvDtype) -> Iterator[str]:
        """Yield the backends that are known to start and that verify faster than the default."""
        yield from ()
