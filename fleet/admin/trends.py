from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.readable import moment
from fleet.models import Trend
from fleet.models.trends import start_of


@admin.register(Trend)
class TrendAdmin(ReadOnlyAdmin):
    list_display = ("slot", "arriving", "done", "live", "booting", "wanted", "dph")
    labels = {"slot": "when"}
    formats = {"slot": lambda slot: moment(start_of(slot))}
