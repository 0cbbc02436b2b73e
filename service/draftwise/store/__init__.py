"""The database: tables, migrations, seeding and loading."""
