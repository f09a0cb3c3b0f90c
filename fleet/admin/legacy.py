from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin, excerpt
from fleet.models import ImportedRow


@admin.register(ImportedRow)
class ImportedRowAdmin(ReadOnlyAdmin):
    list_display = ("id", "table", excerpt("values"), "imported_at")
    list_filter = ("table",)
    search_fields = ("key",)
