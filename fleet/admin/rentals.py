"""Instances and machines."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from fleet import clock
from fleet.admin.base import PartlyEditableAdmin, ReadOnlyAdmin, column
from fleet.models import Instance, Machine, Offer, Record
from fleet.rules.state import Stance
from fleet.stances import set_stance
from fleet.templatetags.figures import ago, hours, per_thousand


@admin.register(Instance)
class InstanceAdmin(PartlyEditableAdmin):
    editable = ("pinned",)
    list_display = (
        *("vast_id", "phase", "machine_id", "gpu_name", column("dph", "$/h"), "proofs", "errors"),
        column("cost_per_proof", "per 1,000", per_thousand, sorts=False),
        column("created_at", "rented", ago),
        column("pinned", "pin", lambda pinned: "pinned" if pinned else ""),
    )
    list_filter = ("phase", "ours", "pinned", "gpu_name")
    search_fields = ("vast_id", "machine__id", "label", "curio_address", "end_reason")

    def save_model(self, request: HttpRequest, obj: Instance, form: Any, change: bool) -> None:
        if form.has_changed():
            obj.pinned_until_mapped = False  # The pin is the operator's own from now on.
            obj.save(update_fields=[*form.changed_data, "pinned_until_mapped"])


@admin.register(Machine)
class MachineAdmin(PartlyEditableAdmin):
    editable = ("stance", "stance_reason", "stance_expires_at")
    list_display = ("id", "location", "stance", "stance_reason", "stance_author", "failures", "avoid_until")
    list_filter = ("stance", "stance_by_operator")
    search_fields = ("id", "location", "stance_reason", "last_failure")

    def save_model(self, request: HttpRequest, obj: Machine, form: Any, change: bool) -> None:
        if form.has_changed():
            set_stance(
                obj.pk,
                Stance(obj.stance),
                obj.stance_reason,
                clock.now(),
                author=request.user.get_username(),
                by_operator=True,
                expires_at=obj.stance_expires_at,
            )


@admin.register(Record)
class RecordAdmin(ReadOnlyAdmin):
    list_display = (
        *("__str__", "proofs", "errors", column("busy_hours", "busy", hours)),
        *("boots", "failed_boots", "crashes", column("dollars", "spent")),
    )
    list_filter = ("gpu_name", "num_gpus")
    ordering = ("-proofs",)
    search_fields = ("machine__id", "gpu_name")


@admin.register(Offer)
class OfferAdmin(ReadOnlyAdmin):
    list_display = ("id", "machine_id", "gpu", "price", "disk_gb", "seen_at")
    list_filter = ("disk_gb",)
    search_fields = ("id", "machine_id", "row__gpu_name")

    @admin.display(description="GPU")
    def gpu(self, offer: Offer) -> str:
        typed = offer.typed()
        return f"{typed.num_gpus}× {typed.gpu_name}"

    def price(self, offer: Offer) -> str:
        return f"${offer.typed().dph:.2f}/h"
