"""Select the settings that a user's command must copy from a generated launch command.

The launch writers decide every value. In each function, `user` is the user's server and `generated`
is the writer's.
"""

from collections.abc import Iterable, Iterator, Mapping

from draftwise.formats.commands.editor import NotEditableError, SettingEdit
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.text.traced import UNKNOWN


def build_field_edits(
    user: ParsedServer, generated: ParsedServer, fields: Mapping[str, str]
) -> Iterator[SettingEdit]:
    """Yield the edits that copy `fields`, which maps keys of `Dialect.fields` to reasons."""
    for field, reason in fields.items():
        uses_variable = (
            user.setup.is_backend_from_variable or generated.setup.is_backend_from_variable
        )
        if field == "attention_backend" and uses_variable and user.dialect.backend_variable:
            name, value = user.dialect.backend_variable, generated.setup.attention_backend
            yield SettingEdit(name, value, reason=reason, is_variable=True)
        for key in user.dialect.fields[field]:
            current = user.settings.get(key)
            if edit := _copy_setting(generated, key, reason):
                if current or not (
                    field == "parallelism" and edit.value is not True and edit.value == 1
                ):
                    yield edit
            elif current and current.value not in (False, "auto") and _can_remove(user, key):
                yield SettingEdit(key, None, reason=reason)


def build_speed_edits(
    user: ParsedServer, generated: ParsedServer, fields: Iterable[str]
) -> Iterator[SettingEdit]:
    """Yield the edits for those of `fields`, keys of `CommandSetup.speed_keys`, that differ."""
    for field in fields:
        if getattr(user.setup, field) == getattr(generated.setup, field):
            continue
        reason = f"The launch was priced with this {field}."
        yield from (SettingEdit(key, None, reason=reason) for key in user.setup.speed_keys[field])
        for key in generated.setup.speed_keys[field]:
            if key in generated.settings.occurrences and generated.settings.get(key) is None:
                raise NotEditableError(key, f"Set {key} to null in its config file.")
            if not (field == "enforce_eager" and user.setup.enforce_eager):
                yield from filter(None, [_copy_setting(generated, key, reason)])


def build_speculation_edits(
    user: ParsedServer, generated: ParsedServer, same_drafter: bool, reason: str
) -> Iterator[SettingEdit]:
    """Yield the edits to the drafter and D. Tuning settings are kept if `same_drafter` is set."""
    dialect, user_keys, generated_keys = (
        user.dialect,
        _list_speculative_keys(user),
        _list_speculative_keys(generated),
    )
    is_off = user.setup.drafter is None and generated.setup.drafter is None
    if is_off or (same_drafter and _has_same_draft_shape(user, generated)):
        return
    root = (
        dialect.speculation_prefix if dialect.speculation_prefix in dialect.mapping_keys else None
    )
    if root and not (generated_keys and (same_drafter or _has_members(user, root))):
        yield SettingEdit(root, None, reason=reason)
        yield from filter(None, [_copy_setting(generated, root, reason)])
        user_keys, generated_keys = (
            [key for key in user_keys if not key.startswith(root + ".")],
            [],
        )
    for key in generated_keys:
        current, edit = user.settings.get(key), _copy_setting(generated, key, reason)
        if edit is None or (same_drafter and key in dialect.drafter_keys):
            continue
        if (
            current
            and current.parent
            and not same_drafter
            and root
            and not _has_same_spelling(current.written_name, edit)
        ):
            yield SettingEdit(key, None, reason=reason)
        yield edit
    for key in user_keys:
        if key not in generated_keys and (key in dialect.shape_keys or not same_drafter):
            yield SettingEdit(key, None, reason=reason)


def build_workload_edits(
    user: ParsedServer, generated: ParsedServer, *, is_sampling: bool
) -> Iterator[SettingEdit]:
    """Yield the speculative keys that the workload needs, for a drafter that `user` keeps."""
    reasons = {
        user.dialect.prefix_hit_key: "The drafter must see the cached part of a prompt.",
        user.dialect.sampling_key if is_sampling else None: "The engine would decode greedily.",
    }
    for key, reason in reasons.items():
        if key and not ((current := user.settings.get(key)) and current.value):
            yield from filter(None, [_copy_setting(generated, key, reason)])


def build_auxiliary_edits(generated: ParsedServer, baseline: ParsedServer) -> Iterator[SettingEdit]:
    """Yield the non-speculative settings that `generated` has and `baseline` lacks."""
    handled = {*baseline.settings.occurrences, *generated.dialect.minimum_limits}
    for key in generated.settings.get_leaf_values():
        if key not in handled and not key.startswith("speculative_"):
            yield from filter(None, [_copy_setting(generated, key, "The drafter needs it.")])


