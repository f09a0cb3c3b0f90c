from django.apps import AppConfig
from django.db import connection


class ProofherdConfig(AppConfig):
    name = "proofherd"

    def ready(self) -> None:
        from proofherd import database

        if connection.vendor == "sqlite":
            database.switch_to_wal(connection.settings_dict["NAME"])
