"""Mixture of experts."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from draftwise.core.dtypes import KernelDtype
from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase
from draftwise.core.model.layers.base import Layer, Matrix
from draftwise.core.model.layers.mlp import build_mlp_matrices
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.values import Count, Size


class Moe(Layer):
    """Routed experts, with optional shared ones. `dtype` is that of the routed experts."""

    kind: Literal["moe"] = "moe"
    """The kind of layer."""
    experts: Count
    """Routed experts."""
    experts_per_token: Count
    """Routed experts that each token visits."""
    intermediate_size: Size
    """Width of one routed expert."""
    shared_intermediate_size: Annotated[int, Field(ge=0, le=2**24)] = 0
    """Total width of the experts that every token visits."""
    shared_dtype: KernelDtype | None = None
    """The format of the shared experts and latent projections, if it differs."""
    latent_size: Size | None = None
    """The width that tokens are projected to before the routed experts, if they are."""
    gated: bool = True
    """Three matrices an expert, as in SwiGLU, rather than two."""

    small_kernels = 2

    @model_validator(mode="after")
    def _check_experts_per_token(self) -> Self:
        if self.experts_per_token > self.experts:
            raise ValueError(
                f"experts_per_token is {self.experts_per_token}; set it to at most "
                f"experts, {self.experts}"
            )
        return self

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        if parallelism.expert_parallel > self.experts:
            return InvalidInputError(
                f"The model's {self.experts} experts cannot be split over "
                f"{parallelism.expert_parallel} GPUs.",
                "deployment.expert_parallel",
                remedy=build_phrase(
                    "Set {deployment.expert_parallel} to {n} or less.", n=self.experts
                ),
            )
        return None

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        dtype = self.shared_dtype or self.dtype
        matrices = [Matrix(self.experts, hidden_size, "bf16")]
        if self.shared_intermediate_size:
            matrices += build_mlp_matrices(
                hidden_size, self.shared_intermediate_size / tp_size, self.gated, dtype
            )
        if self.latent_size:
            matrices += [
                Matrix(self.latent_size, hidden_size, dtype),
                Matrix(hidden_size, self.latent_size, dtype),
            ]
        return matrices

    def count_expert_parameters(self, hidden_size: int) -> int:
        """Count the parameters of one routed expert."""
        return (2 + self.gated) * (self.latent_size or hidden_size) * self.intermediate_size