def select_required_variables(
    user: ParsedServer, generated: ParsedServer, baseline: ParsedServer, same_drafter: bool
) -> dict[str, str]:
    """Return the variables that a new drafter, a longer context or DeepEP's buffers need."""

    def is_required(name: str) -> bool:
        if name not in baseline.environment:
            return not same_drafter
        if name == user.dialect.context_override_variable:
            for_drafter = user.dialect.drafter_needs_context_override and not same_drafter
            return not user.allows_longer_context and (for_drafter or not user.extends_context)
        return bool(generated.setup.drafter) and _is_set(user, "moe_a2a_backend")

    return {
        name: value
        for name, value in generated.environment.items()
        if is_required(name) and name != user.dialect.backend_variable
    }


def build_minimum_limit_edits(
    user: ParsedServer, generated: ParsedServer, graph_requests: float
) -> Iterator[SettingEdit]:
    """Yield the edits that raise limits.

    None is lowered, so the server still accepts its current traffic. `graph_requests` is the
    largest batch that must have a CUDA graph.
    """
    yield from _raise_graph_requests(user, graph_requests)
    for key, minimum in user.dialect.minimum_limits.items():
        if user.setup.has_fixed_graphs if "cudagraph" in key else not generated.setup.drafter:
            continue
        edit, current = _copy_setting(generated, key, minimum.reason), user.settings.get(key)
        if edit is None or any(
            _is_set(s, other) for s in (user, generated) for other in minimum.conflicting_keys
        ):
            continue
        current_limit = (
            user.get_count(key)
            if current and edit.value is not True
            else user.dialect.get_default_limit(key, user.setup)
        )
        if isinstance(edit.value, int) and current_limit is not None and edit.value > current_limit:
            yield edit


def build_request_limit_edits(
    user: ParsedServer, generated: ParsedServer, requests: int, reason: str
) -> Iterator[SettingEdit]:
    """Yield the edit that limits the replica to `requests`.

    Some engines count per data-parallel group.
    """
    edit = _copy_setting(generated, user.dialect.fields["max_requests"][0], reason)
    if edit and isinstance(edit.value, int) and generated.setup.max_requests:
        yield edit._replace(value=max(1, requests * edit.value // generated.setup.max_requests))


def _raise_graph_requests(user: ParsedServer, required: float) -> Iterator[SettingEdit]:
    """Raise a graph limit that counts requests to `required`."""
    dialect, current = user.dialect, user.setup.graph_requests
    key, reason = dialect.graph_requests_key, "Larger batches would run without a CUDA graph."
    if key is None or current is None or current >= required or user.setup.has_fixed_graphs:
        return
    if dialect.graph_padding_key:
        yield SettingEdit(dialect.graph_padding_key, True, dialect.graph_padding_key, reason)
    if (user.get_count(key) or 0) < required:
        yield SettingEdit(key, int(required), key, reason)


def _copy_setting(generated: ParsedServer, key: str, reason: str) -> SettingEdit | None:
    """Return the edit that copies `key` from `generated`, or None if it is unset or unknown."""
    setting = generated.settings.get(key)
    if setting is None or UNKNOWN in str(setting.value):
        return None
    root, dot, _ = key.partition(".")
    parent = generated.settings.get(root) if setting.parent and dot else None
    spelling = f"{parent.written_name}.{setting.written_name}" if parent else setting.written_name
    return SettingEdit(key, setting.value, spelling, reason)


def _list_speculative_keys(start: ParsedServer) -> list[str]:
    """Return the members of the speculative mapping, or the flags if the engine has no mapping."""
    dialect = start.dialect
    return [
        key
        for key in start.settings.occurrences
        if key.startswith("speculative_")
        and key not in dialect.mapping_keys
        and key.count(".") <= 1
    ]


def _has_same_draft_shape(user: ParsedServer, generated: ParsedServer) -> bool:
    """Return whether both servers draft a chain of the same fixed length."""
    user_drafter, generated_drafter = user.setup.drafter, generated.setup.drafter
    schedules = [key for key in user.dialect.shape_keys if key in user.dialect.unmodelled]
    return (
        user_drafter is not None
        and generated_drafter is not None
        and (user_drafter.draft_length, user_drafter.tree_depth)
        == (generated_drafter.draft_length, None)
        and not any(_is_set(start, key) for start in (user, generated) for key in schedules)
    )


def _has_members(start: ParsedServer, root: str) -> bool:
    """Return whether `root` is a mapping or a set of dotted flags, and so can gain members."""
    setting = start.settings.get(root)
    return setting is not None and setting.text is None


def _can_remove(user: ParsedServer, key: str) -> bool:
    """Return whether `key` can be removed.

    A quantization other than fp8 describes the checkpoint, and a replica count is outside a
    deployment.
    """
    if key == "quantization":
        return user.setup.quantization == "fp8"
    if key == "dtype":
        return user.setup.is_float32
    return not (key == "dp_size" and user.setup.replicas > 1)


def _has_same_spelling(spelling: str, edit: SettingEdit) -> bool:
    return spelling.replace("-", "_") == edit.written_name.rpartition(".")[2]


def _is_set(start: ParsedServer, key: str) -> bool:
    setting = start.settings.get(key)
    return setting is not None and setting.value is not False
