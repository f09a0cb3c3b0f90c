"""Machines, each with its stance, notes, record and rentals, and the offers that searches found."""

from copy import copy
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Case, QuerySet, When
from django.http import HttpRequest

from fleet import clock
from fleet.admin.base import ReadOnlyAdmin, column, future, machine_link
from fleet.admin.bulk import Why, bulk
from fleet.admin.edited import EditedAdmin, show_stored
from fleet.admin.machine_ranks import FIGURE_COLUMNS, RankedMachines
from fleet.admin.notes import NotesInline, save_notes
from fleet.gate import orders, previews
from fleet.machines.stances import REASON_LIMIT
from fleet.models import Instance, Machine, Offer, Record, Search
from fleet.operator.input_checks import Invalid
from fleet.readouts import machine_ranking
from fleet.rules.state import Stance
from fleet.templatetags.figures import hours
from fleet.views import ends, stance_forms
from fleet.views.questions import Ask, outdated
from fleet.views.stance_forms import Decided

RENTALS_SHOWN = 20
STANCE = ("stance", "stance_reason", "stance_expires_at")


class StanceQuestion(Why):
    expires_at = ends.EndField(label="Until", required=False, validators=[future])


class BlockQuestion(StanceQuestion):
    reason = forms.CharField(max_length=REASON_LIMIT, widget=forms.Textarea({"rows": 2}))


class StanceForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        widgets = {"stance_reason": forms.Textarea({"rows": 2})}
        help_texts = {"stance": previews.BLOCKING}

    request: HttpRequest

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.stored = copy(self.instance)  # The form will write what was typed into its instance.
        for field in self.fields.values():
            field.show_hidden_initial = True  # So that adding a note does not undo a stance set meanwhile.

    def clean_stance_reason(self) -> str:
        reason: str = forms.CharField(required=False, max_length=REASON_LIMIT).clean(self.cleaned_data["stance_reason"])
        return reason

    def typed(self) -> Decided:
        return Decided.typed(self.stored, *(self.cleaned_data[name] for name in STANCE))

    def clean(self) -> None:
        if self.errors or not self.has_changed():
            return
        try:
            stance_forms.check(self.request, self.stored, self.typed())
        except Invalid as error:
            self.add_error("stance_expires_at", str(error))
        except Ask as ask:
            show_stored(self, *STANCE)
            self.add_error(None, ask.html())


def _set(stance: Stance, machine: Machine, author: str, typed: dict[str, Any]) -> str:
    end = typed["expires_at"]
    orders.set_stance(machine.pk, stance, typed["reason"], author, end)
    return f"Its stance is {stance}{f' {ends.worded(end)}' if end else ''}."


def _blocking(machines: list[Machine]) -> previews.Effect:
    return previews.of_stance(Stance.BLOCKED, [machine.pk for machine in machines])


def _rented() -> Case:
    return Case(When(pk__in=Instance.objects.ours().present().values("machine"), then=True), default=False)


class Standing(admin.SimpleListFilter):
    title = parameter_name = "stance"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(stance.value, stance.value) for stance in Stance]

    def queryset(self, request: HttpRequest, machines: QuerySet[Machine]) -> QuerySet[Machine]:
        return machine_ranking.with_stance(machines, self.value(), clock.now())


@admin.register(Machine)
class MachineAdmin(RankedMachines, EditedAdmin):
    change_form_template = "admin/fleet/machine/change_form.html"
    form = StanceForm
    editable = STANCE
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
    list_display = ("id", "location", "standing", *FIGURE_COLUMNS, "stance_reason")
    list_filter = (Standing, "stance_by_operator")
    labels = {
        "stance_reason": "reason",
        "stance_expires_at": "until",
        "stance_author": "set by",
        "stance_set_at": "set",
        "failures": "rentals that it failed",
    }
    search_fields = ("id", "location", "stance_reason", "last_failure")

    def console_path(self, machine: Machine) -> str:
        return f"/machines/{machine.pk}"

    def get_ordering(self, request: HttpRequest) -> Any:
        """Those that we rent now come first. None is hidden, since the list is for comparing them."""
        return (_rented().desc(), "id")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(rented=_rented())

    @admin.display(description="stance", ordering="stance")
    def standing(self, machine: Any) -> str:
        stance = machine.stance_at(clock.now())
        expired = f" ({machine.stance} expired)" if stance != machine.stance else ""
        return f"{stance}{expired}{', rented' if machine.rented else ''}"

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any) -> Any:
        machine = context["original"]
        context |= {"records": machine.records.all(), "rentals": machine.instances.all()[:RENTALS_SHOWN]}
        return super().render_change_form(request, context, *args, **options)

    def version_of(self, machine: Machine) -> str:
        return machine.stance_version

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        return type("StanceForm", (super().get_form(request, obj, change, **options),), {"request": request})

    def save_model(self, request: HttpRequest, obj: Machine, form: Any, change: bool) -> None:
        stored = form.stored
        if form.has_changed():
            messages.success(request, stance_forms.save(stored, form.typed(), request.user.get_username()))
        elif outdated(request, stored.stance_version):
            messages.warning(
                request,
                f"{stored.stance_setter} changed the stance on {stored} after you opened it, and theirs stays: "
                f"{Decided.stored(stored)} (Your page showed: {form.typed()})",
            )

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        save_notes(request, formset)
        if not form.has_changed() and not formset.has_changed():
            messages.info(request, "Nothing was changed.")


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
    ordering = ("-seen_at",)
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
    ordering = ("-at",)
    list_filter = ("at",)
    search_fields = ("query",)
