"""Instances, and an operator's orders on them."""

from functools import partial
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from fleet.admin.base import column, machine_link
from fleet.admin.bulk import Order, bulk
from fleet.admin.served import ServedAdmin
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.models import Instance
from fleet.operator.input_checks import Refused
from fleet.rules.lifecycle import Kind
from fleet.templatetags.figures import ago, dollars, per_thousand

MAIN = (
    *("pinned", "phase", "vast_id", "machine", "record", "layout", "restraint", "held_since"),
    *("dph", "proofs", "errors", "dollars", "end_reason"),
)


def _pin(pinned: bool, instance: Instance, author: str, typed: dict[str, Any]) -> str:
    return orders.pin(instance, pinned, author)


def _order(kind: Kind, instance: Instance, author: str, typed: dict[str, Any]) -> orders.Answer:
    if not instance.vast_id:
        raise Refused("Vast.ai has not confirmed it yet.")
    return orders.change(connect(), kind, instance.vast_id, orders.Word(author, **typed))


def _preview(kind: Kind, instances: list[Instance]) -> previews.Effect:
    return previews.of_order(kind, [instance.vast_id for instance in instances if instance.vast_id])


def _describe(instance: Instance) -> str:
    state = f"{instance.phase}{', pinned' * instance.pinned}"
    return f"{instance}: {instance.num_gpus}× {instance.gpu_name}, {dollars(instance.dph)}/h, {state}"


@admin.register(Instance)
class InstanceAdmin(ServedAdmin):
    editable = ("pinned",)
    actions = (
        bulk("pin", "Pin", partial(_pin, True)),
        bulk("unpin", "Unpin", partial(_pin, False)),
        *(
            bulk(
                kind.value,
                label,
                partial(_order, kind),
                Order,
                warning,
                gated=True,
                describe=_describe,
                preview=partial(_preview, kind),
            )
            for kind, (label, warning) in orders.ORDERS.items()
        ),
    )
    list_display = (
        *("__str__", "phase", machine_link(), "gpu_name", column("dph", "$/h"), "proofs", "errors"),
        column("cost_per_proof", "all-in per 1,000", per_thousand, sorts=False),
        column("created_at", "rented", ago),
        column("pinned", "pin", lambda pinned: "pinned" if pinned else ""),
        "console",
    )
    list_filter = ("phase", "ours", "pinned", "layout", "gpu_name")
    search_fields = ("vast_id", "machine__id", "label", "curio_address", "end_reason")

    def console_path(self, instance: Instance) -> str:
        return f"/instances/{instance.vast_id}" if instance.vast_id else ""

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        rest = [name for name in self.get_readonly_fields(request, obj) if name not in MAIN]
        return [(None, {"fields": MAIN}), ("Everything else", {"fields": rest, "classes": ["collapse"]})]

    def serve(self, request: HttpRequest, row: Instance, typed: dict[str, Any]) -> Instance:
        row.refresh_from_db()
        if row.pinned != typed["pinned"]:
            orders.pin(row, typed["pinned"], request.user.get_username())
        return row
