"""Install Draftwise as users do, and request a recommendation from another directory.

    uv run python -m tests.operations.installs wheel git image

Each method needs the package index. `git` installs the committed state.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.servers import build_environment, find_free_port, run_server_command

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or "uv"
REQUEST_BODY = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}


def check_wheel_install(directory: Path) -> None:
    """Build a wheel from the sdist, and install it with the newest allowed dependencies."""
    subprocess.run([UV, "build", "--quiet", "--out-dir", directory, ROOT], check=True)
    _install_and_smoke_test(str(next(directory.glob("*.whl"))), directory)


def check_git_install(directory: Path) -> None:
    _install_and_smoke_test(f"git+{ROOT.as_uri()}", directory)


def check_dockerfile_steps(directory: Path) -> None:
    """Run the Dockerfile's install, start and health-check steps, with its paths under
    `directory`.
    """
    port, source, data = find_free_port(), directory / "source", directory / "data"
    text = (ROOT / "docker" / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", "")
    text = text.replace("/opt/draftwise", str(directory / "installed")).replace("/data", str(data))
    steps = [
        line.split(maxsplit=1)
        for line in text.replace("8000", str(port)).splitlines()
        if line[:1].isupper()
    ]
    variables = build_environment() | {
        "PATH": f"{Path(shutil.which(UV)).parent}{os.pathsep}{os.environ['PATH']}"
    }
    variables.pop("VIRTUAL_ENV", None)
    source.mkdir()
    for instruction, arguments in steps:
        _run_build_step(instruction, arguments, source, variables)
    shutil.rmtree(source)
    data.mkdir()
    final_instructions = dict(steps)
    command = [
        *json.loads(final_instructions["ENTRYPOINT"]),
        *json.loads(final_instructions["CMD"]),
        "--port",
        str(port),
    ]
    # The image listens on every address. Outside it, loopback will do.
    command[command.index("0.0.0.0")] = "127.0.0.1"
    with run_server_command(command, variables, data) as server:
        _run_smoke_test(server.url)
        health_check = json.loads(final_instructions["HEALTHCHECK"].partition("CMD")[2])
        subprocess.run(health_check, env=variables, check=True)
    assert subprocess.run(health_check, env=variables, capture_output=True).returncode == 1
    subprocess.run(
        ["python", "-c", "import draftwise.store.postgresql"], env=variables, cwd=data, check=True
    )


def _run_build_step(
    instruction: str, arguments: str, source: Path, variables: dict[str, str]
) -> None:
    if instruction == "ENV":
        variables.update(
            assignment.replace("$PATH", variables["PATH"]).split("=", 1)
            for assignment in arguments.split()
        )
    elif instruction == "COPY" and not arguments.startswith("--from"):
        *names, target = arguments.split()
        for name in names:
            assert f"!{name}" in (ROOT / ".dockerignore").read_text(encoding="utf-8").split()
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                ROOT / name, source / target
            )
    elif instruction == "RUN" and arguments.startswith("uv "):
        subprocess.run([*arguments.split(), "--quiet"], cwd=source, env=variables, check=True)


def _install_and_smoke_test(requirement: str, directory: Path) -> None:
    installed = directory / "installed"
    subprocess.run(
        [UV, "venv", "--quiet", "--python", sys.executable, installed], cwd=directory, check=True
    )
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python", installed, requirement],
        cwd=directory,
        check=True,
    )
    variables = build_environment() | {"HOME": str(directory), "XDG_DATA_HOME": str(directory)}
    with run_server_command(
        [str(installed / "bin" / "draftwise"), "serve", "--port", "0"], variables, directory
    ) as server:
        _run_smoke_test(server.url)
    assert list(directory.rglob("draftwise.db"))


def _run_smoke_test(url: str) -> None:
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        assert client.post("/recommend", json=REQUEST_BODY).json()["recommendation"]["speedup"] > 1
        for path in ("/", "/docs", "/docs/assets/swagger-ui-bundle.js", "/readyz"):
            client.get(path).raise_for_status()


if __name__ == "__main__":
    for method in sys.argv[1:]:
        with TemporaryDirectory() as temporary_directory:
            {
                "wheel": check_wheel_install,
                "git": check_git_install,
                "image": check_dockerfile_steps,
            }[method](Path(temporary_directory))
        print(f"The {method} install passed.")
