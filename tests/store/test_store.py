import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select, update

from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.request import RecommendRequest
from draftwise.store import tables
from draftwise.store.seed import seed_catalog
from draftwise.store.store import Store
from tests.request_builders import build_request, get_recommendation
from tests.store import killed_writer

REQUEST = RecommendRequest.model_validate(build_request())


@pytest.fixture
def store(any_database_url):
    opened = Store(any_database_url)
    yield opened
    opened.close()


def test_migrations_match_table_definitions(store):
    with store.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_stored_catalog_predicts_like_builtin(store):
    assert recommend(REQUEST, store.catalog) == get_recommendation()


def test_predictions_use_stored_calibration(store, any_database_url):
    before = recommend(REQUEST, store.catalog)
    row = tables.calibrations.c.id == before.evidence.calibrations[0]
    with store.begin_write("calibrations") as connection:
        document = connection.scalar(select(tables.calibrations.c.document).where(row))
        document["gemm"]["bf16"]["memory_efficiency"] /= 2
        connection.execute(update(tables.calibrations).where(row).values(document=document))
    restarted = Store(any_database_url)
    assert recommend(REQUEST, restarted.catalog).baseline.step_ms > 1.5 * before.baseline.step_ms
    restarted.close()


def test_reseeding_keeps_old_calibrations_pinnable(store):
    old = recommend(REQUEST, store.catalog)
    catalog = load_builtin_catalog()
    newer = [
        calibration.model_copy(update={"source": "newer tables"}).assign_content_id()
        for calibration in catalog.calibrations
    ]
    with store.begin_write("catalog") as connection:
        seed_catalog(connection, replace(catalog, calibrations=newer))
    assert recommend(REQUEST, store.catalog).evidence.calibrations != old.evidence.calibrations
    assert (
        recommend(
            REQUEST.model_copy(update={"calibration": old.evidence.calibrations[0]}), store.catalog
        )
        == old
    )


def test_names_sort_bytewise(store):
    with store.database.connect() as connection:
        names = list(
            connection.scalars(select(tables.models.c.name).order_by(tables.models.c.name))
        )
    assert names == sorted(names)


def test_concurrent_writes_are_serialized(store):
    def append_row(_):
        with store.begin_write("observations") as connection:
            last = max(connection.scalars(select(table.c.position)))
            connection.execute(insert(table).values(position=last + 1, document={}))
        return last

    table = tables.acceptance_figures
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(append_row, range(12)))) == 12


def test_killed_writer_rolls_back_and_releases_lock(store, any_database_url):
    before = store.catalog.gpus
    killed = subprocess.run([sys.executable, killed_writer.__file__, any_database_url])
    assert killed.returncode == -signal.SIGKILL
    with store.begin_write("catalog"):
        pass
    assert store.is_reachable
    assert store.catalog.gpus == before


def test_worker_is_notified_of_write(database_url, tmp_path):
    writer, other_worker = Store(database_url, tmp_path), Store(database_url, tmp_path)
    with writer.begin_write("observations"):
        assert not other_worker.has_unseen_write
    assert other_worker.has_unseen_write
    other_worker.refresh()
    assert not other_worker.has_unseen_write
