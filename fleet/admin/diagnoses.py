"""Verdicts on instances."""

from django.contrib import admin
from django.utils.html import format_html

from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.current import OfPresentInstances
from fleet.models import Diagnosis


@admin.register(Diagnosis)
class DiagnosisAdmin(ReadOnlyAdmin):
    list_display = ("created_at", "instance", "verdict", "borne_out", "reason", "judge", "asked_by")
    list_filter = (OfPresentInstances, "verdict", "borne_out", "actor")
    labels = {"created_at": "when"}
    list_select_related = ("instance",)
    search_fields = ("instance__vast_id", "instance__machine__id", "reason")
    exclude = ("evidence",)
    readonly_fields = ("shown_evidence",)

    def asked_by(self, diagnosis: Diagnosis) -> str:
        return diagnosis.author or diagnosis.actor

    @admin.display(description="evidence")
    def shown_evidence(self, diagnosis: Diagnosis) -> str:
        return format_html("<pre>{}</pre>", diagnosis.evidence)
