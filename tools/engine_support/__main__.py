"""Add releases of vLLM and SGLang to the built-in registries, or read them again.

python -m tools.engine_support sources/vllm-0.36.0 sources/sglang-1.0.2
"""

import argparse
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from draftwise.catalog.engine_support import ENGINE_SUPPORT_DIRECTORY, load_builtin_registry
from draftwise.core.engines.support.registry import Names, Registry
from draftwise.core.engines.version import parse_version
from draftwise.core.values import Engine
from tools.engine_support import READERS, SOURCES

_RELEASE = r"\d+\.\d+\.\d+"


def rebuild_registry(
    engine: Engine, directories: dict[str, Path], removed_names: Collection[str] = ()
) -> Registry:
    """Return the registry of `engine`, with the releases in `directories` added or read again.

    Exit if a release lacks a name of its stored entry or, if it is new, of its predecessor, unless
    `removed_names` has that name.
    """
    registry = load_builtin_registry(engine)
    names = {release: registry.get_names(release) for release in registry.releases}
    for release in sorted(directories, key=parse_version):
        reference = registry.select_release(parse_version(release))
        previous, names[release] = names[reference], READERS[engine](directories[release])
        if errors := list(_check_lists(previous, names[release], removed_names)):
            raise SystemExit(
                f"{directories[release]} lacks names that are stored for {reference}. If a list"
                f" has moved, update tools/engine_support/{engine}.py. If the release removed"
                " a name, pass it as --removed=NAME.\n" + "\n".join(errors)
            )
        registry = Registry.from_releases(names, SOURCES[engine])
    return registry


def _check_lists(previous: Names, current: Names, removed_names: Collection[str]) -> Iterator[str]:
    """Yield an error for each list of `previous` that is empty or shorter in `current`."""
    for kind, previous_names in previous.items():
        if previous_names and not current[kind]:
            yield f"{kind}: none found, where there were {len(previous_names)}"
        elif missing := previous_names.difference(current[kind], removed_names):
            yield f"{kind}: {' '.join(sorted(missing))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directories", nargs="+", type=Path, help="Unpacked wheels, as ENGINE-X.Y.Z"
    )
    parser.add_argument(
        "--removed",
        action="append",
        default=[],
        metavar="NAME",
        help="A name that a release really removed. Repeat it for each one.",
    )
    options = parser.parse_args()
    directories: dict[Engine, dict[str, Path]] = {engine: {} for engine in READERS}
    for directory in options.directories:
        engine, _, release = directory.name.partition("-")
        if not (directory.is_dir() and engine in READERS and re.fullmatch(_RELEASE, release)):
            parser.error(
                f"{directory} must be a directory with a name like vllm-0.36.0 or sglang-1.0.2."
            )
        directories[engine][release] = directory
    # No file is written unless every release passes.
    registries = {
        engine: rebuild_registry(engine, directories[engine], options.removed) for engine in READERS
    }
    for engine, registry in registries.items():
        text = registry.model_dump_json(indent=1)
        (ENGINE_SUPPORT_DIRECTORY / f"{engine}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
