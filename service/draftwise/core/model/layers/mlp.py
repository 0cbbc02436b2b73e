"""The dense feed-forward block."""

from typing import Literal

from draftwise.core.dtypes import KernelDtype
from draftwise.core.model.layers.base import Layer, Matrix
from draftwise.core.values import Size


class Mlp(Layer):
    """A dense feed-forward block."""

    kind: Literal["mlp"] = "mlp"
    """The kind of layer."""
    intermediate_size: Size
    """Its width."""
    gated: bool = True
    """Three matrices, as in SwiGLU, rather than two."""

    small_kernels = 2

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        return build_mlp_matrices(
            hidden_size, self.intermediate_size / tp_size, self.gated, self.dtype
        )


def build_mlp_matrices(
    hidden_size: int, width: float, gated: bool, dtype: KernelDtype
) -> list[Matrix]:
    """Return the up projection, fused with the gate if `gated`, and the down projection."""
    return [Matrix((1 + gated) * width, hidden_size, dtype), Matrix(hidden_size, width, dtype)]
