"""Verdicts on instances, each with its evidence."""

from django.db import models

from fleet.models.fields import choices
from fleet.models.instances import Instance
from fleet.rules.gate import Actor
from fleet.rules.state import Verdict

RULES = "rules"


class Diagnosis(models.Model):
    instance = models.ForeignKey(Instance, models.PROTECT, related_name="diagnoses")
    created_at = models.DateTimeField(db_index=True)
    actor = models.CharField("asked by", max_length=10, choices=choices(Actor))
    author = models.CharField(max_length=150, blank=True)
    verdict = models.CharField(max_length=20, choices=choices(Verdict))
    reason = models.TextField()
    judge = models.CharField("judged by", max_length=200, default=RULES, help_text="The rules, or a model's name.")
    borne_out = models.BooleanField(help_text="Whether the facts agreed with the verdict.")
    finding = models.TextField(help_text="What the rules made of the facts.")
    evidence = models.TextField()
    model_error = models.TextField(blank=True, help_text="Why the model gave no verdict.")
    model_calls = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.FloatField(null=True, blank=True, help_text="In dollars; empty if the model's price is not known.")

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "diagnoses"

    def __str__(self) -> str:
        return f"{self.instance}: {self.get_verdict_display()}"

    @property
    def headline(self) -> str:
        judge = "the rules" if self.judge == RULES else self.judge
        failed = ", as the model gave no verdict" if self.model_error else ""
        facts = "The facts bear that out." if self.borne_out else "The facts do not bear that out."
        return f"Verdict on {self} (judged by {judge}{failed}). {facts}"
