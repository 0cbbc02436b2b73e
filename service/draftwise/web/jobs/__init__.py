"""The registry of jobs, in the order of the navigation bar."""

from collections.abc import Mapping
from importlib import import_module

from draftwise.web.job import DEFAULT_JOB_NAME, Job

_MODULE_NAMES = (
    "recommend",
    "cost",
    "simulate",
    "diagnose",
    "codesign",
    "training",
    "monitor",
)
JOBS: dict[str, Job] = {name: import_module(f"{__name__}.{name}").JOB for name in _MODULE_NAMES}


def infer_job(parameters: Mapping[str, str]) -> Job:
    """Return the job for `parameters` sent to /.

    It is the one that `question` names, else the first with a parameter that the default job lacks.
    """
    default = JOBS[DEFAULT_JOB_NAME]
    names = {name for name, text in parameters.items() if text} - default.layout.fields.keys()
    matches = (job for job in JOBS.values() if names & job.layout.fields.keys())
    return JOBS.get(parameters.get("question", "")) or next(matches, default)
