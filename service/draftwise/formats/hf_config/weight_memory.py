"""Config values that affect weight memory beyond the language model's layer shapes."""

from draftwise.formats.hf_config.config_section import ConfigSection

DEFAULT_INT4_GROUP_SIZE = 128
# The sizes of SigLIP's large encoder, which most vision towers use and their configs omit.
_DEFAULT_TOWER_SIZES = {"layers": 27, "hidden": 1152, "intermediate": 4304}
_TOWER_KEYS = {
    "layers": ("num_hidden_layers", "depth", "vt_num_hidden_layers", "layers"),
    "hidden": ("embed_dim", "hidden_size", "vt_hidden_size", "width"),
    "intermediate": ("intermediate_size", "vt_intermediate_size"),
}
_MAX_TOWER_SIZES = {"layers": 2**8, "hidden": 2**14, "intermediate": 2**16}


def count_vision_tower_parameters(config: ConfigSection) -> int:
    """Return the parameters in the vision tower's transformer layers, or 0 without a tower.

    A missing or invalid size takes its default, so the tower never causes an error.
    """
    tower = config.get("vision_config")
    if not isinstance(tower, dict):
        return 0
    layers, hidden, intermediate = (
        next((tower[key] for key in keys if _is_size(tower.get(key), _MAX_TOWER_SIZES[name])), None)
        or _DEFAULT_TOWER_SIZES[name]
        for name, keys in _TOWER_KEYS.items()
    )
    return layers * hidden * (4 * hidden + 2 * intermediate)


def read_int4_group_size(*configs: ConfigSection) -> int | None:
    """Return the smallest `group_size` in `configs`, or None unless it is below the default."""
    sizes: list[object] = []
    for config in configs:
        quantization = config.get("quantization_config")
        if isinstance(quantization, dict):
            groups = quantization.get("config_groups")
            schemes = groups.values() if isinstance(groups, dict) else ()
            sections = (group.get("weights") for group in schemes if isinstance(group, dict))
            sizes += [
                section.get("group_size")
                for section in (quantization, *sections)
                if isinstance(section, dict)
            ]
    smallest = min((size for size in sizes if isinstance(size, int) and size >= 8), default=None)
    return smallest if smallest and smallest < DEFAULT_INT4_GROUP_SIZE else None


def _is_size(value: object, maximum: int) -> bool:
    return type(value) is int and 1 <= value <= maximum
