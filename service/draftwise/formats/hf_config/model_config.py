"""The language model's section of a config, with the defaults of its `model_type` applied."""

from draftwise.formats.hf_config.config_section import MAX_LAYERS, MAX_SIZE, ConfigSection
from draftwise.formats.hf_config.model_types import MODEL_TYPES, ModelType

LANGUAGE_MODEL_KEYS = ("text_config", "llm_config", "language_config", "thinker_config")
INHERITED_KEYS = (
    "model_type",
    "tie_word_embeddings",
    "vocab_size",
    "dtype",
    "torch_dtype",
    "expert_dtype",
)
MAX_NESTING_DEPTH = 2
MAX_CONTEXT_TOKENS = 2**31


class ModelConfig(ConfigSection):
    """The language model's section. `root` is the whole file, which may wrap that section."""

    def __init__(self, inner: ConfigSection, outer: ConfigSection) -> None:
        self.root = outer
        self.type_name = inner.get_string("model_type").removesuffix("_text")
        self.is_known_type = self.type_name in MODEL_TYPES
        self.type = MODEL_TYPES.get(self.type_name, ModelType())
        self.approximations: list[str] = []
        if inner is outer and not inner.values.keys() & self.type.sizes.keys():
            self.type = self.type._replace(sizes={})  # A file with no size at all is incomplete.
        self.defaulted_sizes: dict[str, int] = {}
        super().__init__({**self.type.defaults, **inner.values}, inner.path)

    def get_size(self, *keys: str, default: int | None = None, maximum: int = MAX_SIZE) -> int:
        """Return a size, falling back to that of the type's default model, as transformers does.

        The value may be a list that repeats one size for every layer.
        """
        key = self.find_key(*keys)
        if key is None and (default_key := next((k for k in keys if k in self.type.sizes), None)):
            self.defaulted_sizes[default_key] = default = self.type.sizes[default_key]
        if key and isinstance(sizes := self.values[key], list) and len(sizes) > 1:
            if sizes.count(sizes[0]) < len(sizes):
                raise self.make_unsupported_error(key, "differs from layer to layer")
            return self.validate_int(key, sizes[0], 1, maximum)
        return super().get_size(*keys, default=default, maximum=maximum)

    def add_approximation(self, description: str) -> None:
        if description not in self.approximations:
            self.approximations.append(description)

    @property
    def hidden_size(self) -> int:
        return self.get_size("hidden_size")

    @property
    def num_layers(self) -> int:
        return self.get_size("num_hidden_layers", "num_layers", maximum=MAX_LAYERS)

    @property
    def max_context_tokens(self) -> int | None:
        """The larger of the declared context limit and the one that YaRN scaling gives."""
        return max(self._declared_context_tokens, self._compute_yarn_context_tokens()) or None

    @property
    def unscaled_context_tokens(self) -> int | None:
        """The declared context limit, if YaRN scaling gives a larger one."""
        tokens = self._declared_context_tokens
        return tokens if 0 < tokens < self._compute_yarn_context_tokens() else None

    @property
    def _declared_context_tokens(self) -> int:
        keys = ("max_position_embeddings", "model_max_length", "seq_length")
        return self.get_int(*keys, maximum=MAX_CONTEXT_TOKENS)

    def _compute_yarn_context_tokens(self) -> int:
        """Return `original_max_position_embeddings * factor`, or 0 without a valid YaRN section."""
        rope = self.get("rope_scaling") or self.get("rope_parameters")
        if not isinstance(rope, dict) or rope.get("rope_type", rope.get("type")) != "yarn":
            return 0
        original, factor = rope.get("original_max_position_embeddings"), rope.get("factor")
        if not (isinstance(original, int) and 1 <= original <= MAX_CONTEXT_TOKENS):
            return 0
        if not (isinstance(factor, int | float) and 1 <= factor <= MAX_CONTEXT_TOKENS / original):
            return 0
        return int(original * factor)


def extract_language_model(root: ConfigSection) -> ModelConfig:
    """Unwrap the language model's section from `root`, inheriting `INHERITED_KEYS`."""
    inner = root
    for _ in range(MAX_NESTING_DEPTH):
        wrapped = inner.get_section(*LANGUAGE_MODEL_KEYS)
        if not wrapped.values:
            break
        inherited = {
            key: inner.get(key)
            for key in INHERITED_KEYS
            if inner.find_key(key) and not wrapped.find_key(key)
        }
        inner = ConfigSection({**wrapped.values, **inherited}, wrapped.path)
    return ModelConfig(inner, root)
