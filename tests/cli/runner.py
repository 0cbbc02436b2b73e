"""Run the command line, and parse its output."""

import json
import shlex
import subprocess
import sys

from typer.testing import CliRunner

from draftwise.cli import app

QWEN = "Qwen/Qwen3-8B --gpu h100-sxm"
FP8 = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}


def run_cli(line, *extra_args):
    return CliRunner().invoke(app, [*shlex.split(line), *map(str, extra_args)])


def get_json_answer(line, *extra_args):
    result = run_cli(line, *extra_args, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def run_json(line, *extra_args):
    """Run `line` with --json, and return the exit code and the parsed answer."""
    result = run_cli(line, *extra_args, "--json")
    return result.exit_code, json.loads(result.stdout)


def get_error_line(code, line, *extra_args):
    """Assert exit code `code`, empty stdout and one line on stderr, and return that line."""
    result = run_cli(line, *extra_args)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1), (
        result.output
    )
    return result.stderr


def list_loaded_modules(code):
    """Run `code` in a new interpreter, and return the modules that are loaded at exit."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    process = subprocess.run(
        [sys.executable, "-c", f"{report}\n{code}"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return set(process.stderr.split())
