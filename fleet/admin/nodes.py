"""The dedicated layout's hosts and nodes."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.current import OfPresentInstances
from fleet.models import Node, NodeHost

admin.site.register(NodeHost, ReadOnlyAdmin, list_display=("name", "seen_at", "capacity", "curio_version", "problem"))


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = ("instance", "host", "link", "answers", "running", "cordoned", "trouble")
    list_filter = (OfPresentInstances, "host", "link", "running")
    labels = {"answers": "cuzk answers", "running": "Curio runs"}
    list_select_related = ("instance", "host")
    ordering = ("-instance_id",)
    search_fields = ("instance__vast_id",)
