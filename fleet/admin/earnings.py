"""What the proof market has paid. People only read it."""

from django.contrib import admin

from curio.payments import LAST_NONCE
from fleet.admin.base import ReadOnlyAdmin, column
from fleet.models import MarketWork, NonceGap, Payment, Takings, Wallet
from fleet.templatetags.figures import dollars

admin.site.register(
    Wallet, ReadOnlyAdmin, list_display=("__str__", "settled_nonce", "settled_at"), search_fields=("id",)
)


@admin.register(NonceGap)
class NonceGapAdmin(ReadOnlyAdmin):
    formats = {"high": lambda high: "no end" if high == LAST_NONCE else str(high)}
    list_display = ("__str__", "high", "checked_at")
    search_fields = ("wallet",)


@admin.register(Payment)
class PaymentAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "at", "atto", "price", "step")
    sortable_by = ("at", "step")  # An amount is stored as text.
    list_filter = ("step", "at")
    list_select_related = ("takings",)
    ordering = ("-at",)
    search_fields = ("wallet__exact", "nonce__exact")

    @admin.display(description="price of a FIL")
    def price(self, payment: Payment) -> str:
        return dollars(payment.takings.fil_usd if payment.takings else None)


@admin.register(Takings)
class TakingsAdmin(ReadOnlyAdmin):
    list_display = ("hour", "atto", "fil_usd", "payments", "challenges")
    sortable_by = ("hour", "fil_usd", "payments", "challenges")
    list_filter = ("hour",)
    ordering = ("-hour",)


@admin.register(MarketWork)
class MarketWorkAdmin(ReadOnlyAdmin):
    list_display = ("day", "instance", column("units", "units", "{:,.1f}".format))
    list_filter = ("day",)
    list_select_related = ("instance",)
    ordering = ("-day",)
    search_fields = ("instance__vast_id", "instance__machine__id")
