"""Helpers for all quantization methods: module lists and the unknown-format error."""

from collections.abc import Iterable

from draftwise.core.dtypes import KernelDtype
from draftwise.core.errors import UnsupportedModelError
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.formats.hf_config.config_section import ConfigSection
from draftwise.formats.hf_config.quantization.module_set import ModuleSet
from draftwise.formats.hf_config.quantization.patterns import PatternError
from draftwise.formats.hf_config.quantization.scheme import QuantizationScheme

EXCLUSION_KEYS = (
    "modules_to_not_convert",
    "ignored_layers",
    "ignore",
    "exclude_modules",
    "exclude",
)


def exclude_modules(section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Add rules that keep the modules that `section` excludes in the current `scheme.default`."""
    for key in EXCLUSION_KEYS:
        if entries := section.get_strings(key):
            scheme.rules.append((build_module_set(section, key, entries), scheme.default))


def include_modules(modules: ModuleSet, dtype: KernelDtype, scheme: QuantizationScheme) -> None:
    """Add a rule that gives `modules` the `dtype`, and the LM head too if they name it."""
    if modules.matches_lm_head() and not any(
        earlier.matches_lm_head() for earlier, _ in scheme.rules
    ):
        scheme.head_dtype = dtype
    scheme.rules.append((modules, dtype))


def build_module_set(section: ConfigSection, key: str, entries: Iterable[str]) -> ModuleSet:
    try:
        return ModuleSet(entries)
    except PatternError as error:
        remedy = "List the modules by name instead."
        raise section.make_error(UnsupportedModelError, key, str(error), remedy) from None


def make_unknown_format_error(section: ConfigSection, key: str, name: str) -> UnsupportedModelError:
    remedy = build_phrase(
        "Send the unquantized model's config, and set {weights} to the nearest format.",
        weights=build_field_part("deployment.weight_dtype", "deployment.weight_dtype"),
    )
    problem = f"asks for {name}, a format whose kernels Draftwise does not model"
    return section.make_error(UnsupportedModelError, key, problem, remedy)
