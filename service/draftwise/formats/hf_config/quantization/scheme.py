"""A checkpoint's quantization, as rules over the names of its modules."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from time import thread_time

from draftwise.core.dtypes import KernelDtype, KvDtype
from draftwise.core.errors import UnsupportedModelError
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.core.model.layers import AnyLayer, Attention, LatentAttention, Mlp, Moe, Recurrent
from draftwise.formats.hf_config.plan import ModuleNames
from draftwise.formats.hf_config.quantization.module_set import LayerPosition, ModuleSet

# The input projections hold most weights of an MLP or recurrent layer, so they determine its dtype.
UP = ("up_proj", "gate_up_proj", "w3")
EXPERT_UP = ("0.up_proj", "0.w3", "gate_up_proj", "up_proj")
RECURRENT_IN = ("in_proj", "in_proj_qkv", "in_proj_qkvz", "q_proj")
QUERY = ("q_proj", "q_b_proj", "qkv_proj", "wq_b")
KEY = ("k_proj", "qkv_proj")
OUTPUT = ("o_proj",)

# Each match takes linear time, but there is one for every list, layer and name. Real files need
# milliseconds.
MAX_MATCHING_CPU_S = 0.5


@dataclass
class QuantizationScheme:
    """Rules from modules to dtypes. The first matching rule applies, or else the default."""

    default: KernelDtype
    experts_default: KernelDtype
    head_dtype: KernelDtype
    rules: list[tuple[ModuleSet, KernelDtype]] = field(default_factory=list)
    kv_dtype: KvDtype | None = None
    has_mixed_layers: bool = False
    """Set when the projections of one attention layer resolve to different dtypes."""
    started_cpu_s: float = field(default_factory=thread_time)

    def get_layer_signature(self, layer_index: int) -> Hashable:
        """Return a key that is equal for two layer indices only if the same rules apply to both."""
        return (
            tuple([modules.get_layer_signature(layer_index) for modules, _ in self.rules])
            if self.rules
            else None
        )

    def apply_to_layer(
        self, layer: AnyLayer, position: LayerPosition, names: ModuleNames
    ) -> AnyLayer:
        """Return `layer` with the dtype that it has in the block at `position`."""
        if isinstance(layer, Moe):
            return self._apply_to_moe(layer, position, names)
        if isinstance(layer, Mlp):
            dtype = self._resolve_dtype(position, names.mlp, UP, self.default)
        elif isinstance(layer, Recurrent):
            dtype = self._resolve_dtype(position, names.recurrent, RECURRENT_IN, self.default)
        else:
            dtype = self._resolve_majority_dtype(
                position, names.attention, _get_projection_sizes(layer)
            )
        return layer if dtype == layer.dtype else layer.model_copy(update={"dtype": dtype})

    def _apply_to_moe(self, layer: Moe, position: LayerPosition, names: ModuleNames) -> Moe:
        routed = shared = self._resolve_dtype(
            position, names.experts, EXPERT_UP, self.experts_default
        )
        if layer.shared_intermediate_size:
            shared = self._resolve_dtype(position, names.shared_experts, UP, self.default)
        return layer.model_copy(
            update={"dtype": routed, "shared_dtype": None if shared == routed else shared}
        )

    def _resolve_majority_dtype(
        self, position: LayerPosition, parents: Iterable[str], sizes: dict[tuple[str, ...], int]
    ) -> KernelDtype:
        """Return the dtype of the largest share of the projections in `sizes`."""
        weights: Counter[KernelDtype] = Counter()
        for leaves, size in sizes.items():
            weights[self._resolve_dtype(position, parents, leaves, self.default)] += size
        self.has_mixed_layers |= len(weights) > 1
        return max(weights, key=weights.__getitem__)

    def _resolve_dtype(
        self,
        position: LayerPosition,
        parents: Iterable[str],
        leaves: Iterable[str],
        default: KernelDtype,
    ) -> KernelDtype:
        """Return the dtype of the first rule that matches any `parent.leaf`, or `default`."""
        for modules, dtype in self.rules:
            self._check_cpu_timeout()
            if modules.matches_any(
                position, (f"{parent}.{leaf}" for parent in parents for leaf in leaves)
            ):
                return dtype
        return default

    def _check_cpu_timeout(self) -> None:
        if thread_time() - self.started_cpu_s > MAX_MATCHING_CPU_S:
            raise UnsupportedModelError(
                "The quantization config's lists of modules take too long to match.",
                "hf_config.quantization_config",
                remedy=build_phrase(
                    "Shorten them, or remove that config and set {weights}.",
                    weights=build_field_part("deployment.weight_dtype", "deployment.weight_dtype"),
                ),
            )


def _get_projection_sizes(layer: AnyLayer) -> dict[tuple[str, ...], int]:
    """Return the relative weight counts of an attention layer's projections."""
    if isinstance(layer, Attention):
        return {
            QUERY: layer.query_heads * (1 + layer.output_gate),
            KEY: 2 * layer.kv_heads,
            OUTPUT: layer.query_heads,
        }
    if isinstance(layer, LatentAttention):
        # With a low-rank query the output projection outweighs all the others; without, the query
        # does.
        return {QUERY: 2, OUTPUT: 3} if layer.query_rank else {QUERY: 3, OUTPUT: 2}
    return {QUERY: 1}
