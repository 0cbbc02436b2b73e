# Install with: uv run --group dev pre-commit install
# The hooks are local, so they use the tool versions in uv.lock, as CI does.
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run --locked --group dev ruff check --fix
        language: system
        types: [python]
        require_serial: true
        stages: [pre-commit]
      - id: ruff-format
        name: ruff format
        entry: uv run --locked --group dev ruff format
        language: system
        types: [python]
        require_serial: true
        stages: [pre-commit]
      - id: lint-and-types
        name: ruff, import-linter and mypy
        entry: scripts/check lint types
        language: system
        pass_filenames: false
        stages: [pre-push]
