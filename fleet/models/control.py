"""The policy, the monitor's latest findings, and the locks that let one process act at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import models, transaction
from pydantic import TypeAdapter

from fleet import clock
from fleet.models.actions import Action
from fleet.models.fields import SavesChanges, moment
from fleet.models.schedule import Override, ScheduledChange
from fleet.rules.cluster import Cluster
from fleet.rules.policy import Policy, PolicyError
from fleet.rules.sales import Sales
from fleet.rules.timetable import BRAKES, braked

CREDIT_LASTS = timedelta(hours=1)
_CLUSTER, _SALES = TypeAdapter(Cluster), TypeAdapter(Sales)


class PolicyVersion(models.Model):
    """The newest row is the policy; the others are its history."""

    values = models.JSONField()
    changes = models.TextField(blank=True)
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.changes or "no change"


class Status(SavesChanges):
    """One row: what the monitor last saw."""

    listed_at = moment()
    listing_error = models.TextField(blank=True)
    listed_since = moment(help_text="Every listing since has been whole.")
    account_id = models.PositiveBigIntegerField(null=True, blank=True, help_text="The fleet's account at Vast.ai.")
    other_account_id = models.PositiveBigIntegerField(null=True, blank=True, help_text="The key's, if it is another.")
    read_at = moment(help_text="When Curio was last read.")
    demand = models.JSONField(default=dict, blank=True)
    cluster_facts = models.JSONField(default=dict, blank=True, help_text="Its layers, version and storage.")
    history_read_at = moment(help_text="When we last had every row of Curio's history.")
    history_floor = moment(help_text="Attempts before this are forgotten, and must not be read again.")
    blind_since = moment()
    busy_at = moment(help_text="When demand was last active or stalled.")
    outage_since = moment()
    overfull_since = moment(help_text="Since then, the fleet would break a limit even if all of it were stopped.")
    market_seen_at = moment()
    market_full_since = moment()
    sales_facts = models.JSONField(default=dict, blank=True, help_text="The proof market's flow and price.")
    market_stage = models.CharField(max_length=6, blank=True, help_text="How far we have come in leaving the market.")
    payments_read_at = moment()
    shared_at = moment(help_text="The market work is summed up to then.")
    search_usage = models.JSONField(null=True, blank=True)
    credit = models.FloatField(null=True, blank=True)
    credit_at = moment()
    reconciled_at = moment(help_text="When the ledger was last checked against Vast.ai's charges.")
    last_runner_id = models.PositiveBigIntegerField(default=0)
    watching_since = moment()
    monitored_at = moment()
    cycled_at = moment()
    pruned_at = moment(help_text="When old rows were last dropped.")

    class Meta:
        verbose_name_plural = "status"

    def __str__(self) -> str:
        return "Status"

    @property
    def cluster(self) -> Cluster:
        return _CLUSTER.validate_python(self.cluster_facts)

    @cluster.setter
    def cluster(self, found: Cluster) -> None:
        self.cluster_facts = _CLUSTER.dump_python(found, mode="json")

    @property
    def sales(self) -> Sales:
        return _SALES.validate_python(self.sales_facts)

    @sales.setter
    def sales(self, found: Sales) -> None:
        self.sales_facts = _SALES.dump_python(found, mode="json")

    def fresh_credit(self, now: datetime) -> float | None:
        """An old reading says nothing: the account may have been topped up since, or drained."""
        return self.credit if self.credit_at and abs(now - self.credit_at) <= CREDIT_LASTS else None

    @classmethod
    def get(cls) -> "Status":
        return cls.objects.get_or_create(pk=1)[0]

    @classmethod
    def set(cls, **values: Any) -> None:
        if not cls.objects.filter(pk=1).update(**values):
            cls.objects.update_or_create(pk=1, defaults=values)


class Lease(models.Model):
    name = models.CharField(primary_key=True, max_length=20)
    holder = models.CharField(max_length=32, blank=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


@contextmanager
def locked() -> Iterator[Status]:
    """A short transaction in which nobody else changes the fleet. Never make an outside call in it."""
    with transaction.atomic():
        yield Status.objects.select_for_update().get_or_create(pk=1)[0]


def current_policy() -> Policy:
    try:
        return Policy.of(_stored())
    except PolicyError as error:
        raise ImproperlyConfigured(
            f"The stored policy is invalid ({error}). Mend it with `proofherd policy`."
        ) from None


def policy_to_show() -> Policy:
    """For pages and routes that must work while the stored policy is invalid. They then get the defaults."""
    try:
        return current_policy()
    except ImproperlyConfigured:
        return Policy()


def change_policy(changes: Mapping[str, Any], author: str) -> Policy:
    """Make all the changes, or none and raise PolicyError. No temporary change's end will undo them."""
    with locked():
        policy = store_policy(changes, author)
        Override.objects.filter(setting__in=list(changes), ended_at=None).update(ended_at=clock.now())
        for row in ScheduledChange.objects.filter(finished_at=None) if BRAKES.keys() & changes else ():
            row.held_back = braked(row.held_back, policy, changes) if BRAKES.keys() & row.values else []
            row.save(update_fields=["held_back"])
    return policy


def store_policy(changes: Mapping[str, Any], author: str, *, restoring: bool = False) -> Policy:
    """With `restoring`, the changes are values that were stored before."""
    with locked():
        stored = _stored()
        before = {name: stored.get(name, default) for name, default in Policy().model_dump(mode="json").items()}
        policy = Policy.of({**before, **changes}) if restoring else Policy.of(before, changes)
        values, text = policy.model_dump(mode="json"), policy.as_text()
        dropped = [f"(dropped {name})" for name in stored if name not in values]
        if changed := [f"{name}={text[name]}" for name in values if values[name] != before[name]] + dropped:
            PolicyVersion.objects.create(values=values, changes=" ".join(changed), author=author)
        if policy.mode != before["mode"]:
            Action.withdraw(Action.waiting(clock.now()), f"the mode changed to {policy.mode}", clock.now())
    return policy


def _stored() -> dict[str, Any]:
    values: dict[str, Any] = PolicyVersion.objects.values_list("values", flat=True).first() or {}
    return values
