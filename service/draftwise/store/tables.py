"""The table definitions. Most rows hold one pydantic model as a JSON document."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(column_0_label)s",
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _build_string_type(length: int) -> String:
    """Return a string type that sorts bytewise on PostgreSQL, as on SQLite, whatever the locale."""
    return String(length).with_variant(String(length, collation="C"), "postgresql")


def _define_entry_table(name: str) -> Table:
    """Define a table keyed by name and `builtin`, so built-in and user entries never collide."""
    return Table(
        name,
        metadata,
        Column("name", _build_string_type(200), primary_key=True),
        Column("builtin", Boolean, primary_key=True),
        Column("document", JSON, nullable=False),
    )


models = _define_entry_table("models")
gpus = _define_entry_table("gpus")
drafters = _define_entry_table("drafters")

acceptance_figures = Table(
    "acceptance_figures",
    metadata,
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("document", JSON, nullable=False),
)

# A calibration is never changed or removed, so that a request can pin it.
calibrations = Table(
    "calibrations",
    metadata,
    Column("id", _build_string_type(255), primary_key=True),
    Column("builtin", Boolean, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("document", JSON, nullable=False),
)

# The samples of a user calibration, as zlib-compressed JSON. `digest` detects duplicates.
calibration_samples = Table(
    "calibration_samples",
    metadata,
    Column(
        "calibration_id", _build_string_type(255), ForeignKey("calibrations.id"), primary_key=True
    ),
    Column("digest", String(64), nullable=False, index=True),
    Column("content", LargeBinary, nullable=False),
    Column("report", JSON, nullable=False),
)

observations = Table(
    "observations",
    metadata,
    Column("id", _build_string_type(64), primary_key=True),
    Column("scope", String(200), nullable=False, index=True),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("document", JSON, nullable=False),
)

# `gpu` is empty for an engine's analytic default.
active_calibrations = Table(
    "active_calibrations",
    metadata,
    Column("gpu", String(200), primary_key=True),
    Column("engine", String(32), primary_key=True),
    Column(
        "calibration_id", _build_string_type(255), ForeignKey("calibrations.id"), nullable=False
    ),
)

# One counter per partition, incremented by every write, tells a replica what to reload.
revisions = Table(
    "revisions",
    metadata,
    Column("part", String(32), primary_key=True),
    Column("revision", Integer, nullable=False),
)

# One row: the built-in catalog that was seeded last, and the release that it came with.
seeded_catalog = Table(
    "seeded_catalog",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("release", String(64), nullable=False),
)
