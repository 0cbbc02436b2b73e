"""Engine options that change a drafter's cost or acceptance, but not its weights."""

import re
from typing import Literal, NamedTuple

from draftwise.core.dtypes import KernelDtype

HeadDtype = Literal["fp8", "mxfp8", "nvfp4"]
HEAD_KERNEL_DTYPES: dict[HeadDtype, KernelDtype] = {
    "fp8": "fp8",
    "mxfp8": "fp8",
    "nvfp4": "nvfp4_weight_only",
}

# An estimate, for a token map of unknown size.
DEFAULT_MAP_TOKENS = 32_768
_SIZE_IN_NAME = re.compile(r"(?<!\d)([1-9]\d{3,5}|[1-9]\d{0,2}k)\.\w+$", re.IGNORECASE)


class DrafterOptions(NamedTuple):
    """The options of one drafter, named as the fields of a deployment."""

    draft_head_dtype: HeadDtype | None = None
    draft_token_map: str | None = None
    draft_vocab_size: int | None = None
    adaptive_verification: bool = False

    def count_head_tokens(self, vocab_size: int) -> int:
        """Return how many of the `vocab_size` rows of the output head a draft pass reads."""
        if self.draft_token_map is None:
            return vocab_size
        match = _SIZE_IN_NAME.search(self.draft_token_map)
        digits = match[1].lower() if match else str(DEFAULT_MAP_TOKENS)
        named_size = int(digits[:-1]) * 1024 if digits.endswith("k") else int(digits)
        return min(self.draft_vocab_size or named_size, vocab_size)


NO_OPTIONS = DrafterOptions()
