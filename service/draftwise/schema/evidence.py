"""The calibration, catalog and observations that a response is based on."""

from draftwise.core.kernels.calibration import TimingBasis
from draftwise.core.kernels.factors import KernelFactors
from draftwise.core.values import Value


class Evidence(Value):
    """What the answer rests on."""

    timing_basis: TimingBasis
    """`calibrated` on this GPU, `transferred` from its nearest relative, or `analytic` from stated
    defaults.
    """
    calibrations: list[str]
    """The ids of the calibrations used."""
    stand_ins: dict[str, str]
    """For each kind of kernel used that has no timings of its own in the calibration, what priced
    it.
    """
    kernel_factors: KernelFactors | None = None
    """How published runs on this GPU's architecture corrected the borrowed timings, if they did."""
    observations: list[str]
    """The ids of the observations used."""
    catalog_digest: str
    """A hash of the catalog entries and calibrations that shaped the answer. It changes whenever
    one of them does, or another drafter competes.
    """
    service_version: str
    """The release that answered."""
