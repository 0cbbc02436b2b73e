"""Run the manual's examples as printed, against a real server.

Blocks tagged `sh` run in order, in one shell per page. A `text` block shows output of the `sh`
block before it. Blocks tagged `shell` need a GPU, a package index or the reader's files.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.request_builders import ROOT
from tests.requirements import require_program
from tests.servers import DRAFTWISE, build_environment

SERVICE_TUTORIAL = "docs/tutorials/service.md"
PAGES = [
    "README.md",
    "docs/reference/cli.md",
    "docs/reference/models.md",
    *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs/tutorials").glob("*.md")),
]
PAGES.remove("docs/tutorials/alert.md")  # It needs Prometheus, so tests/monitor runs it.
SEPARATOR = "--- end of block ---"


def read_blocks(page):
    """Return the language and the content of each fenced block."""
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def read_first_block(page, language):
    return next(content for tag, content in read_blocks(page) if tag == language)


def format_numbers(text):
    """Return the numbers of `text` between spaces, so that they compare without the wording."""
    return " " + " ".join(re.findall(r"(?<![\w.-])-?\d+(?:[.,]\d+)*", text)) + " "


@pytest.fixture
def run_code(server_url, tmp_path):
    def run(code, *program):
        code = re.sub(r"(http://)?(localhost|127\.0\.0\.1):8000", server_url, code)
        environment = build_environment(database_url=f"sqlite:///{tmp_path / 'local.db'}") | {
            "HF_HUB_OFFLINE": "1",
            "DRAFTWISE_URL": server_url,
        }
        environment["PATH"] = f"{Path(DRAFTWISE).parent}:{environment['PATH']}"
        result = subprocess.run(
            [*program, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture
def run_shell(run_code):
    curl = f'curl() {{ {require_program("curl")} --fail-with-body "$@"; }}\n'
    require_program("jq")
    return lambda code: run_code(curl + code.replace("uv run ", ""), "bash", "-eo", "pipefail")


@pytest.mark.parametrize("page", PAGES)
def test_examples_print_documented_numbers(run_shell, page):
    scripts, expected_outputs = [], {}
    for language, content in read_blocks(page):
        if language == "sh":
            scripts.append(content)
        elif language == "text":
            expected_outputs[len(scripts) - 1] = content
    outputs = run_shell(f"echo '{SEPARATOR}'\n".join(scripts)).split(SEPARATOR)
    assert any(output.strip() for output in outputs)
    for index, expected in expected_outputs.items():
        numbers = format_numbers(outputs[index])
        excerpts = [excerpt for excerpt in re.split("[\n…]", expected) if re.search(r"\d", excerpt)]
        missing = [text for text in excerpts if format_numbers(text).rstrip() + " " not in numbers]
        assert missing == [], outputs[index]


def test_curl_recipe_prints_launch_command(run_shell):
    output = run_shell(read_first_block(SERVICE_TUTORIAL, "sh"))
    assert re.search(r"^vllm serve Qwen/Qwen3-8B .*--speculative-config", output, re.M)


def test_python_recipe_prints_launch_command(run_code):
    output = run_code(read_first_block(SERVICE_TUTORIAL, "python"), sys.executable)
    assert re.search(r"^trtllm-serve Qwen/Qwen3-8B .*--config", output, re.M)


def test_ci_job_writes_launch_script(run_shell, tmp_path):
    job = read_first_block(SERVICE_TUTORIAL, "yaml")
    run_shell(" ".join(re.search(r"draftwise recommend.*?> launch\.sh", job, re.S)[0].split()))
    assert "--speculative-config" in (tmp_path / "launch.sh").read_text()
