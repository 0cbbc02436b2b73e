"""The layer shapes to time: defaults taken from open models, or those of one model."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# The fit holds out a quarter of the shapes, so a single model has too few.
MIN_WEIGHT_SHAPES = 12
MIN_HEAD_LAYOUTS = 8
MIN_EXPERT_SHAPES = 4


class WeightShape(NamedTuple):
    n: int
    k: int


class HeadLayout(NamedTuple):
    query_heads: int
    kv_heads: int
    head_dim: int


class ExpertShape(NamedTuple):
    hidden_size: int
    intermediate_size: int
    experts: int
    experts_per_token: int


@dataclass(frozen=True)
class LayerShapes:
    """The layer shapes on one tensor-parallel rank."""

    weights: tuple[WeightShape, ...]
    heads: tuple[HeadLayout, ...]
    experts: tuple[ExpertShape, ...]


# Each list is ordered so that its first entries already span the sizes.
_WEIGHTS = (
    (4096, 4096),
    (1024, 1024),
    (28672, 4096),
    (256, 2048),
    (8192, 28672),
    (2048, 512),
    (1280, 8192),
    (4096, 14336),
    (6144, 2048),
    (8192, 1024),
    (512, 7168),
    (65536, 2048),
    (2048, 2048),
    (10240, 8192),
    (5120, 3200),
    (1024, 3072),
    (7168, 16384),
    (4096, 256),
    (12800, 5120),
    (128, 4096),
)
_HEADS = (
    (8, 8, 128),
    (32, 8, 128),
    (16, 2, 128),
    (32, 1, 128),
    (64, 8, 64),
    (16, 2, 256),
    (64, 4, 128),
    (28, 4, 128),
    (32, 8, 64),
    (16, 8, 256),
    (8, 1, 128),
    (4, 4, 128),
)
_EXPERTS = (
    (2048, 768, 128, 8),
    (4096, 1792, 8, 2),
    (7168, 256, 256, 8),
    (2048, 512, 512, 10),
    (4096, 384, 128, 8),
    (2880, 2880, 32, 4),
    (5120, 1024, 16, 1),
    (2048, 1408, 64, 6),
)
DEFAULT_LAYER_SHAPES = LayerShapes(
    tuple(map(WeightShape._make, _WEIGHTS)),
    tuple(map(HeadLayout._make, _HEADS)),
    tuple(map(ExpertShape._make, _EXPERTS)),
)


def add_default_shapes(layers: LayerShapes) -> LayerShapes:
    """Add default shapes to each non-empty kind in `layers`, enough to fit and validate it."""
    return LayerShapes(
        _extend_shapes(MIN_WEIGHT_SHAPES, layers.weights, DEFAULT_LAYER_SHAPES.weights),
        _extend_shapes(MIN_HEAD_LAYOUTS, layers.heads, DEFAULT_LAYER_SHAPES.heads),
        _extend_shapes(MIN_EXPERT_SHAPES, layers.experts, DEFAULT_LAYER_SHAPES.experts),
    )


def _extend_shapes(
    min_count: int, model_shapes: tuple[T, ...], default_shapes: tuple[T, ...]
) -> tuple[T, ...]:
    return (
        tuple(dict.fromkeys(model_shapes + default_shapes))[: max(min_count, len(model_shapes))]
        if model_shapes
        else ()
    )
