"""Call the service at --url, and raise the same errors as the local service."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from draftwise.cli.errors import UnavailableError
from draftwise.cli.progress import show_progress
from draftwise.client import (
    CalibrationAnswer,
    CalibrationExport,
    CalibrationRequest,
    Client,
    ClientError,
    History,
    ListedDrafter,
    ListedGpu,
    ListedModel,
    ObservationAnswer,
    ObservationRequest,
    ProblemError,
    RecommendAnswer,
    RecommendRequest,
    SimulateAnswer,
    SimulateRequest,
    SweepAnswer,
    SweepRequest,
    TrainingAnswer,
    TrainingRequest,
)
from draftwise.core.errors import DraftwiseError, InvalidInputError, UnknownNameError
from draftwise.core.hardware.gpu import Gpu
from draftwise.schema.codesign import CodesignAnswer, CodesignRequest

_INVALID_INPUT_STATUSES = (400, 409, 413, 422)


class RemoteService:
    def __init__(self, url: str) -> None:
        try:
            self._client = Client(url)
        except ClientError as error:
            raise InvalidInputError(f"Cannot use --url. {error}") from error

    def recommend(self, request: RecommendRequest) -> RecommendAnswer:
        with _translate_client_errors():
            return self._client.recommend(request)

    def sweep(self, request: SweepRequest) -> SweepAnswer:
        with _translate_client_errors():
            return self._client.sweep(request)

    def codesign(self, request: CodesignRequest) -> CodesignAnswer:
        with _translate_client_errors(), show_progress("Evaluating designs at the service"):
            return self._client.codesign(request)

    def training(self, request: TrainingRequest) -> TrainingAnswer:
        with _translate_client_errors():
            return self._client.training(request)

    def simulate(self, request: SimulateRequest) -> SimulateAnswer:
        with _translate_client_errors(), show_progress("Simulating at the service"):
            return self._client.simulate(request)

    def add_observation(self, request: ObservationRequest) -> ObservationAnswer:
        with _translate_client_errors():
            return self._client.add_observation(request)

    def add_observations(self, requests: Sequence[ObservationRequest]) -> None:
        for request in requests:
            self.add_observation(request)

    def list_histories(self, scope: str, deployment_name: str) -> list[History]:
        with _translate_client_errors():
            return self._client.histories(scope=scope, deployment_name=deployment_name)

    def list_entries(
        self, kind: str, search: str | None
    ) -> list[ListedModel | ListedGpu | ListedDrafter]:
        with _translate_client_errors():
            return list(getattr(self._client, kind)(search=search))

    def get_gpu(self, name: str) -> Gpu:
        with _translate_client_errors():
            return self._client.gpu(name)

    def add_calibration(self, request: CalibrationRequest) -> CalibrationAnswer:
        with _translate_client_errors():
            return self._client.add_calibration(request)

    def import_calibration(self, export: CalibrationExport) -> CalibrationAnswer:
        with _translate_client_errors():
            return self._client.import_calibration(export)


@contextmanager
def _translate_client_errors() -> Iterator[None]:
    try:
        yield
    except ProblemError as problem:
        raise _convert_problem(problem) from problem
    except ClientError as error:
        raise UnavailableError(str(error)) from error


def _convert_problem(problem: ProblemError) -> DraftwiseError:
    if problem.type.endswith(":unknown-name"):
        return _build_first_error(UnknownNameError, problem)
    if problem.status == 401:
        return UnavailableError(
            "The service needs a valid key. Set DRAFTWISE_API_KEY to one of its keys."
        )
    if problem.status == 404:
        return UnavailableError(
            "The address has no such route. Give --url without a path of the API."
        )
    if problem.status not in _INVALID_INPUT_STATUSES:
        return UnavailableError(problem.detail)
    return _build_first_error(InvalidInputError, problem)


def _build_first_error(error_class: type[DraftwiseError], problem: ProblemError) -> DraftwiseError:
    """Return the first of `problem.errors`, or else its detail, as an `error_class`."""
    if not problem.errors:
        return error_class(problem.cause or problem.detail, remedy=problem.remedy)
    first = problem.errors[0]
    return error_class(
        first.cause,
        first.field,
        remedy=first.remedy,
        suggestions=first.suggestions,
    )
