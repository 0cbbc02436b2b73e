"""The layer types. To add one, write a module here and add its class to `AnyLayer`."""

from typing import Annotated

from pydantic import Field

from draftwise.core.model.layers.attention import Attention
from draftwise.core.model.layers.compressed_attention import CompressedAttention
from draftwise.core.model.layers.latent_attention import LatentAttention
from draftwise.core.model.layers.mlp import Mlp
from draftwise.core.model.layers.moe import Moe
from draftwise.core.model.layers.recurrent import Recurrent
from draftwise.core.model.layers.sparse import SparseSelection

AnyLayer = Annotated[
    Attention | LatentAttention | CompressedAttention | Recurrent | Mlp | Moe,
    Field(discriminator="kind"),
]

__all__ = [
    "AnyLayer",
    "Attention",
    "CompressedAttention",
    "LatentAttention",
    "Mlp",
    "Moe",
    "Recurrent",
    "SparseSelection",
]
