"""vLLM's compatibility checks, beyond the names in its registry."""

from draftwise.core.engines.backends.vllm import VllmBackends
from draftwise.core.engines.methods.vllm import METHODS
from draftwise.core.engines.support import needs
from draftwise.core.engines.support.rules import (
    CompatibilityWarning,
    Findings,
    Incompatibility,
    Support,
    Target,
)
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.backends import MAX_FLASH_HEAD_DIM
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Moe
from draftwise.core.model.packaging import Packaging
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import BLOCK_METHODS, MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Method

# gemma4_mm.py: 32 frames of 78 tokens. They attend to each other, so no step may cut them.
_GEMMA_4_VIDEO_TOKENS = 2496
# The only compute capability family that each of these backends runs on.
_BACKEND_FAMILIES = {
    "FLASH_ATTN_MLA": needs.HOPPER,
    "FLASHINFER_MLA": needs.BLACKWELL,
    "TOKENSPEED_MLA": needs.BLACKWELL,
}


class VllmSupport(Support):
    draft_model_limits_context = True

    def check_parallelism(self, model: Architecture, parallelism: Parallelism) -> Findings:
        if parallelism.expert_parallel not in (1, parallelism.gpus):
            yield Incompatibility(
                "vLLM splits experts over all GPUs or none. Set the expert-parallel size to 1 or"
                f" {parallelism.gpus}."
            )
        yield from super().check_parallelism(model, parallelism)

    def check_gpu(self, model: Architecture, gpu: Gpu) -> Findings:
        yield from super().check_gpu(model, gpu)
        feature = "sparse_attention_on_120"
        workstation = needs.get_capability(gpu) == needs.WORKSTATION_BLACKWELL
        if (
            workstation
            and needs.has_sparse_latent_attention(model)
            and not self.has_feature(feature)
        ):
            yield Incompatibility(
                f"{self.title} does not run sparse latent attention on {gpu.name}."
                f"{self.describe_supporting_releases('features', feature)}"
            )

    def find_backend_conflict(self, target: Target) -> str | None:
        """Apply the `supports_*` methods of the backends in v1/attention/backends."""
        name, model, gpu = target.attention_backend, target.architecture, target.gpu
        if name is None or name not in VllmBackends.list_names():
            return None
        family, is_latent = gpu.capability_family, name in VllmBackends.latent_names
        if is_latent != needs.has_latent_attention(model) or needs.has_sparse_latent_attention(
            model
        ):
            return "on this model's kind of attention"
        is_other_vendor = name.startswith("ROCM") == gpu.platform.is_cuda and name != "TRITON_ATTN"
        if is_other_vendor or family != _BACKEND_FAMILIES.get(name, family):
            return f"on {gpu.name}"
        if name == "TOKENSPEED_MLA":
            if self.version < (0, 21):
                return "before release 0.21"
            if not (target.fp8_cache and needs.has_deepseek_latent_heads(model)):
                return "without an fp8 KV cache and DeepSeek-R1's head sizes"
        if name.startswith("FLASH_ATTN") and target.fp8_cache:
            reads_fp8 = family == needs.HOPPER or (
                family == needs.BLACKWELL and self.has_feature("fp8_flash_attention_on_100")
            )
            if is_latent or not reads_fp8:
                return f"with an fp8 KV cache on {gpu.name}"
        if needs.has_attention_sinks(model) and not self._has_sink_support(name, family):
            return f"with attention sinks on {gpu.name}"
        return self._find_head_dim_conflict(name, family, needs.list_head_dims(model))

    def _has_sink_support(self, name: str, family: int | None) -> bool:
        if name == "FLASHINFER":
            return family != needs.AMPERE
        if name == "FLASH_ATTN":
            return family in (needs.HOPPER, needs.BLACKWELL)
        return name != "ROCM_ATTN"

    def _find_head_dim_conflict(
        self, name: str | None, family: int | None, head_dims: list[int]
    ) -> str | None:
        for head_dim in head_dims:
            if name == "FLASH_ATTN":
                has_wide_heads = family in (needs.HOPPER, needs.BLACKWELL)
                is_supported = head_dim <= MAX_FLASH_HEAD_DIM or has_wide_heads
            elif name == "FLASHINFER":
                is_wide = head_dim == 2 * MAX_FLASH_HEAD_DIM and self.version >= (0, 22)
                is_supported = head_dim in needs.COMMON_HEAD_DIMS or is_wide
            else:
                is_supported = name != "ROCM_AITER_FA" or head_dim in needs.COMMON_HEAD_DIMS
            if not is_supported:
                return f"with a head size of {head_dim}"
        return None

    def get_min_step_tokens(self, model: Architecture) -> int:
        name = needs.get_class_name(model)
        takes_video = name.startswith("Gemma4") and name.endswith("ForConditionalGeneration")
        return _GEMMA_4_VIDEO_TOKENS if takes_video else 1

    def check_step(self, model: Architecture, tokens: int) -> Findings:
        if tokens < (min_tokens := self.get_min_step_tokens(model)):
            yield CompatibilityWarning(
                f"{self.title} refuses steps of {tokens:,} tokens for this model unless its video"
                f" input is switched off. Set the step limit to {min_tokens:,} or more."
            )

    def check_decode_worker(self, model: Architecture) -> Findings:
        """Apply the limits of the NIXL connector and of its ssm_conv_transfer_utils.py."""
        has_states, is_older = needs.has_recurrent_layers(model), self.version < (0, 22)
        if needs.get_class_name(model).startswith("Lfm2"):
            yield Incompatibility(
                f"{self.title} cannot send a short convolution's state between workers. Set role"
                " to both."
            )
        elif has_states and self.version < (0, 18):
            yield Incompatibility(
                f"{self.title} cannot send a recurrent state between workers. Use release 0.22 or"
                " later, or set role to both."
            )
        elif has_states and is_older:
            yield CompatibilityWarning(
                f"Of the recurrent states, {self.title} is known to send only Mamba2's between"
                " workers. Gated DeltaNet needs release 0.22 or later."
            )
        elif is_older and needs.has_mixed_windows(model):
            yield CompatibilityWarning(
                f"On these workers, {self.title} keeps every token in windowed layers too, so it"
                " holds fewer requests than was predicted. Use release 0.22 or later."
            )

    def check_mechanism(self, method: Method, target: Target, *, built_in: bool) -> Findings:
        yield from super().check_mechanism(method, target, built_in=built_in)
        class_name = needs.get_class_name(target.architecture)
        multimodal = class_name.endswith("ForConditionalGeneration")
        mechanism = MECHANISMS[method]
        if mechanism.is_standalone and multimodal and self.has_feature("draft_model_is_text_only"):
            yield Incompatibility(
                f"{self.title} cannot run a draft model beside a multimodal one. Later releases do."
            )
        if (feature := METHODS[method].arctic_feature) and self.has_feature(feature):
            yield CompatibilityWarning(
                f"{self.title} runs suffix decoding only with the arctic-inference package. Install"
                " it beside the engine."
            )
        if method in BLOCK_METHODS and not built_in and target.fp8_cache:
            yield from self._check_block_drafts_in_fp8(target.gpu)
        if not mechanism.is_lookup and not (built_in and mechanism.can_be_builtin):
            yield from self._check_drafter_backend(method, target)

    def _check_drafter_backend(self, method: Method, target: Target) -> Findings:
        """Check that a separate drafter can run the backend that it inherits from the target.

        A block drafter needs non-causal attention. From 0.21, DFlash selects its own backend.
        """
        name, is_block = target.attention_backend, method in BLOCK_METHODS
        if name in ("FLASHINFER", "TRITON_ATTN") and is_block and self.version < (0, 21):
            yield self._build_drafter_error(target, "with non-causal block drafts")
        since = METHODS[method].selects_backend_since
        inherits_backend = since is None or self.version < since
        if name == "TOKENSPEED_MLA" and inherits_backend and not MECHANISMS[method].can_be_builtin:
            yield self._build_drafter_error(target, "in a drafter without DeepSeek-R1's MLA")

    def check_draft_model(self, model: Architecture, target: Target) -> Findings:
        yield from super().check_draft_model(model, target)
        if cause := self.find_backend_conflict(target._replace(architecture=model)):
            yield self._build_drafter_error(target, cause)

    def check_head(self, method: Method, name: str, head: HeadShape, target: Target) -> Findings:
        yield from super().check_head(method, name, head, target)
        head_dims = [head.head_dim] if head.head_dim else []
        backend, family = target.attention_backend, target.gpu.capability_family
        if cause := self._find_head_dim_conflict(backend, family, head_dims):
            yield self._build_drafter_error(target, cause)

    def _build_drafter_error(self, target: Target, cause: str) -> Incompatibility:
        return Incompatibility(
            f"The drafter inherits the attention backend {target.attention_backend}, which"
            f" {self.title} does not run {cause}. Set the attention backend to auto."
        )

    def _check_block_drafts_in_fp8(self, gpu: Gpu) -> Findings:
        """Check that `gpu` has a kernel for a block's non-causal attention over an fp8 KV cache.

        FlashAttention 3 always did (vLLM issue 41559, pull 42102). On data-center Blackwell,
        FlashInfer is selected and fails (pull 49293) until FlashAttention 4 supports fp8.
        """
        capability = needs.get_capability(gpu)
        feature = (
            "fp8_flash_attention_on_100"
            if capability == needs.BLACKWELL
            else "block_drafts_in_triton"
        )
        if capability not in (None, needs.HOPPER) and not self.has_feature(feature):
            yield Incompatibility(
                f"{self.title} does not draft a block over an fp8 KV cache on {gpu.name}."
                f"{self.describe_supporting_releases('features', feature)}"
                " A 16-bit KV cache works too."
            )

    def can_load_head(self, method: Method, packaging: Packaging) -> bool | None:
        name = packaging.class_name
        if packaging.format == "speculators":
            return True
        if name is None:
            return None
        if MECHANISMS[method].can_be_builtin:
            return not self.names["mtp_targets"].isdisjoint([name, packaging.model_type])
        if marker := METHODS[method].class_marker:
            translated = name != "DSparkDraftModel" or self.has_feature("dspark_draft_model")
            return marker in name and translated and name in self.names["classes"]
        prefix = METHODS[method].class_prefix
        marked = name.startswith(prefix) or (prefix != "Eagle" and name.endswith(prefix))
        return (name if marked else prefix + name) in self.names["classes"]

    def check_schedule(self, method: Method, drafter: Drafter, target: Target) -> Findings:
        yield from self.check_schedule_setting("settings", "num_speculative_tokens_per_batch_size")
        has_experts = any(isinstance(layer, Moe) for layer in target.architecture.layers)
        if has_experts and target.parallelism.attention_data_parallel > 1:
            yield Incompatibility(
                "vLLM drops the schedule for a mixture of experts with data-parallel attention."
            )
