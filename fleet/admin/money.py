"""The ledger, and what Vast.ai says about the account's money. People only read it."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin, column
from fleet.models import Balance, Bill, Spend, TopUp


@admin.register(Bill)
class BillAdmin(ReadOnlyAdmin):
    list_display = ("vast_id", column("total", "charged"), column("others", "while not ours"), "checked_at", "dispute")
    list_filter = (("dispute", admin.EmptyFieldListFilter),)
    ordering = ("-vast_id",)
    search_fields = ("vast_id", "dispute")


@admin.register(Balance)
class BalanceAdmin(ReadOnlyAdmin):
    list_display = ("__str__", column("credit", "credit"))
    list_filter = ("at",)
    ordering = ("-at",)


@admin.register(TopUp)
class TopUpAdmin(ReadOnlyAdmin):
    list_display = ("__str__", column("amount", "amount"))
    list_filter = ("at",)
    ordering = ("-at",)


@admin.register(Spend)
class SpendAdmin(ReadOnlyAdmin):
    list_display = (
        *("__str__", "instance", "proofs"),
        *(column(name, name) for name in ("boot", "work", "busy", "disk", "bandwidth")),
    )
    list_filter = ("hour", "instance__gpu_name")
    list_select_related = ("instance",)
    ordering = ("-hour",)
    search_fields = ("instance__vast_id", "instance__machine__id")
