import threading
from typing import Any

from django.core.management import BaseCommand
from django.core.wsgi import get_wsgi_application

from fleet import clients
from fleet.nodes.keeper import Keeper
from proofherd.serve import processes


class Command(BaseCommand):
    help = "Keep an SSH link and a Curio node for each dedicated rental of this host, until stopped."

    def handle(self, *args: Any, **options: Any) -> None:
        clients.connect_without_curio()  # This command attaches our SSH keys to rentals, so it needs the Vast.ai key.
        stop = threading.Event()
        with processes.on_stop(lambda _: stop.set()):
            Keeper(get_wsgi_application()).run(stop)
