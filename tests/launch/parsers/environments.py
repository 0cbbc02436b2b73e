"""A virtual environment for each engine: its wheel, PyTorch, and what needs no GPU."""

import re
import subprocess
import sys

TORCH = "torch==2.13.0"
_NOT_NEEDED = re.compile(
    r"torch|nvidia|flashinfer|tilelang|quack|humming|tokenspeed|pynv|cuda|sgl|instanttensor|fastsafe"
    r"|apache-tvm|timm|xgrammar|compressed-t|outlines==|kernels|modelscope|datasets|py-spy|tml-"
    r"|numba|ninja|opencv",
    re.IGNORECASE,
)
_REQUIREMENTS = "import sys, importlib.metadata as m; print(*m.requires(sys.argv[1]), sep='\\n')"


def ensure_environment(directory, engine, release):
    """Create the environment of `engine` at `release` if it is missing, and return its Python."""
    environment = directory / engine
    python, ready = environment / "bin" / "python", environment / f"ready-{release}"
    if ready.exists():
        return python
    subprocess.check_call([sys.executable, "-m", "venv", "--clear", environment])
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.check_call([*install, "--no-deps", f"{engine}=={release}"])
    lines = subprocess.check_output([python, "-c", _REQUIREMENTS, engine], text=True).splitlines()
    needed = [line for line in lines if "extra ==" not in line and not _NOT_NEEDED.match(line)]
    subprocess.check_call([*install, TORCH, "loguru", "dill", *needed])
    # These would bring another PyTorch.
    tensors = [line for line in lines if line.startswith("compressed-tensors")][:1]
    subprocess.check_call([*install, "--no-deps", "triton", *tensors])
    ready.touch()
    return python
