"""Read a YAML document as an engine's config file."""

import re

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine
from draftwise.formats.commands.containers.programs import Invocation
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.dialects import DIALECTS
from draftwise.formats.commands.text.yaml_nodes import YamlNode

# No engine has a setting in camel case, or one of these.
_CHART_KEY = re.compile(
    r"[a-z]+[A-Z]\w*|image|resources|replicas|service|ingress|env|command|(\w+_)?args|gpus?|global"
)
_ENGINE_ARGS_KEYS = ("json_model_override_args",)
CHART_REMEDY = "Send the manifest that helm template renders, and copy the change to your values."


def find_in_engine_config(
    document: YamlNode, scope: Scope, engine: Engine | None
) -> list[Invocation]:
    """Return `document` as the config of the engine that knows most of its keys.

    `engine` breaks a tie. Raise if `document` also has the keys of a chart.
    """
    key_counts = {
        name: sum(dialect.is_config_key(key) for key in document.pairs)
        for name, dialect in DIALECTS.items()
    }
    best = [name for name, count in key_counts.items() if count == max(key_counts.values()) > 0]
    if not best:
        return []
    for key in document.pairs:
        if _CHART_KEY.fullmatch(key) and key not in _ENGINE_ARGS_KEYS:
            raise InvalidInputError(
                f"No engine's config has the key {key[:64]}, so these look like the values of a"
                " chart that Draftwise does not know. Only its templates say what they do.",
                "command",
                remedy=CHART_REMEDY,
            )
    return [Invocation(engine if engine in best and engine else best[0], scope, config=document)]
