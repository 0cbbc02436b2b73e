"""The compatibility checks of TensorRT-LLM's PyTorch backend, from its documentation."""

from draftwise.core.engines.methods.trtllm import METHODS, is_greedy_only
from draftwise.core.engines.support import needs
from draftwise.core.engines.support.rules import (
    CompatibilityWarning,
    Findings,
    Incompatibility,
    Support,
    Target,
    WorkloadIncompatibility,
)
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.packaging import Packaging
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.speculation.drafters import BLOCK_METHODS, MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Method

# The notes and the feature matrix of docs/source/models/supported-models.md.
_CAPABILITIES = {
    "DeepseekV4": (needs.BLACKWELL, needs.WORKSTATION_BLACKWELL),
    "KimiK3": (needs.BLACKWELL,),
}
_NO_SPECULATION = ("Qwen3NextForCausalLM", "Gemma4UnifiedForConditionalGeneration")
_NO_MTP = ("MiniMaxM3", "KimiK3")
# The hardware matrix of docs/source/features/quantization.md, which newer kernels go beyond.
_DOCUMENTED_CAPABILITIES = {
    "nvfp4": (needs.BLACKWELL, needs.WORKSTATION_BLACKWELL),
    "mxfp4": (needs.BLACKWELL, needs.WORKSTATION_BLACKWELL),
    "fp8_block": (needs.HOPPER, needs.BLACKWELL),
    "int4": (needs.AMPERE, needs.ADA, needs.HOPPER),
}


class TrtllmSupport(Support):
    has_fallback = False
    lists_every_target = False
    bundled_dspark_needs_directory = True

    def check_parallelism(self, model: Architecture, parallelism: Parallelism) -> Findings:
        if parallelism.attention_data_parallel not in (1, parallelism.gpus):
            yield Incompatibility(
                "TensorRT-LLM splits requests over all GPUs or none. Set the attention"
                f" data-parallel size to 1 or {parallelism.gpus}."
            )
        yield from super().check_parallelism(model, parallelism)

    def check_gpu(self, model: Architecture, gpu: Gpu) -> Findings:
        capability, class_name = needs.get_capability(gpu), needs.get_class_name(model)
        if not gpu.platform.is_cuda:
            vendor = gpu.platform.title
            yield Incompatibility(
                f"TensorRT-LLM runs only on NVIDIA's GPUs, and {gpu.name} is {vendor}'s."
            )
        if capability is None:
            yield CompatibilityWarning(
                f"{self.title} runs only on NVIDIA's GPUs, which {gpu.name} may not be."
            )
            return
        for family, capabilities in _CAPABILITIES.items():
            if class_name.startswith(family) and capability not in capabilities:
                yield Incompatibility(
                    f"{self.title} does not run {class_name} on {gpu.name}. Use a B200."
                )
        if needs.has_latent_attention(model) and capability < needs.HOPPER:
            yield Incompatibility(
                f"{self.title} has no latent attention for {gpu.name}. Use a Hopper or Blackwell"
                " GPU."
            )
        for dtype in sorted({layer.dtype for layer in model.layers}):
            if dtype.startswith("fp8") and capability < needs.ADA:
                yield Incompatibility(
                    f"{self.title} does not run fp8 weights on {gpu.name}. Use a 16-bit checkpoint,"
                    " or a newer GPU."
                )
            elif capability not in _DOCUMENTED_CAPABILITIES.get(dtype, [capability]):
                yield CompatibilityWarning(
                    f"The documentation of {self.title} does not list {dtype} weights on"
                    f" {gpu.name}."
                )

    def check_mechanism(self, method: Method, target: Target, *, built_in: bool) -> Findings:
        class_name = needs.get_class_name(target.architecture)
        if class_name in _NO_SPECULATION:
            yield Incompatibility(f"{self.title} has no speculative decoding for {class_name}.")
        if MECHANISMS[method].can_be_builtin and class_name.startswith(_NO_MTP):
            yield Incompatibility(f"{self.title} cannot run MTP with {class_name}.")
        if target.temperature and is_greedy_only(self.version, method):
            yield WorkloadIncompatibility(
                f"{self.title} may decode greedily with {MECHANISMS[method].title}, and"
                f" the workload has a temperature of {target.temperature:g}. Use release"
                f" {METHODS[method].samples_since} or later."
            )
        yield from super().check_mechanism(method, target, built_in=built_in)

    def needs_sampling_key(self, method: Method) -> bool:
        has_key = "allow_advanced_sampling" in self.names["settings"]
        return has_key and METHODS[method].samples_since is not None

    def can_load_head(self, method: Method, packaging: Packaging) -> bool | None:
        """Match the class. A block head is built from its shape, and EAGLE-3's is renamed."""
        name = packaging.class_name
        if packaging.format == "speculators":
            return True
        if name is None or name.startswith("Eagle3Deepseek"):
            return None
        spec = METHODS[method]
        if method in BLOCK_METHODS:
            return ("DSpark" in name) == spec.has_dspark_class
        renamed = spec.class_prefix + name.replace("Eagle3", "") if spec.class_prefix else name
        return renamed in self.names["classes"]

    def check_pd_transfer(
        self, method: Method, prefill: Parallelism, decode: Parallelism
    ) -> Findings:
        if method in BLOCK_METHODS and prefill.attention_tp_size != decode.attention_tp_size:
            yield Incompatibility(
                "TensorRT-LLM hands this drafter the prompt only where both workers split attention"
                f" alike. The prefill worker has {prefill.attention_tp_size} GPUs in a"
                " group, and the decode"
                f" worker {decode.attention_tp_size}."
            )

    def check_schedule(self, method: Method, drafter: Drafter, target: Target) -> Findings:
        yield from self.check_schedule_setting("settings", "draft_len_schedule")
        if METHODS[method].has_fixed_block:
            title = MECHANISMS[method].title
            yield Incompatibility(f"TensorRT-LLM cannot vary {title}'s draft length.")
