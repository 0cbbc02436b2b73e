"""Calls that return each route's answer for one request body."""

import json
from pathlib import Path

from draftwise.advisor.recommend import recommend
from draftwise.advisor.simulate.answer import simulate_request
from draftwise.advisor.sweep.answer import sweep
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.request import RecommendRequest
from draftwise.schema.simulation import SimulateRequest
from draftwise.schema.sweep import SweepRequest

INPUTS = Path(__file__).parent / "inputs"


def get_recommendation(body):
    return recommend(RecommendRequest.model_validate(body), load_builtin_catalog())


def get_simulation(body):
    return simulate_request(SimulateRequest.model_validate(body), load_builtin_catalog())


def get_sweep(body):
    return sweep(SweepRequest.model_validate(body), load_builtin_catalog())


def read_input(name):
    return (INPUTS / name).read_text()


def with_printed_command(body, launch):
    """Return `body` with the launch command in place of its model and deployment."""
    rest = {name: value for name, value in body.items() if name not in ("model", "deployment")}
    deployment = {"engine_version": launch.engine_version}
    command = {"command": json.dumps(launch.command), "command_files": launch.files or None}
    return rest | command | {"deployment": deployment}


def get_setting(choice):
    return choice.method, choice.checkpoint, choice.draft_length
