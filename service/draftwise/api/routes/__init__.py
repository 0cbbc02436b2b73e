"""The routers, one for each resource, in Swagger UI's order."""

from draftwise.api.routes import (
    calibrations,
    codesign,
    drafters,
    gpus,
    health,
    models,
    observations,
    page,
    recommend,
    replay,
    simulate,
    sweep,
    timings,
    training,
)

ROUTERS = [
    resource.router
    for resource in (
        recommend,
        sweep,
        codesign,
        simulate,
        replay,
        training,
        timings,
        observations,
        models,
        gpus,
        drafters,
        calibrations,
        health,
        page,
    )
]
