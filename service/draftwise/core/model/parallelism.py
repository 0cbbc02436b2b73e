"""The parallel layout of one replica."""

from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase

WIDE_EP_THRESHOLD_GPUS = 8


class Parallelism(NamedTuple):
    gpus: int = 1
    expert_parallel: int = 1
    attention_data_parallel: int = 1

    @property
    def attention_tp_size(self) -> int:
        """The GPUs that share each request. They shard every matrix but the routed experts'."""
        return self.gpus // self.attention_data_parallel

    @property
    def moe_tp_size(self) -> int:
        """The GPUs that shard each routed expert."""
        return self.gpus // self.expert_parallel

    @property
    def is_wide_ep(self) -> bool:
        """Whether expert parallelism spans more GPUs than one server has."""
        return self.expert_parallel > WIDE_EP_THRESHOLD_GPUS

    @property
    def replicates_dense_layers(self) -> bool:
        """Whether each GPU holds all weights but the routed experts, in every engine."""
        return self.is_wide_ep and self.attention_tp_size == 1


def find_head_split_error(
    heads: int, label: str, parallelism: Parallelism
) -> InvalidInputError | None:
    """Return an error if `heads` is not divisible by the attention TP size, else None."""
    if heads % parallelism.attention_tp_size == 0:
        return None
    divisors = [tp_size for tp_size in range(1, min(heads, 128) + 1) if heads % tp_size == 0]
    nearest = sorted(
        sorted(divisors, key=lambda tp_size: abs(tp_size - parallelism.attention_tp_size))[:2]
    )
    sizes = [str(tp_size * parallelism.attention_data_parallel) for tp_size in nearest]
    return InvalidInputError(
        f"The model's {heads} {label} cannot be split over {parallelism.attention_tp_size} GPUs.",
        "deployment.tensor_parallel",
        remedy=build_phrase(
            "Set {deployment.tensor_parallel} to a size that divides them, such as {sizes}.",
            sizes=" or ".join(sizes),
        ),
        suggestions=sizes,
    )
