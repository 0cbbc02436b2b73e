"""The features of a decode step that the timing regression compares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from draftwise.core.model.names import get_exact_key
from draftwise.core.planning.grid import Grid
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import Array, Mask

Names = NDArray[Any]


@dataclass(frozen=True)
class StepFeatures:
    requests: Array
    draft_length: Array
    context_tokens: Array
    step_s: Array
    drafting_share: Array
    decode_share: Array
    """The fraction of TPOT spent in decode steps. The rest is prefill."""
    layout: Names
    """The parallelism, the number formats and the attention backend."""
    method: Names
    drafter: Names
    is_al_estimated: Mask
    """Whether its AL is estimated and not measured."""

    @property
    def verified_tokens(self) -> Array:
        return DraftShape.count_verified_tokens(self.draft_length)


def extract_step_features(
    replica: Replica,
    prediction: Prediction,
    method: ArrayLike = "",
    drafter: ArrayLike = "",
    is_al_estimated: ArrayLike = False,
) -> StepFeatures:
    step_s, deployment = prediction.step.decode_s, replica.deployment
    step_to_step_s = prediction.acceptance_length * prediction.metrics.tpot_s
    formats = f"{deployment.weight_dtype} {deployment.kv_dtype}"
    return StepFeatures(
        requests=prediction.requests,
        draft_length=prediction.draft_length,
        context_tokens=np.asarray(replica.workload.context_tokens),
        step_s=step_s,
        drafting_share=prediction.step.draft_s / step_s,
        decode_share=np.minimum(step_s / step_to_step_s, 1.0),
        layout=np.asarray(f"{replica.parallelism} {formats} {replica.attention_backend}"),
        method=np.asarray(method),
        drafter=np.asarray(drafter),
        is_al_estimated=np.asarray(is_al_estimated),
    )


def extract_grid_features(replica: Replica, grid: Grid, points: Prediction) -> StepFeatures:
    methods = (candidate.config.method for candidate in grid.candidates)
    names = (get_drafter_label(candidate.config) for candidate in grid.candidates)
    guessed = (candidate.has_published_acceptance for candidate in grid.candidates)
    return extract_step_features(
        replica,
        points,
        grid.repeat_per_column(methods),
        grid.repeat_per_column(names),
        grid.repeat_per_column(guessed),
    )


def get_drafter_label(drafter: DrafterConfig) -> str:
    return f"{drafter.method} {get_exact_key(drafter.checkpoint)}"
