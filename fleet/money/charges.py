"""Brings the ledger in line with Vast.ai's running totals. Call these inside `locked()`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet, Sum

import vast
from fleet.models import Bill, Instance, Spend
from fleet.money import ledger
from fleet.rules.state import BORNE_OUT_AFTER

LATELY = timedelta(days=1)
LAG = timedelta(minutes=2)
ROUNDING = 0.003  # charges have three decimals
LARGE_DOLLARS, LARGE_SHARE = 1.0, 0.1
ABSURD_TIMES = 2
LEAST_CLAIM_HOURS = 1 / 120  # Charges bear out a higher price once they hold this much of it.
UNSEEN_TRAFFIC = 5.0  # dollars of bandwidth that we believe with no sign of them in the list of instances
COLUMNS = {"gpu": ("boot", "work"), "disk": ("disk",), "bandwidth": ("bandwidth",)}


def watched(last_time: datetime) -> QuerySet[Instance]:
    """The instances whose charges may have moved since we last asked."""
    seen = Instance.objects.exclude(vast_id=None).exclude(ours=False, shown_at=None)  # not an imported past
    return seen.filter(Q(ended_at=None) | Q(ended_at__gt=last_time - LATELY))


def apply(found: Sequence[vast.Charge], last_time: datetime | None, now: datetime) -> None:
    """`found` covers the whole life of each watched instance."""
    rows = {charge.instance_id: charge for charge in found}
    instances = {instance.vast_id or 0: instance for instance in watched(last_time or now)}
    bills = Bill.objects.in_bulk([*rows, *instances])
    spend = Spend.objects.filter(instance__in=instances.values()).values("instance_id")
    totals = spend.annotate(*[Sum(column) for column in ledger.KINDS])
    sums: dict[int, Any] = {row["instance_id"]: row for row in totals}
    Bill.objects.exclude(dispute="").exclude(pk__in=instances).update(dispute="")
    for vast_id, instance in instances.items():
        bill, charge = bills.get(vast_id) or Bill(vast_id), rows.get(vast_id)
        # What an instance cost before our first look belongs to no statement.
        unseen_past = not bill.checked_at and (not last_time or instance.created_at < last_time - LATELY)
        if instance.ours:
            booked = {column: sums.get(instance.pk, {}).get(f"{column}__sum", 0.0) for column in ledger.KINDS}
            bill.dispute = _check(instance, bill, charge, booked, unseen_past, now)
        elif charge and charge.amount > 0:
            bill.others += 0 if unseen_past else charge.amount - bill.total
            bill.total, bill.checked_at = charge.amount, now
        bill.save()

    # These came and went between two listings.
    known = Instance.objects.filter(Q(vast_id__in=rows) | Q(vast_id=None, label__in=[row.label for row in found]))
    ids, labels = {row.vast_id for row in known}, {row.label for row in known if not row.vast_id}
    for vast_id, charge in rows.items():
        bill = bills.get(vast_id) or Bill(vast_id)
        if vast_id not in ids and charge.label not in labels and charge.amount > bill.total:
            bill.others += charge.amount - bill.total if last_time else 0
            bill.total, bill.checked_at = charge.amount, now
            bill.save()


def _check(
    instance: Instance,
    bill: Bill,
    charge: vast.Charge | None,
    columns: dict[str, float],
    unseen_past: bool,
    now: datetime,
) -> str:
    """Correct its ledger if the charge can be believed. Returns what an operator should hear, if anything."""
    booked = {kind: sum(columns[column] for column in COLUMNS[kind]) for kind in COLUMNS}
    ours = sum(booked.values())
    over = instance.ended_at is not None and now - instance.ended_at > LAG
    if not instance.ended_at and now - (instance.billed_to or instance.created_at) > LAG:
        return bill.dispute  # The rent that is yet to be booked would count twice.
    if not charge or charge.amount <= 0:
        owed = ours - bill.total + sum((bill.before or {}).values())
        return f"{instance} has no charge, against ${ours:,.2f} in the ledger" if owed > LARGE_DOLLARS else ""

    charged = {kind: getattr(charge, kind) for kind in COLUMNS}
    before = bill.before or dict.fromkeys(COLUMNS, 0.0)
    adopting = not instance.offer_id and bill.before is None
    if adopting:
        before = {kind: max(0.0, charged[kind] - booked[kind]) for kind in COLUMNS}
    charged = {kind: charged[kind] - before[kind] for kind in COLUMNS}
    gap = charge.amount - sum(before.values()) - ours
    text = f"{instance} is charged ${ours + gap:,.2f}, against ${ours:,.2f} in the ledger"
    # A row that has grown by under half of the rent booked since it last agreed is lagging.
    running = bill.checked_at and not instance.halted and instance.shown.status != "offline"
    missing_rent = charged["bandwidth"] - booked["bandwidth"] - gap if running else 0
    stuck = not instance.ended_at and abs(charge.amount - bill.total) <= max(0, missing_rent)
    if stuck or not _believable(instance, bill, charge, charged, booked, now):
        return f"{text} (not believed)" if abs(gap) > LARGE_DOLLARS else ""

    if adopting:
        bill.before = before
        bill.others += 0 if unseen_past else max(0.0, sum(before.values()) - bill.total)
    lag_hours = 0 if over else LAG / ledger.HOUR
    slack = {"gpu": instance.dph * lag_hours, "disk": instance.disk_dph * lag_hours, "bandwidth": 0}
    errors = {kind: max(0.0, charged[kind]) - booked[kind] for kind in COLUMNS}
    claimed = instance.shown.claimed_dph
    if claimed and errors["gpu"] + errors["disk"] > slack["gpu"] + (claimed - instance.dph) * LEAST_CLAIM_HOURS:
        instance.shown = replace(instance.shown, claims=BORNE_OUT_AFTER)
        instance.save(update_fields=["shown"])
    if not over and not (instance.live_at and now - instance.live_at > LAG):
        errors["bandwidth"] = max(0.0, errors["bandwidth"])  # The rest of the download is still to come.
    if errors := {kind: error for kind, error in errors.items() if abs(error) > slack[kind] + ROUNDING}:
        _correct(instance, errors, bill.checked_at or instance.created_at)
    # Neither a boot that was billed no GPU nor a download that was cheaper than we guessed is a surprise.
    expected = 0 if gap > 0 else columns["boot"] * (not bill.checked_at) + booked["bandwidth"]
    bill.total, bill.checked_at = charge.amount, now
    return f"{text} (corrected)" if abs(gap) - expected > max(LARGE_DOLLARS, LARGE_SHARE * ours) else ""


def _believable(
    instance: Instance,
    bill: Bill,
    charge: vast.Charge,
    charged: dict[str, float],
    booked: dict[str, float],
    now: datetime,
) -> bool:
    full_rent = (instance.shown.claimed_dph or instance.dph) * (
        ((instance.ended_at or now) - instance.created_at + LAG) / ledger.HOUR
    )
    most_traffic = ABSURD_TIMES * booked["bandwidth"] + UNSEEN_TRAFFIC
    return (
        abs(charge.gpu + charge.disk + charge.bandwidth - charge.amount) <= ROUNDING + charge.amount / 100
        and min(charge.gpu, charge.disk, charge.bandwidth) >= 0
        and charge.amount >= bill.total / ABSURD_TIMES
        and charged["gpu"] + charged["disk"] <= ABSURD_TIMES * full_rent
        and bill.metered / ABSURD_TIMES - ROUNDING <= charge.bandwidth
        and charged["bandwidth"] <= most_traffic
    )


def _correct(instance: Instance, errors: dict[str, float], agreed_at: datetime) -> None:
    """Put each error in the hours since the totals last agreed, as far as they can take it."""
    rows = list(instance.spend.order_by("hour")) or [Spend.objects.create(instance=instance, hour=_start(instance))]
    since = [row for row in rows if row.hour >= ledger.hour_of(agreed_at)] or rows[-1:]
    changed: dict[int, Spend] = {}

    def add(row: Spend, column: str, amount: float) -> None:
        setattr(row, column, max(0.0, getattr(row, column) + amount))
        row.corrected += 0 if column == "bandwidth" else amount
        changed[row.pk] = row

    for kind, error in errors.items():
        left, columns = error, COLUMNS[kind]
        # Too much GPU rent comes off the boot first, since loading is not billed.
        for column, among in [(c, r) for r in (since, rows) for c in columns] if error < 0 else [(columns[-1], since)]:
            held = sum(getattr(row, column) for row in among)
            if held > 0 and abs(left) > ledger.DUST and (error < 0 or kind != "bandwidth"):
                share = max(-1.0, left / held)
                for row in among:
                    add(row, column, getattr(row, column) * share)
                left -= held * share
        if left > ledger.DUST:
            # The earliest hour that it can belong to, so that old traffic stays out of today's budget.
            add(since[0], columns[-1] if instance.live_at else columns[0], left)
    Spend.objects.bulk_update(changed.values(), [*ledger.KINDS, "corrected"], batch_size=200)
    ledger.add_to_totals(instance, sum(errors.values()), errors.get("bandwidth", 0))
    instance.save(update_fields=["dollars", "bandwidth_dollars"])


def _start(instance: Instance) -> datetime:
    return ledger.hour_of(instance.billed_to or instance.created_at)
