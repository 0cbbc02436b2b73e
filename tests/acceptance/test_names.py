import pytest

from draftwise.core.model.names import get_model_key


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Meta-Llama-3.1-8B-Instruct"),
        ("meta-llama/Llama-3.1-8B-Instruct", "RedHatAI/Meta-Llama-3.1-8B-Instruct-quantized.w4a16"),
        ("meta-llama/Llama-3.3-70B-Instruct", "RedHatAI/Llama-3.3-70B-Instruct-FP8-dynamic"),
        ("deepseek-ai/DeepSeek-R1-0528", "nvidia/DeepSeek-R1-0528-FP4-v2"),
        ("google/gemma-4-31B-it", "nvidia/Gemma-4-31B-IT-NVFP4"),
        ("MiniMaxAI/MiniMax-M3", "MiniMaxAI/MiniMax-M3-MXFP8"),
        ("nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-BF16", "Nemotron-3-Super-120B-A12B-FP8"),
        ("nvidia/Llama-3_3-Nemotron-Super-49B-v1", "llama-3.3-nemotron-super-49b-v1-fp8"),
        ("Qwen/Qwen3-32B", "Qwen/Qwen3-32B-AWQ"),
        ("Qwen/Qwen3-32B", "https://huggingface.co/Qwen/Qwen3-32B-AWQ/tree/main"),
        ("google/gemma-4-31B-it", "google/gemma-4-31B-it-qat-w4a16-ct"),
        ("openai/gpt-oss-120b", "amd/gpt-oss-120b-w-mxfp4-a-fp8"),
        ("deepseek-ai/DeepSeek-R1-0528", "amd/DeepSeek-R1-0528-MXFP4-Preview"),
        ("Qwen/Qwen3-32B", "Qwen/Qwen3-32B-GPTQ-Int4"),
        ("Qwen/Qwen3-32B", "Qwen/Qwen3-32B-FP8-Static-PerTensor"),
        ("Qwen/Qwen3-32B", "/models/qwen3-32b/"),
        ("Qwen/Qwen3-32B", "D:\\models\\Qwen3-32B"),
        ("Qwen/Qwen3-32B", "/cache/hub/models--Qwen--Qwen3-32B/snapshots/9216db57"),
    ],
)
def test_model_key_is_equal_for_aliases_and_quantizations(name: str, copy: str) -> None:
    assert get_model_key(name) == get_model_key(copy)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("Qwen/Qwen3-235B-A22B", "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8"),
        ("deepseek-ai/DeepSeek-R1", "deepseek-ai/DeepSeek-R1-0528"),
        ("tencent/Hy3", "tencent/Hy3-preview"),
        ("deepseek-ai/DeepSeek-V3", "deepseek-ai/DeepSeek-V2"),
        ("meta-llama/Llama-3.2-1B", "meta-llama/Llama-3.2-1B-Instruct"),
        ("nvidia/Llama-3_3-Nemotron-Super-49B-v1", "nvidia/Llama-3_3-Nemotron-Super-49B-v1_5"),
    ],
)
def test_model_key_differs_for_fine_tunes(name: str, other: str) -> None:
    assert get_model_key(name) != get_model_key(other)
