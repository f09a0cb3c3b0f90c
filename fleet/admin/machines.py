"""Machines, each with its stance, notes, record and rentals, and the offers that searches found."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet, Sum
from django.http import HttpRequest

from fleet import clock
from fleet.admin.base import MOMENT, PartlyEditableAdmin, ReadOnlyAdmin, column, future, machine_link
from fleet.admin.bulk import Why, bulk
from fleet.admin.notes import NotesInline, save_notes
from fleet.gate import orders, previews
from fleet.machines.stances import REASON_LIMIT
from fleet.models import Machine, Offer, Record, Search
from fleet.rules.state import Stance
from fleet.templatetags.figures import hours

RENTALS_SHOWN = 20


class StanceQuestion(Why):
    expires_at = forms.DateTimeField(
        required=False,
        validators=[future],
        widget=MOMENT,
        help_text="In UTC. Leave it empty for no end.",
    )


class BlockQuestion(StanceQuestion):
    reason = forms.CharField(max_length=REASON_LIMIT, widget=forms.Textarea({"rows": 2}))


class StanceForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        widgets = {"stance_reason": forms.Textarea({"rows": 2})}
        help_texts = {"stance": previews.BLOCKING, "stance_expires_at": "In UTC. Leave it empty for no end."}

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.fields.values():
            field.show_hidden_initial = True  # So that adding a note does not undo a stance set meanwhile.

    def clean_stance_reason(self) -> str:
        reason: str = forms.CharField(required=False, max_length=REASON_LIMIT).clean(self.cleaned_data["stance_reason"])
        return reason

    def clean_stance_expires_at(self) -> Any:
        if self.has_changed():
            future(self.cleaned_data["stance_expires_at"])
        return self.cleaned_data["stance_expires_at"]


def _set(stance: Stance, machine: Machine, author: str, typed: dict[str, Any]) -> str:
    end = typed["expires_at"]
    orders.set_stance(machine.pk, stance, typed["reason"], author, end)
    return f"Its stance is {stance}{f' until {end:%d %b %Y, %H:%M} UTC' if end else ''}."


def _blocking(machines: list[Machine]) -> previews.Effect:
    return previews.of_stance(Stance.BLOCKED, [machine.pk for machine in machines])


@admin.register(Machine)
class MachineAdmin(PartlyEditableAdmin):
    form = StanceForm
    editable = ("stance", "stance_reason", "stance_expires_at")
    inlines = (NotesInline,)
    actions = (
        bulk("prefer", "Prefer", partial(_set, Stance.PREFER), StanceQuestion),
        bulk("avoid", "Avoid", partial(_set, Stance.AVOID), StanceQuestion),
        bulk("block", "Block", partial(_set, Stance.BLOCKED), BlockQuestion, preview=_blocking),
        bulk("neutral", "Set to neutral", partial(_set, Stance.NEUTRAL), StanceQuestion),
    )
    fieldsets = (
        ("Stance", {"fields": (*editable, "stance_author", "stance_set_at")}),
        ("Machine", {"fields": ("location", "failures", "avoid_until", "last_failure")}),
    )
    list_display = (
        *("id", "location", "standing", "stance_reason", "stance_author"),
        *(column(name, name, "{:,}".format) for name in ("proofs", "errors")),
        *("failures", "console"),
    )
    list_filter = ("stance", "stance_by_operator")
    search_fields = ("id", "location", "stance_reason", "last_failure")

    def console_path(self, machine: Machine) -> str:
        return f"/machines/{machine.pk}"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Machine]:
        totals = {name: Sum(f"records__{name}", default=0) for name in ("proofs", "errors")}
        machines: QuerySet[Machine] = super().get_queryset(request).annotate(**totals)
        return machines.order_by("id")

    @admin.display(description="stance", ordering="stance")
    def standing(self, machine: Machine) -> str:
        stance = machine.stance_at(clock.now())
        return stance if stance == machine.stance else f"{stance} ({machine.stance} expired)"

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any) -> Any:
        machine = context["original"]
        context |= {"records": machine.records.all(), "rentals": machine.instances.all()[:RENTALS_SHOWN]}
        return super().render_change_form(request, context, *args, **options)

    def save_model(self, request: HttpRequest, obj: Machine, form: Any, change: bool) -> None:
        if form.has_changed():
            reason = obj.stance_reason
            if reason and not obj.stance_by_operator and "stance_reason" not in form.changed_data:
                reason = ""  # It is the agent's, and the stance is about to be the operator's.
            typed = {"reason": reason, "expires_at": obj.stance_expires_at}
            _set(Stance(obj.stance), obj, request.user.get_username(), typed)

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        save_notes(request, formset)


@admin.register(Record)
class RecordAdmin(ReadOnlyAdmin):
    list_display = (
        *("__str__", "proofs", "errors", column("busy_hours", "busy", hours)),
        *("boots", "failed_boots", "crashes", column("dollars", "spent"), machine_link()),
    )
    list_filter = ("gpu_name", "num_gpus")
    ordering = ("-proofs",)
    search_fields = ("machine__id", "gpu_name")

    def console_path(self, record: Record) -> str:
        return f"/machines/{record.machine_id}"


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


@admin.register(Search)
class SearchAdmin(ReadOnlyAdmin):
    list_display = ("query", "disk_gb", "at")
    list_filter = ("at",)
    search_fields = ("query",)
