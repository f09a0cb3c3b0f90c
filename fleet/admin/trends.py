from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin, column
from fleet.models import Trend


@admin.register(Trend)
class TrendAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "arriving", "done", "live", "booting", "wanted", column("dph", "$/h"))
