"""Move each calibration's `engine_costs` from its document to a separate column."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_CALIBRATIONS = sa.table(
    "calibrations",
    sa.column("id", sa.String),
    sa.column("document", sa.JSON),
    sa.column("engine_costs", sa.JSON),
)


def upgrade() -> None:
    # Every row gets a value, but SQLite cannot add NOT NULL without copying the whole table.
    op.add_column("calibrations", sa.Column("engine_costs", sa.JSON))
    connection = op.get_bind()
    rows = connection.execute(sa.select(_CALIBRATIONS.c.id, _CALIBRATIONS.c.document)).all()
    for calibration_id, document in rows:
        engine_costs = document.pop("engine_costs")
        connection.execute(
            _CALIBRATIONS.update()
            .where(_CALIBRATIONS.c.id == calibration_id)
            .values(document=document, engine_costs=engine_costs)
        )
