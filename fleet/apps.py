from django.apps import AppConfig
from django.db.models.signals import pre_migrate

from fleet.upgrades import keep_first_filter


class FleetConfig(AppConfig):
    name = "fleet"

    def ready(self) -> None:
        pre_migrate.connect(keep_first_filter, sender=self)
