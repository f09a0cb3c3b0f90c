"""Says in one line why our own database cannot be used."""

from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor


def problem() -> str | None:
    try:
        executor = MigrationExecutor(connection)
        pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
    except Error as error:
        cause = str(error).strip().partition("\n")[0]
        if connection.vendor == "sqlite":
            name = connection.settings_dict["NAME"]
            return f"Cannot use the database {name}: {cause}. Check the file, its permissions and the free space."
        return f"Cannot use the database at DATABASE_URL: {cause}. Check the address, and that the server is running."
    return "The database is new or out of date. Run `proofherd migrate`." if pending else None
