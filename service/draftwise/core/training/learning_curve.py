"""The acceptance level of a head after training.

    level = reference + headroom − deficit · (data / REFERENCE_SAMPLES)^−exponent

`reference` is the level of a published head of the same method, shape and workload. An adapted
head starts at the amount of data that gives its present level.
"""

from math import expm1, sqrt

import numpy as np

from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate, AcceptanceSource
from draftwise.core.speculation.acceptance.head_size import HeadSize, apply_head_size
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import BLOCK_METHODS
from draftwise.core.training.plan import TYPICAL_SHAPES, Dataset, TrainableMethod
from draftwise.core.values import Method, Value

REFERENCE_SAMPLES = 100_000
REFERENCE_SAMPLE_TOKENS = 1024
MIN_LEVEL = -2.0
"""An AL of 1.001."""
TRAFFIC_SHARE = 0.5
"""An estimate: the share of a measured head's deviation from its prior that is due to the traffic,
and so applies to every head."""
_MAX_DEVIATION = 1.0
"""An estimate of the range of levels between kinds of traffic. The rest is due to the head."""
TRAINING_SOURCE = AcceptanceSource(
    basis="mechanism", description="Fitted to published training runs."
)
_PROBE_DRAFT_LENGTH = 5


class LearningCurve(Value):
    """The parameters that `python -m tools.training` fits to published runs."""

    serial_headroom: float
    """EAGLE-3's level with unlimited data, less that of a published head."""
    block_headroom: float
    """The same for DFlash and DSpark."""
    deficit: float
    """The level below that limit at `REFERENCE_SAMPLES`."""
    exponent: float
    """The power of the data by which the deficit falls."""
    repeat_epochs: float
    """What unlimited repeats of a dataset are worth, in epochs of new data."""
    adaptation_weight: float
    """What one sample is worth to an adapted head, in samples of training from scratch."""
    spread: float
    """The half-width of the 80% interval of a level."""

    def count_effective_samples(self, dataset: Dataset) -> float:
        """Return the new samples of `REFERENCE_SAMPLE_TOKENS` that `dataset` is worth.

        Only responses have a loss, so prompt tokens count up to the response's length. The tokens
        of one sample are correlated, so length counts by its square root. Both are estimates.
        """
        repeats = max(dataset.epochs - 1, 0.0)
        epochs = min(dataset.epochs, 1.0) - self.repeat_epochs * expm1(
            -repeats / self.repeat_epochs
        )
        tokens = min(dataset.sample_tokens, 2 * dataset.response_tokens)
        return dataset.samples * epochs * sqrt(tokens / REFERENCE_SAMPLE_TOKENS)

    def predict_level(
        self,
        method: TrainableMethod,
        reference: float,
        dataset: Dataset,
        initial_level: float | None = None,
    ) -> float:
        """Return the level after training on `dataset`, from scratch or from `initial_level`."""
        limit = reference + (
            self.block_headroom if method in BLOCK_METHODS else self.serial_headroom
        )
        data = self.count_effective_samples(dataset) / REFERENCE_SAMPLES
        if initial_level is not None:
            if initial_level >= limit:
                return initial_level
            initial_data = (self.deficit / (limit - initial_level)) ** (1 / self.exponent)
            data = initial_data + self.adaptation_weight * data
        return max(MIN_LEVEL, limit - self.deficit * float(data**-self.exponent))


def estimate_prior_level(priors: AcceptancePriors, method: Method, workload: Workload) -> float:
    """Return the level of a typical published head of `method` on `workload`.

    The target's own published heads are not used: they predicted the training runs less well.
    """
    estimate = priors.estimate_acceptance(
        method=method,
        checkpoint=None,
        model_name=None,
        relatives=(),
        workload=workload,
        draft_lengths=np.array([float(_PROBE_DRAFT_LENGTH)]),
        trained_draft_length=None,
        explicit=None,
    )
    return priors.curves[method].solve_level(_PROBE_DRAFT_LENGTH, float(estimate.lengths[0]))


def estimate_traffic_shift(measured_level: float, prior_level: float, *, is_reused: bool) -> float:
    """Return the change of every head's level that one head's `measured_level` implies.

    If the head `is_reused` on another target, a shortfall is attributed to that and not to traffic.
    """
    deviation = min(max(measured_level - prior_level, -_MAX_DEVIATION), _MAX_DEVIATION)
    return TRAFFIC_SHARE * (max(deviation, 0.0) if is_reused else deviation)


def resize_level(
    level: float, curve: StretchedCurve, method: TrainableMethod, shape: HeadShape, vocab_size: int
) -> float:
    """Convert `level`, which is of a typical head of `method`, to a head of `shape`.

    `vocab_size` is the target's.
    """
    typical = TYPICAL_SHAPES[method]
    typical_size = HeadSize(typical.layers or 1, min(typical.vocab_size or vocab_size, vocab_size))
    size = HeadSize(
        shape.layers or typical_size.layers, shape.vocab_size or typical_size.vocab_size
    )
    lengths = curve.compute_lengths(np.array([level]), _PROBE_DRAFT_LENGTH)[:, -1]
    resized = apply_head_size(
        AcceptanceEstimate(lengths, lengths, lengths, TRAINING_SOURCE),
        np.array([float(_PROBE_DRAFT_LENGTH)]),
        curve,
        size,
        typical_size,
        is_block=method in BLOCK_METHODS,
    )
    return curve.solve_level(_PROBE_DRAFT_LENGTH, float(resized.lengths[0]))
