"""Where wrong passwords have come from lately."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.models import FailedLogin


@admin.register(FailedLogin)
class FailedLoginAdmin(ReadOnlyAdmin):
    list_display = ("at", "source")
    search_fields = ("source",)
