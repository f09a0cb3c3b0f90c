"""Changes of policy that begin or end by themselves."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.models import Override


@admin.register(Override)
class OverrideAdmin(ReadOnlyAdmin):
    list_display = ("setting", "value", "before", "author", "expires_at", "ended_at")
    list_filter = ("setting", ("ended_at", admin.EmptyFieldListFilter))
    search_fields = ("setting", "value", "author")
