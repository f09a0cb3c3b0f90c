"""Instances, and an operator's orders on them."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.text import capfirst

from fleet import clock, snapshot
from fleet.admin.base import column, machine_link
from fleet.admin.bulk import Order, bulk
from fleet.admin.current import current
from fleet.admin.served import ServedAdmin
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.models import Instance, policy_to_show
from fleet.operator.input_checks import Refused
from fleet.readouts import condition
from fleet.readouts.troubles import troubles
from fleet.rules.lifecycle import RUNNING, Kind
from fleet.templatetags.figures import NOTHING, dollars, per_thousand, when

PARTS = {
    None: ("pinned", "phase", "health", "vast_id", "machine", "gpu", "record", "layout", "ours", "end_reason"),
    "Work and money": ("proofs", "errors", "bench_rate", "dph", "dollars", "bandwidth_dollars", "all_in"),
    "Times": ("created_at", "live_at", "heartbeat_at", "proved_at", "held_since", "ends_at", "ended_at"),
}
WORKED_OUT = ("health", "gpu", "all_in")


class PinForm(forms.ModelForm):  # type: ignore[type-arg]
    """A form that was left open must not undo a pin that was set meanwhile."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.fields.values():
            field.show_hidden_initial = True

    def clean(self) -> dict[str, Any]:
        return {**self.cleaned_data, "moved": self.has_changed()}


def _troubles() -> dict[int, str]:
    return troubles(snapshot.load(clock.now(), policy_to_show()))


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
    form = PinForm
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
        *("name", "state", machine_link(), "gpu", "dph", "proofs", "errors", "all_in"),
        *(column("created_at", "rented", when), "console"),
    )
    list_filter = (
        current(
            current=("Present", lambda rows, now: rows.present()),
            unhealthy=("Unhealthy", lambda rows, now: rows.filter(pk__in=_troubles())),
        ),
        *("phase", "ours", "pinned", "layout", "gpu_name"),
    )
    labels = {
        "created_at": "rented",
        "live_at": "joined the cluster",
        "heartbeat_at": "last heartbeat",
        "proved_at": "last proof",
        "ends_at": "contract ends",
        "shown": "what Vast.ai shows",
        "report": "its last report",
        "id": "row",
    }
    search_fields = ("vast_id", "machine__id", "gpu_name", "label", "curio_address", "end_reason")

    def console_path(self, instance: Instance) -> str:
        return f"/instances/{instance.vast_id}" if instance.vast_id else ""

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        page, wrong = super().get_changelist_instance(request), _troubles()
        for instance in page.result_list:
            instance.trouble = wrong.get(instance.pk, "")
        return page

    @admin.display(description="instance", ordering="vast_id")
    def name(self, instance: Instance) -> str:
        return str(instance.vast_id or "no id yet")

    @admin.display(ordering="phase")
    def state(self, instance: Any) -> str:
        state = (
            condition.of_row(instance, clock.now()).word
            + ", pinned" * instance.pinned
            + ", not ours" * (not instance.ours)
        )
        return format_html('{}<div class="trouble">{}</div>', state, instance.trouble)

    def health(self, instance: Instance) -> str:
        judged = instance.ours and instance.phase in RUNNING
        unheard = condition.of_row(instance, clock.now()) == condition.NOT_HEARD
        otherwise = "Curio has not heard from it lately." if unheard else "No fault is known." if judged else NOTHING
        return _troubles().get(instance.pk, otherwise)

    @admin.display(description="GPU", ordering="gpu_name")
    def gpu(self, instance: Instance) -> str:
        return f"{instance.num_gpus}× {instance.gpu_name}"

    @admin.display(description="all-in per 1,000")
    def all_in(self, instance: Instance) -> str:
        return per_thousand(instance.cost_per_proof)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [*super().get_readonly_fields(request, obj), *WORKED_OUT]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        placed = {name for names in PARTS.values() for name in names}
        rest = [name for name in self.get_readonly_fields(request, obj) if name not in placed]
        parts = [(title, {"fields": names}) for title, names in PARTS.items()]
        return [*parts, ("Everything else", {"fields": rest, "classes": ["collapse"]})]

    def serve(self, request: HttpRequest, row: Instance, typed: dict[str, Any]) -> Instance:
        row.refresh_from_db()
        if typed["moved"]:
            self.message_user(
                request, f"{capfirst(str(row))}: {orders.pin(row, typed['pinned'], request.user.get_username())}"
            )
        else:
            self.message_user(request, "Nothing was changed.", messages.INFO)
        return row

    def response_change(self, request: HttpRequest, obj: Instance) -> HttpResponse:
        """`serve` has given the receipt, in place of Django's "changed successfully"."""
        if "_continue" in request.POST:
            return redirect(request.get_full_path())
        return self.response_post_save_change(request, obj)
