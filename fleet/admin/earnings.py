"""What the proof market has paid. People only read it."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin, column
from fleet.models import MarketWork, NonceGap, Payment, Takings, Wallet
from fleet.money.earnings import as_fil

FIL = column("atto", "FIL", lambda atto: as_fil(int(atto)), sorts=False)

admin.site.register(
    Wallet, ReadOnlyAdmin, list_display=("__str__", "settled_nonce", "settled_at"), search_fields=("id",)
)
admin.site.register(NonceGap, ReadOnlyAdmin, list_display=("__str__", "high", "checked_at"), search_fields=("wallet",))


@admin.register(Payment)
class PaymentAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "at", FIL, "takings__fil_usd", "step")
    list_filter = ("step", "at")
    list_select_related = ("takings",)
    ordering = ("-at",)
    search_fields = ("wallet__exact", "nonce__exact")
    show_full_result_count = False


@admin.register(Takings)
class TakingsAdmin(ReadOnlyAdmin):
    list_display = ("hour", FIL, "fil_usd", "payments", "challenges")
    list_filter = ("hour",)
    ordering = ("-hour",)


@admin.register(MarketWork)
class MarketWorkAdmin(ReadOnlyAdmin):
    list_display = ("day", "instance", column("units", "units", "{:,.1f}".format))
    list_filter = ("day",)
    list_select_related = ("instance",)
    ordering = ("-day",)
    search_fields = ("instance__vast_id", "instance__machine__id")
