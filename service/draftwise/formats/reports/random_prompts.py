"""Detect benchmarks whose prompts are random tokens or synthetic text."""

import re

# The datasets that vLLM's and SGLang's benchmarks generate. SGLang's `random` cuts or repeats
# ShareGPT text to the requested length, which is no more like real traffic.
_GENERATED_DATASET = r"(?:random[\w-]{0,20}+|prefix_repetition|generated-shared-prefix)"
_RANDOM_PROMPT_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        # The arguments that a serving benchmark prints, or its command line.
        rf"""(?:dataset_name=|--dataset-name[ =])['"]?{_GENERATED_DATASET}""",
        # trtllm-bench reports only the path, so this matches names such as synthetic_128_128.txt.
        r'(?:"dataset_path": ?"|Dataset Path:[ \t]++)[^\s"]{0,300}?'
        r'(?:(?:synthetic|random)[_-]?[\d.]|token[_-](?:norm|unif)[_-]dist)[^\s"/]{0,100}+(?!/)',
        # AIPerf generates its prompts unless its command names a source of them.
        r'"cli_command": ?"aiperf profile (?![^\n]{0,4000}?'
        r"(?:--input-file|--public-dataset|--custom-dataset-type|--config|(?<!\S)-f ))",
        # GuideLLM's data source, in newer and older releases.
        r'"kind": ?"synthetic_text"',
        r'"data": ?\[?\s{0,80}+"[^\n]{0,80}?prompt_tokens(?:=|\\+")',
    )
)


def is_random_dataset(name: str) -> bool:
    """Return whether `name`, a value of `--dataset-name`, selects generated prompts."""
    return re.fullmatch(_GENERATED_DATASET, name) is not None


def has_random_prompts(report: str) -> bool:
    """Return whether the text of `report` says that its benchmark generated the prompts."""
    return any(pattern.search(report) for pattern in _RANDOM_PROMPT_PATTERNS)
