"""Points Django, in this thread, at a database other than the tests' own."""

from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.db import connections
from django.db.utils import ConnectionHandler

from proofherd.config import parsing


@contextmanager
def using(place):
    """`place` is a home, for SQLite, or a PostgreSQL URL."""
    if isinstance(place, Path):
        place.mkdir(exist_ok=True)
        config = parsing.database({}, place)
        config["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    else:
        config = parsing.database({"DATABASE_URL": place}, None)
    usual, connections["default"] = connections["default"], ConnectionHandler({"default": config})["default"]
    ContentType.objects.clear_cache()
    try:
        yield
    finally:
        connections["default"].close()
        connections["default"] = usual
        ContentType.objects.clear_cache()


def every_table():
    """Each table's rows, as today's models read them."""
    return {
        model._meta.db_table: {row[model._meta.pk.attname]: row for row in model._base_manager.values()}
        for model in apps.get_models(include_auto_created=True)
    }
