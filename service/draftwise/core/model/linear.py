"""The GEMM times of a stack's weight matrices, with M equal to the token count."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from draftwise.core.kernels.gemm import INTERPOLATION_ROWS
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.layers.base import Matrix
from draftwise.core.values import Numbers

# The parts of a stack, each of which sees a different number of tokens.
LAYERS, FUSION, HEAD = range(3)

# Zero tokens take no time, and a fraction of a token takes as long as one.
_TOKENS = np.array([0.0, 1e-9, *INTERPOLATION_ROWS])


class LinearLayers:
    """The total GEMM time of each part of a stack, precomputed as a curve over M."""

    def __init__(self, timer: KernelTimer, matrices: Sequence[tuple[int, int, Matrix]]) -> None:
        """Precompute the curves from `matrices`, a list of (stack part, layer count, matrix)."""
        by_dtype = defaultdict(list)
        for part, count, matrix in matrices:
            by_dtype[matrix.dtype].append((part, count, matrix.outputs, matrix.inputs))
        self._curves_s = np.zeros((3, len(_TOKENS)))
        self.floor_s = 0.0
        """The total time of the layers' GEMMs at the minimum size."""
        for dtype, rows in by_dtype.items():
            parts, counts, n, k = np.array(rows, dtype=float).T
            counts_by_part = counts * (parts == np.array([[LAYERS], [FUSION], [HEAD]]))
            times_s = timer.estimate_gemm_s(dtype, np.maximum(_TOKENS, 1.0), n[:, None], k[:, None])
            self._curves_s += counts_by_part @ (times_s * np.sign(_TOKENS))
            self.floor_s += float(
                timer.estimate_gemm_s(dtype, 1.0, 1.0, 1.0) * counts_by_part[LAYERS].sum()
            )

    def estimate_time_s(
        self, layer_tokens: Numbers, fused_tokens: Numbers, head_tokens: Numbers
    ) -> tuple[Numbers, Numbers]:
        """Return the GEMM time of the layers with fusion, and that of the output head."""
        layers_s = np.interp(layer_tokens, _TOKENS, self._curves_s[LAYERS])
        fusion_s = np.interp(fused_tokens, _TOKENS, self._curves_s[FUSION])
        return layers_s + fusion_s, np.interp(head_tokens, _TOKENS, self._curves_s[HEAD])
