"""Dumping and loading a database's rows as JSON, for any dialect and schema revision."""

import base64
from datetime import UTC, datetime

from sqlalchemy import Connection, DateTime, LargeBinary, MetaData, Table

from draftwise.store.database import open_database


def reflect_tables(connection: Connection) -> list[Table]:
    """Reflect the tables from the database, in dependency order."""
    metadata = MetaData()
    metadata.reflect(connection)
    return metadata.sorted_tables


def dump_rows(url: str) -> dict[str, list[dict]]:
    database = open_database(url)
    with database.connect() as connection:
        rows = {
            table.name: (
                connection.execute(table.select().order_by(*table.primary_key)).mappings().all()
            )
            for table in reflect_tables(connection)
        }
    database.dispose()
    return {
        name: [
            {column: _encode_value(value) for column, value in row.items()} for row in rows[name]
        ]
        for name in rows
    }


def load_rows(connection: Connection, rows: dict[str, list[dict]]) -> None:
    """Replace the contents of every table with `rows`."""
    for table in reflect_tables(connection):
        connection.execute(table.delete())
        for row in rows[table.name]:
            connection.execute(
                table.insert(), {name: _decode_value(table.c[name].type, row[name]) for name in row}
            )


def _encode_value(value):
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _decode_value(column_type, value):
    if isinstance(column_type, DateTime):
        return datetime.fromisoformat(value)
    return base64.b64decode(value) if isinstance(column_type, LargeBinary) else value
