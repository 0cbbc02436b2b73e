"""The GPU time of a forward pass, by kernel category."""

from dataclasses import dataclass

from draftwise.core.values import Numbers


@dataclass
class KernelTimes:
    """GPU times in seconds.

    The first six are calibrated kernels. The engine's overhead factors multiply the other four.
    """

    linear_s: Numbers = 0.0
    attention_s: Numbers = 0.0
    recurrent_s: Numbers = 0.0
    experts_s: Numbers = 0.0
    communication_s: Numbers = 0.0
    head_s: Numbers = 0.0

    launches_s: Numbers = 0.0
    """One launch for each small operation, such as a norm."""
    activations_s: Numbers = 0.0
    """One pass over the activations of every block."""
    logits_s: Numbers = 0.0
    """One pass over the logits."""
    gemm_floors_s: Numbers = 0.0
    """The part of `linear_s` that its GEMMs would take at the minimum size."""

    def __add__(self, other: "KernelTimes") -> "KernelTimes":
        return KernelTimes(
            *[seconds + getattr(other, kind) for kind, seconds in vars(self).items()]
        )

    def __sub__(self, other: "KernelTimes") -> "KernelTimes":
        return KernelTimes(
            *[seconds - getattr(other, kind) for kind, seconds in vars(self).items()]
        )

    def __mul__(self, factor: Numbers) -> "KernelTimes":
        return KernelTimes(*[seconds * factor for seconds in vars(self).values()])


ZERO_KERNEL_TIMES = KernelTimes()
