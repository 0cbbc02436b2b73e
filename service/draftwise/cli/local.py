"""Handle requests in this process, with the database that `draftwise serve` would use."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from draftwise.catalog.catalog import Catalog, CatalogEntry
from draftwise.catalog.search import search_entries
from draftwise.cli.errors import UnavailableError
from draftwise.cli.progress import show_progress
from draftwise.core.errors import UnknownNameError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.message_templates import Part
from draftwise.schema.answer import RecommendAnswer
from draftwise.schema.observations import Observation, ObservationRequest
from draftwise.schema.request import RecommendRequest
from draftwise.settings import read_settings

if TYPE_CHECKING:
    from draftwise.schema.calibrations import (
        CalibrationAnswer,
        CalibrationExport,
        CalibrationRequest,
    )
    from draftwise.schema.codesign import CodesignAnswer, CodesignRequest
    from draftwise.schema.diagnosis import ObservationAnswer
    from draftwise.schema.history import History
    from draftwise.schema.simulation import SimulateAnswer, SimulateRequest
    from draftwise.schema.sweep import SweepAnswer, SweepRequest
    from draftwise.schema.training import TrainingAnswer, TrainingRequest
    from draftwise.store.store import Store

Request = TypeVar("Request", bound=RecommendRequest)
Answer = TypeVar("Answer")


class LocalService:
    def __init__(self, *, reuses_snapshot: bool = False) -> None:
        """With `reuses_snapshot`, read the database once for all requests."""
        self._url = read_settings().database_url
        self._reuses_snapshot = reuses_snapshot
        self._snapshot: tuple[Catalog, Mapping[str, Sequence[Observation]]] | None = None
        self._cached: Mapping[str, Sequence[Observation]] = {}

    def recommend(self, request: RecommendRequest) -> RecommendAnswer:
        from draftwise.advisor.recommend import recommend

        return self._call_handler(recommend, request)

    def sweep(self, request: "SweepRequest") -> "SweepAnswer":
        from draftwise.advisor.sweep.answer import sweep

        return self._call_handler(sweep, request)

    def codesign(self, request: "CodesignRequest") -> "CodesignAnswer":
        from draftwise.advisor.codesign.answer import codesign

        with show_progress("Evaluating designs") as progress:
            return self._call_handler(partial(codesign, progress=progress), request)

    def simulate(self, request: "SimulateRequest") -> "SimulateAnswer":
        from draftwise.advisor.simulate.answer import simulate_request

        with show_progress("Simulating") as progress:
            return self._call_handler(partial(simulate_request, progress=progress), request)

    def training(self, request: "TrainingRequest") -> "TrainingAnswer":
        from draftwise.advisor.training.answer import plan_training

        return self._call_handler(plan_training, request)

    def add_observation(self, request: ObservationRequest) -> "ObservationAnswer":
        from draftwise.api.observing import observe_and_store

        with self._open_store() as store, _add_gpu_names_to_error(store.catalog):
            return observe_and_store(request, store)

    def add_observations(self, requests: Sequence[ObservationRequest]) -> None:
        from draftwise.api.observing import store_observations

        with self._open_store() as store:
            store_observations(requests, store)

    def list_histories(self, scope: str, deployment_name: str) -> "list[History]":
        from draftwise.advisor.history import build_histories

        catalog, observations = self._load_catalog_and_observations(scope)
        return build_histories(observations, catalog, deployment_name).items

    def list_entries(self, kind: str, search: str | None) -> Sequence[CatalogEntry]:
        catalog, _ = self._load_catalog_and_observations(None)
        return search_entries(getattr(catalog, kind), search)

    def get_gpu(self, name: str) -> Gpu:
        catalog, _ = self._load_catalog_and_observations(None)
        return catalog.get_gpu(name)

    def add_calibration(self, request: "CalibrationRequest") -> "CalibrationAnswer":
        from draftwise.calibration.calibrate import fit_calibration
        from draftwise.store.calibrations import add_calibration

        with self._open_store() as store:
            return add_calibration(store, partial(fit_calibration, request))

    def import_calibration(self, export: "CalibrationExport") -> "CalibrationAnswer":
        from draftwise.calibration.calibrate import verify_export
        from draftwise.store.calibrations import add_calibration

        with self._open_store() as store:
            return add_calibration(store, partial(verify_export, export))

    def _call_handler(
        self,
        handler: Callable[[Request, Catalog, Sequence[Observation]], Answer],
        request: Request,
    ) -> Answer:
        catalog, scope = self._load_catalog_and_observations(request.scope)
        with _add_gpu_names_to_error(catalog):
            return handler(request, catalog, scope)

    def _load_catalog_and_observations(
        self, scope: str | None
    ) -> tuple[Catalog, Sequence[Observation]]:
        if _is_missing_sqlite_file(self._url):
            from draftwise.catalog.builtin import load_builtin_catalog

            return load_builtin_catalog(), ()
        if self._snapshot is None or not self._reuses_snapshot:
            with self._open_store() as store:
                self._snapshot = store.catalog, store.observations
        catalog, observations = self._snapshot
        return catalog, observations.get(scope or "", ())

    @contextmanager
    def _open_store(self) -> Iterator["Store"]:
        from sqlalchemy.exc import SQLAlchemyError

        from draftwise.logs import redact_secrets
        from draftwise.store.database import (
            DatabaseUrlError,
            extract_passwords,
            format_driver_error,
        )
        from draftwise.store.store import Store
        from draftwise.store.upgrade import NewerDatabaseError

        secrets: list[str] = []
        try:
            secrets = extract_passwords(self._url)
            with closing(Store(self._url, cached=self._cached)) as store:
                yield store
                self._cached = store.observations
        except (SQLAlchemyError, OSError, DatabaseUrlError, NewerDatabaseError) as error:
            reason = redact_secrets(format_driver_error(error), secrets)
            raise UnavailableError(
                f"Cannot use the local database (DRAFTWISE_DATABASE_URL): {reason}"
            ) from error


def _is_missing_sqlite_file(url: str) -> bool:
    """Return whether `url` names an SQLite file that does not exist.

    It avoids SQLAlchemy, whose import takes a third of a local request's time.
    """
    file = re.match(r"sqlite[\w+]*:///([^?]+)", url)
    return file is not None and not any(
        Path(spelling).exists() for spelling in (file[1], unquote(file[1]))
    )


@contextmanager
def _add_gpu_names_to_error(catalog: Catalog) -> Iterator[None]:
    """Append the GPU names of `catalog` to an unknown-GPU error, as no server can list them."""
    try:
        yield
    except UnknownNameError as error:
        if error.field == "gpu":
            error.remedy += (Part(f" The catalog has {', '.join(g.name for g in catalog.gpus)}."),)
        raise
