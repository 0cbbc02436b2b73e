"""SGLang's compatibility checks, beyond the names in its registry."""

from draftwise.core.engines.backends.sglang import SglangBackends
from draftwise.core.engines.methods.sglang import METHODS
from draftwise.core.engines.support import needs
from draftwise.core.engines.support.rules import (
    CompatibilityWarning,
    Findings,
    Incompatibility,
    Support,
    Target,
)
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Moe
from draftwise.core.model.packaging import Packaging
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.speculation.drafters.serial import SerialDrafter
from draftwise.core.values import Method

# arg_groups/model_overrides and overrides.py give these the multi-layer MTP worker.
_MULTI_LAYER_MTP = ("MiMoV2", "Step3p", "GigaChat35")
# DeepSeek-V4's. The pages of other models and kernels hold 1 to 128 tokens, and divide it.
_LARGEST_PAGE_TOKENS = 256


class SglangSupport(Support):
    groups_share_mlp = True

    def check_parallelism(self, model: Architecture, parallelism: Parallelism) -> Findings:
        yield from super().check_parallelism(model, parallelism)
        for layer in model.layers:
            if isinstance(layer, Moe) and layer.experts % parallelism.expert_parallel:
                yield Incompatibility(
                    f"{self.title} gives every GPU as many experts. Set the expert-parallel size"
                    f" to a divisor of {layer.experts}, or add copies with"
                    " --ep-num-redundant-experts."
                )

    def check_gpu(self, model: Architecture, gpu: Gpu) -> Findings:
        """Check the GPU, and warn of fp8 experts on Ampere.

        SGLang's quantization/fp8.py uses Marlin only for dense layers.
        """
        yield from super().check_gpu(model, gpu)
        experts = (layer for layer in model.layers if isinstance(layer, Moe))
        in_fp8 = any(layer.dtype in ("fp8", "fp8_block") for layer in experts)
        if in_fp8 and needs.get_capability(gpu) == needs.AMPERE:
            yield CompatibilityWarning(
                f"The default kernels of {self.title} for fp8 experts need fp8 arithmetic, which"
                f" {gpu.name} lacks. Use a 16-bit or int4 checkpoint, or vLLM."
            )

    def find_backend_conflict(self, target: Target) -> str | None:
        name, model, gpu = target.attention_backend, target.architecture, target.gpu
        if name is None or name not in SglangBackends.list_names():
            return None
        is_latent = needs.has_latent_attention(model)
        if name not in (SglangBackends.latent_names if is_latent else SglangBackends.grouped_names):
            return "on this model's kind of attention"
        if name != "triton" and (name == "aiter") == gpu.platform.is_cuda:
            return f"on {gpu.name}"
        if name == "fa3" and (gpu.capability_family or 0) > needs.HOPPER:
            return f"on {gpu.name}"
        return None

    def check_step(self, model: Architecture, tokens: int) -> Findings:
        if tokens % _LARGEST_PAGE_TOKENS:
            yield CompatibilityWarning(
                f"{self.title} refuses a prefill chunk that is not whole pages of its cache, and"
                f" one group's is {tokens:,} tokens. Set the step limit to a multiple of"
                f" {_LARGEST_PAGE_TOKENS}, which suits every page size."
            )

    def check_mechanism(self, method: Method, target: Target, *, built_in: bool) -> Findings:
        spec, title = METHODS[method], MECHANISMS[method].title
        class_name = needs.get_class_name(target.architecture)
        is_deepseek_v4 = class_name.startswith("DeepseekV4")
        if is_deepseek_v4 and not spec.supports_deepseek_v4:
            titles = (MECHANISMS[key].title for key in METHODS if METHODS[key].supports_deepseek_v4)
            yield Incompatibility(
                f"{self.title} runs {class_name} only with {' or '.join(titles)}."
            )
        yield from super().check_mechanism(method, target, built_in=built_in)
        if target.parallelism.attention_data_parallel == 1:
            return
        if not spec.supports_attention_dp:
            yield Incompatibility("SGLang cannot run this mechanism with data-parallel attention.")
        if target.parallelism.is_wide_ep and not (spec.supports_deepep or is_deepseek_v4):
            yield Incompatibility(
                f"{self.title} does not run {title} beside DeepEP for this model, and experts on"
                " this many GPUs need it. Use a replica of one server."
            )
        if (feature := spec.attention_dp_feature) and not self.has_feature(feature):
            yield Incompatibility(
                f"{self.title} does not run {title} with data-parallel attention."
                f"{self.describe_supporting_releases('features', feature)}"
            )

    def check_pd_transfer(
        self, method: Method, prefill: Parallelism, decode: Parallelism
    ) -> Findings:
        if MECHANISMS[method].is_standalone:
            yield Incompatibility(
                "SGLang's decode workers cannot start an external model's drafts."
            )
        if (since := METHODS[method].disaggregation_since) and self.version < since:
            yield Incompatibility(
                f"SGLang's decode workers run this mechanism from release {since}."
            )

    def can_load_head(self, method: Method, packaging: Packaging) -> bool | None:
        name = packaging.class_name
        if name is None:
            return None
        if packaging.format == "speculators":
            return name == "DSparkDraftModel"
        spec = METHODS[method]
        if spec.excluded_class_marker and spec.excluded_class_marker in name:
            return False
        return spec.class_marker in name and name in self.names["classes"]

    def check_schedule(self, method: Method, drafter: Drafter, target: Target) -> Findings:
        yield from self.check_schedule_setting("features", "schedule")
        if not METHODS[method].supports_schedule:
            yield Incompatibility("SGLang varies the draft length only for MTP and EAGLE heads.")
        if target.parallelism.attention_data_parallel > 1:
            yield Incompatibility(
                "SGLang cannot vary the draft length with data-parallel attention."
            )
        class_name = needs.get_class_name(target.architecture)
        multi_layer = MECHANISMS[method].can_be_builtin and class_name.startswith(_MULTI_LAYER_MTP)
        if multi_layer or drafter.modules > 1:
            yield Incompatibility(
                "SGLang cannot vary the draft length of a head of several modules."
            )
        if isinstance(drafter, SerialDrafter) and not drafter.has_kv_cache:
            yield Incompatibility(
                "SGLang cannot vary the draft length of a head that reads the target's cache."
            )
