"""A typed client of the HTTP API.

The names in `__all__` are Draftwise's whole public Python interface.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote

import httpx

from draftwise.client.errors import ClientError, ProblemError, UnreachableError
from draftwise.client.transport import Response, Transport
from draftwise.core.values import ResponseWarning
from draftwise.schema.answer import Alternative, RecommendAnswer
from draftwise.schema.assessment import Assessment
from draftwise.schema.calibrations import (
    CalibrationAnswer,
    CalibrationDetail,
    CalibrationExport,
    CalibrationRequest,
)
from draftwise.schema.codesign import CodesignAnswer, CodesignRequest
from draftwise.schema.diagnosis import ObservationAnswer
from draftwise.schema.entries import ListedDrafter, ListedGpu, ListedModel
from draftwise.schema.history import History
from draftwise.schema.listings import CalibrationSummary, Page
from draftwise.schema.observations import Observation, ObservationRequest
from draftwise.schema.replay import ReplayAnswer, ReplayRequest
from draftwise.schema.request import RecommendRequest
from draftwise.schema.simulation import SimulateAnswer, SimulateRequest
from draftwise.schema.sweep import SweepAnswer, SweepRequest
from draftwise.schema.timings import Timings, TimingsRequest
from draftwise.schema.training import TrainingAnswer, TrainingOption, TrainingRequest

__all__ = [
    "Alternative",
    "Assessment",
    "CalibrationAnswer",
    "CalibrationDetail",
    "CalibrationExport",
    "CalibrationRequest",
    "CalibrationSummary",
    "Client",
    "ClientError",
    "CodesignAnswer",
    "CodesignRequest",
    "History",
    "ListedDrafter",
    "ListedGpu",
    "ListedModel",
    "Observation",
    "ObservationAnswer",
    "ObservationRequest",
    "ProblemError",
    "RecommendAnswer",
    "RecommendRequest",
    "ReplayAnswer",
    "ReplayRequest",
    "ResponseWarning",
    "SimulateAnswer",
    "SimulateRequest",
    "SweepAnswer",
    "SweepRequest",
    "Timings",
    "TimingsRequest",
    "TrainingAnswer",
    "TrainingOption",
    "TrainingRequest",
    "UnreachableError",
]

_LONG_REQUEST_TIMEOUT_S = 600

_Json = Mapping[str, Any]


class Client:
    """An HTTP client. Pass each request as one of this module's types, or as a dict of its JSON.

    `api_key` defaults to `DRAFTWISE_API_KEY`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout_s: float = 60,
        retries: int = 3,
    ) -> None:
        self._transport = Transport(url, api_key, timeout_s, retries)

    def __repr__(self) -> str:
        return f"Client({self._transport.display_url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def recommend(self, request: RecommendRequest | _Json) -> RecommendAnswer:
        return self._transport.fetch_json(RecommendAnswer, "POST", "/recommend", request)

    def sweep(self, request: SweepRequest | _Json) -> SweepAnswer:
        return self._transport.fetch_json(SweepAnswer, "POST", "/sweep", request)

    def codesign(self, request: CodesignRequest | _Json) -> CodesignAnswer:
        return self._transport.fetch_json(
            CodesignAnswer, "POST", "/codesign", request, _LONG_REQUEST_TIMEOUT_S
        )

    def simulate(self, request: SimulateRequest | _Json) -> SimulateAnswer:
        return self._transport.fetch_json(
            SimulateAnswer, "POST", "/simulate", request, _LONG_REQUEST_TIMEOUT_S
        )

    def training(self, request: TrainingRequest | _Json) -> TrainingAnswer:
        return self._transport.fetch_json(
            TrainingAnswer, "POST", "/training", request, _LONG_REQUEST_TIMEOUT_S
        )

    def replay(self, request: ReplayRequest | _Json) -> ReplayAnswer:
        return self._transport.fetch_json(
            ReplayAnswer, "POST", "/replay", request, _LONG_REQUEST_TIMEOUT_S
        )

    def timings(self, request: TimingsRequest | _Json) -> Timings:
        return self._transport.fetch_json(Timings, "POST", "/timings", request)

    def models(self, *, search: str | None = None) -> list[ListedModel]:
        return list(self._iter_pages(Page[ListedModel], "/models", search=search))

    def drafters(self, *, search: str | None = None) -> list[ListedDrafter]:
        return list(self._iter_pages(Page[ListedDrafter], "/drafters", search=search))

    def gpus(self, *, search: str | None = None) -> list[ListedGpu]:
        return list(self._iter_pages(Page[ListedGpu], "/gpus", search=search))

    def gpu(self, name: str) -> ListedGpu:
        return self._transport.fetch_json(ListedGpu, "GET", f"/gpus/{_quote_path_segment(name)}")

    def add_observation(self, request: ObservationRequest | _Json) -> ObservationAnswer:
        return self._transport.fetch_json(ObservationAnswer, "POST", "/observations", request)

    def observations(self, *, scope: str | None = None) -> list[Observation]:
        return list(self._iter_pages(Page[Observation], "/observations", scope=scope))

    def histories(
        self, *, scope: str | None = None, deployment_name: str | None = None
    ) -> list[History]:
        path = "/observations/history"
        return list(
            self._iter_pages(Page[History], path, scope=scope, deployment_name=deployment_name)
        )

    def observation(self, id: str) -> Observation:
        return self._transport.fetch_json(
            Observation, "GET", f"/observations/{_quote_path_segment(id)}"
        )

    def delete_observation(self, id: str) -> None:
        self._transport.send_request("DELETE", f"/observations/{_quote_path_segment(id)}")

    def add_calibration(self, request: CalibrationRequest | _Json) -> CalibrationAnswer:
        return self._transport.fetch_json(
            CalibrationAnswer, "POST", "/calibrations", request, _LONG_REQUEST_TIMEOUT_S
        )

    def calibrations(
        self, *, gpu: str | None = None, engine: str | None = None, in_use: bool = False
    ) -> list[CalibrationSummary]:
        filters = {"gpu": gpu, "engine": engine, "in_use": "true" if in_use else None}
        return list(self._iter_pages(Page[CalibrationSummary], "/calibrations", **filters))

    def calibration(self, id: str) -> CalibrationDetail:
        return self._transport.fetch_json(
            CalibrationDetail, "GET", f"/calibrations/{_quote_path_segment(id)}"
        )

    def activate_calibration(self, id: str, *, gpu: str | None = None) -> CalibrationSummary:
        query = f"?{httpx.QueryParams(gpu=gpu)}" if gpu else ""
        return self._transport.fetch_json(
            CalibrationSummary, "POST", f"/calibrations/{_quote_path_segment(id)}/activate{query}"
        )

    def deactivate_calibration(self, id: str) -> CalibrationSummary:
        return self._transport.fetch_json(
            CalibrationSummary, "POST", f"/calibrations/{_quote_path_segment(id)}/deactivate"
        )

    def export_calibration(self, id: str) -> CalibrationExport:
        return self._transport.fetch_json(
            CalibrationExport, "GET", f"/calibrations/{_quote_path_segment(id)}/export"
        )

    def import_calibration(self, export: CalibrationExport | _Json) -> CalibrationAnswer:
        return self._transport.fetch_json(
            CalibrationAnswer, "POST", "/calibrations/import", export, _LONG_REQUEST_TIMEOUT_S
        )

    def _iter_pages(
        self, response_class: type[Page[Response]], path: str, **filters: str | None
    ) -> Iterator[Response]:
        """Yield the items of every page of `path`."""
        params, offset = {name: value for name, value in filters.items() if value is not None}, 0
        while True:
            page = self._transport.fetch_json(
                response_class, "GET", f"{path}?{httpx.QueryParams(**params, offset=offset)}"
            )
            yield from page.items
            offset += len(page.items)
            if not page.items or offset >= page.total:
                return


def _quote_path_segment(id: str) -> str:
    return quote(id, safe="")
