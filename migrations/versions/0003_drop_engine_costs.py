"""Drop the calibrations' `engine_costs` column, which no prediction reads. Ids are unchanged."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    if op.get_bind().dialect.name != "sqlite":
        op.drop_column("calibrations", "engine_costs")
        return
    # SQLite before 3.35 has no DROP COLUMN. Alembic's batch mode fails on the foreign keys that
    # refer to this table, so it is recreated under the same name, with their check deferred.
    op.execute("PRAGMA defer_foreign_keys = ON")
    op.execute("CREATE TABLE saved AS SELECT id, builtin, created_at, document FROM calibrations")
    op.drop_table("calibrations")
    op.create_table(
        "calibrations",
        sa.Column("id", sa.String(255), primary_key=True),
        sa.Column("builtin", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("document", sa.JSON, nullable=False),
    )
    op.execute("INSERT INTO calibrations SELECT * FROM saved")
    op.drop_table("saved")
