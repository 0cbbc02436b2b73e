"""`draftwise calibrate measure` for a host that has only PyTorch and numpy."""

import argparse
import sys
from pathlib import Path
from typing import Any

from draftwise.collect.command import run_collector
from draftwise.collect.options import OPTION_HELP, CollectorOptions

_ARGUMENT_SETTINGS: dict[str, dict[str, Any]] = {
    "output": {"type": Path},
    "overwrite": {"action": "store_true"},
    "model": {"type": Path},
    "tensor_parallel": {"type": int},
    "kernel": {"action": "append"},
    "minutes": {"type": float},
    "rehearse": {"action": "store_true"},
}


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m draftwise.collect", description="Time this machine's CUDA kernels."
    )
    for name, description in OPTION_HELP.items():
        default = getattr(CollectorOptions, name)
        help_text = f"{description} Default: {default}." if default else description
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            default=default,
            help=help_text,
            **_ARGUMENT_SETTINGS.get(name, {}),
        )
    return run_collector(CollectorOptions(**vars(parser.parse_args())))


if __name__ == "__main__":
    sys.exit(main())
