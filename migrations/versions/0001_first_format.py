"""Create the tables of the catalog, the calibrations and the observations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _build_string_type(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def upgrade() -> None:
    for table in ("models", "gpus", "drafters"):
        op.create_table(
            table,
            sa.Column("name", _build_string_type(200), primary_key=True),
            sa.Column("builtin", sa.Boolean, primary_key=True),
            sa.Column("document", sa.JSON, nullable=False),
        )
    op.create_table(
        "acceptance_figures",
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("document", sa.JSON, nullable=False),
    )
    op.create_table(
        "calibrations",
        sa.Column("id", _build_string_type(255), primary_key=True),
        sa.Column("builtin", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("document", sa.JSON, nullable=False),
    )
    op.create_table(
        "calibration_samples",
        sa.Column(
            "calibration_id",
            _build_string_type(255),
            sa.ForeignKey("calibrations.id"),
            primary_key=True,
        ),
        sa.Column("digest", sa.String(64), nullable=False, index=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("report", sa.JSON, nullable=False),
    )
    op.create_table(
        "observations",
        sa.Column("id", _build_string_type(64), primary_key=True),
        sa.Column("scope", sa.String(200), nullable=False, index=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("document", sa.JSON, nullable=False),
    )
    op.create_table(
        "active_calibrations",
        sa.Column("gpu", sa.String(200), primary_key=True),
        sa.Column("engine", sa.String(32), primary_key=True),
        sa.Column(
            "calibration_id",
            _build_string_type(255),
            sa.ForeignKey("calibrations.id"),
            nullable=False,
        ),
    )
    op.create_table(
        "seeded_catalog",
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("release", sa.String(64), nullable=False),
    )
    revisions = op.create_table(
        "revisions",
        sa.Column("part", sa.String(32), primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.bulk_insert(
        revisions,
        [{"part": part, "revision": 0} for part in ("catalog", "calibrations", "observations")],
    )
