"""The HTML pages, one for each job."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse

from draftwise.api.dependencies import CurrentStore
from draftwise.api.problems import HttpProblemError
from draftwise.api.workers.heavy_requests import MAX_LIGHT_BODY_BYTES, is_heavy_form
from draftwise.api.workers.pool import DEFAULT_QUEUE, SIMULATION_QUEUE, WorkerPool
from draftwise.core.errors import InvalidInputError
from draftwise.store.store import Store
from draftwise.web.answers.submission import Service
from draftwise.web.form.errors import FieldError
from draftwise.web.form.form import EXAMPLE, Form, decode_parameters
from draftwise.web.form.layout import PATH_PREFIX
from draftwise.web.form.messages import MessageFormatter
from draftwise.web.job import DEFAULT_JOB_NAME, Job
from draftwise.web.jobs import JOBS, infer_job
from draftwise.web.page import CONTENT_SECURITY_POLICY, RenderedPage, render_answer, render_page

_METHODS = ["GET", "HEAD", "POST"]
_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=_METHODS)
async def serve_default_page(request: Request, store: CurrentStore) -> Response:
    parameters = await _read_parameters(request)
    return await _serve_job(infer_job(parameters), parameters, request, store)


@router.api_route(PATH_PREFIX + "{name}", methods=_METHODS)
async def serve_page(name: str, request: Request, store: CurrentStore) -> Response:
    if name not in JOBS:
        raise HTTPException(404)
    return await _serve_job(JOBS[name], await _read_parameters(request), request, store)


async def _read_parameters(request: Request) -> dict[str, str]:
    if request.method == "POST":
        return await run_in_threadpool(decode_parameters, await request.body())
    return decode_parameters(request.scope["query_string"])


async def _serve_job(
    job: Job, parameters: dict[str, str], request: Request, store: Store
) -> Response:
    """Serve the page of `job`. A POST is redirected to its link, unless that would lose text."""
    is_post = request.method == "POST"
    form = await run_in_threadpool(Form.from_parameters, job.layout, parameters, private=is_post)
    service = Service(store.catalog, store.observations, str(request.base_url).rstrip("/"))
    if is_post and form.link and not form.has_pasted_text:
        return RedirectResponse(form.link, 303)
    if not is_post:
        # The navigation links send `edit`, which asks for the form without an answer.
        is_blank = not form.inputs
        form = Form.from_parameters(job.layout, EXAMPLE) if is_blank else form
        if "edit" in parameters or (is_blank and job.name != DEFAULT_JOB_NAME):
            return _build_response(await run_in_threadpool(render_page, job, form, service))
    return await _answer_form(job, form, request, service)


async def _answer_form(job: Job, form: Form, request: Request, service: Service) -> Response:
    """Render the answer to `form`, in the worker pool if it is heavy or starts a simulation."""

    async def reject(message: str) -> Response:
        errors = {"": FieldError(message)}
        return _build_response(
            await run_in_threadpool(render_page, job, form, service, errors=errors)
        )

    pool: WorkerPool | None = request.app.state.worker_pool
    body = await request.body()
    # Another site can send a browser here with a link or a form, but not to POST /simulate.
    is_same_origin = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    if job.is_simulation and not (request.method == "POST" and is_same_origin):
        return await reject(
            f"A simulation starts only from this page. Check the form, and press {job.action}."
        )
    is_heavy = job.is_simulation or job.is_heavy or len(body) > MAX_LIGHT_BODY_BYTES
    if pool and (is_heavy or is_heavy_form(form, service.scopes)):
        queue = SIMULATION_QUEUE if job.is_simulation else DEFAULT_QUEUE
        try:
            return await pool.serve_request(request, body, queue)
        # The page shows a full queue, a crash or a timeout, and keeps the pasted input.
        except HttpProblemError as error:
            return await reject(error.detail)
        except InvalidInputError as error:
            return await reject(MessageFormatter(form).format_error(error))
    return _build_response(await run_in_threadpool(render_answer, job, form, service))


def _build_response(page: RenderedPage) -> Response:
    return HTMLResponse(page.html, 422 if page.has_errors else 200, _HEADERS)
