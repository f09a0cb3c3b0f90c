from django.apps import AppConfig
from django.db import connection
from django.db.backends.signals import connection_created


class ProofherdConfig(AppConfig):
    name = "proofherd"

    def ready(self) -> None:
        from proofherd.db import database

        if connection.vendor == "sqlite":
            database.switch_to_wal(connection.settings_dict["NAME"])
        else:
            from proofherd.db import sql_ascii

            connection_created.connect(sql_ascii.adapt)
