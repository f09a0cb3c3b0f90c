"""Brings our instances in line with what Vast.ai shows. Call these inside `locked()`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import Q

import vast
from curio.reader import MOST_SKEW
from fleet.machines import records
from fleet.models import Action, Instance, Machine, Outcome, Record
from fleet.models.fields import storable
from fleet.models.instances import Shown
from fleet.money import ledger
from fleet.operator.logs import clean
from fleet.rules.lifecycle import ENDED, LOST_AFTER, Absent, Kind, Listed, Phase, after
from fleet.rules.policy import PRICE_TOLERANCE
from fleet.rules.state import SECOND_THOUGHTS
from fleet.sync import prices

LINK_GB_PER_HOUR, TRAFFIC_SLACK_GB = 4500, 500  # what 10 Gbit/s can carry, and room for a counter that catches up
MOST_BEHIND = timedelta(days=2)  # A start dated more than this after our launch is Vast.ai's mistake, not our clock's.


def reconcile(listing: Sequence[vast.Instance], gone: Collection[int], now: datetime) -> None:
    """`listing` is whole, and `gone` holds the ids that Vast.ai has confirmed to be gone."""
    rows = {row.id: row for row in listing}
    labels = [row.label for row in listing if row.label]
    known = Instance.objects.filter(~Q(phase__in=ENDED) | Q(vast_id__in=rows) | Q(label__in=labels, ours=True))
    by_id = {instance.vast_id: instance for instance in known}
    by_label = {instance.label: instance for instance in known if instance.ours and instance.offer_id}
    for row in sorted(listing, key=lambda row: row.id):
        shown(by_id.get(row.id) or _claim(row, by_label.get(row.label), now), row, now)
    for instance in known:
        if instance.vast_id not in rows and instance.phase not in ENDED:
            absent(instance, now, confirmed=instance.vast_id in gone or not instance.ours)


def shown(instance: Instance, row: vast.Instance, now: datetime) -> None:
    if instance.ours:
        if instance.phase == Phase.GONE:
            instance.billed_to = now
            instance.end_reason = instance.end_reason if instance.life.cause else ""
        elif (
            not instance.shown_at and row.started_at and MOST_SKEW < row.started_at - instance.created_at < MOST_BEHIND
        ):
            # Our clock was behind at its launch. Once that is put right, the gap must not count as rent.
            instance.billed_to = max(row.started_at, instance.billed_to or row.started_at)
        ledger.accrue(instance, now)
    else:
        _describe(instance, row)
    last, first_sight = instance.shown, instance.offer_id and not instance.shown_at
    # A later, complete row can withdraw a mismatch.
    judged = first_sight or (last.mismatch and instance.offer_id and row.dph and row.gpu_name and row.num_gpus)
    mismatch = _mismatch(instance, row, now) if judged else last.mismatch
    weighed = prices.weigh(instance, row)
    if instance.ours:
        _book_traffic(instance, row, now)
    instance.shown = replace(
        weighed,
        status=storable(row.status, 40),
        intended=storable(row.intended, 40),
        message=clean(row.message, 500),  # The host writes this text, and it may hold the registry's login.
        ssh_command=storable(row.ssh_command, 300),
        ssh_routes=row.ssh_routes,
        specs=row.specs._asdict() | {"host_id": row.host_id or 0, "geolocation": storable(row.location, 100)},
        mismatch=mismatch,
    )
    if instance.shown.status != last.status or not instance.status_since:
        instance.status_since = now
    if instance.shown.message != last.message or not instance.message_since:
        instance.message_since = now
    instance.vast_id, instance.shown_at = row.id, now
    _weigh_end(instance, row.ends_at or instance.ends_at, now)
    _advance(instance, now)
    instance.save()


def absent(instance: Instance, now: datetime, *, confirmed: bool) -> None:
    """Note that a whole listing lacks the instance. `confirmed` means that a look-up by its id found nothing either."""
    before = instance.life
    if instance.ours and after(before, Absent(confirmed), now).phase == Phase.GONE:
        ledger.accrue(instance, now)
        if before.phase == Phase.WORKING:
            records.note_stay(instance, now)
    if instance.advance(Absent(confirmed), now):
        if instance.phase == Phase.LOST:
            never_made(instance, "Vast.ai never showed it.", now)
        else:
            if before.phase != Phase.DESTROYING:
                instance.end_reason = "It disappeared from Vast.ai."
            instance.settle(Kind.DESTROY, Outcome.DONE, "Vast.ai confirms that it is gone.", now)
            Action.withdraw(Action.waiting(now).filter(instance=instance), f"{instance} has gone", now)
            for kind in Kind:
                instance.settle(kind, Outcome.FAILED, "The instance went first.", now)
    instance.save()


def never_made(instance: Instance, why: str, now: datetime) -> None:
    """Take back what was booked for an instance that is now lost. The caller saves it."""
    ledger.book(instance, instance.created_at, bandwidth=-instance.bandwidth_dollars)
    instance.launch_failed_at, instance.end_reason = now, why
    instance.settle(Kind.LAUNCH, Outcome.FAILED, why, now)


def _claim(row: vast.Instance, namesake: Instance | None, now: datetime) -> Instance:
    if namesake and namesake.vast_id is None:
        return namesake
    instance = Instance(
        vast_id=row.id,
        label=storable(row.label, 256),
        ours=bool(namesake),
        phase=Phase.BOOTING if namesake else Phase.WORKING,
        phase_since=now,
        created_at=row.started_at or now,
    )
    _describe(instance, row)
    if namesake:
        # Something between us and Vast.ai repeated the create. The twin is ours, and unwanted.
        instance.record, instance.shown = (
            Record.of(instance.config),
            Shown(mismatch=f"it is a second copy of {namesake}"),
        )
    instance.save()
    return instance


def _describe(instance: Instance, row: vast.Instance) -> None:
    """Copy the details of a rental that we did not make. Its first rows can be nearly empty, so blanks are skipped."""
    if row.machine_id and row.machine_id != instance.machine_id:
        instance.machine = Machine.objects.get_or_create(id=row.machine_id)[0]
    instance.gpu_name = storable(row.gpu_name, 100) or instance.gpu_name
    instance.num_gpus = row.num_gpus or instance.num_gpus
    instance.image = storable(row.image, 1024) or instance.image
    instance.created_at = row.started_at or instance.created_at


def _advance(instance: Instance, now: datetime) -> None:
    unseen = instance.ours and instance.phase in (Phase.UNCONFIRMED, Phase.LOST)
    meant_to_run = instance.shown.intended == "running"
    instance.advance(Listed(instance.created_at, instance.halted, meant_to_run, instance.ours), now)
    if unseen:
        instance.launch_failed_at, instance.end_reason = None, ""
        result = f"Rented as {instance} at ${instance.dph:.3f}/h."
        launch = instance.actions.filter(kind=Kind.LAUNCH, outcome__in=(Outcome.UNCONFIRMED, Outcome.FAILED))
        launch.update(outcome=Outcome.DONE, result=result, vast_id=instance.vast_id, updated_at=now)
    elif instance.ours and instance.phase == Phase.STOPPED:
        # Settle the stop even if the instance had stopped before we asked, since our call may have failed.
        instance.settle(Kind.STOP, Outcome.DONE, "Vast.ai shows it stopped.", now)


def _weigh_end(instance: Instance, end: datetime | None, now: datetime) -> None:
    """Update the contract's end. A host cannot shorten a contract, so an earlier end must persist to be believed."""
    sooner = end and not (instance.ends_at and end >= instance.ends_at)
    instance.ends_sooner_since = (instance.ends_sooner_since or now) if sooner and instance.ours else None
    if not instance.ends_sooner_since or now - instance.ends_sooner_since > SECOND_THOUGHTS:
        instance.ends_at, instance.ends_sooner_since = end, None


def _mismatch(instance: Instance, row: vast.Instance, now: datetime) -> str:
    agreed = instance.shown.risen_from or instance.dph
    # Only a new rental's price can be a mismatch. An older one may be working, so `prices.weigh` judges it.
    new = instance.shown.mismatch or now - instance.created_at < LOST_AFTER
    if new and row.dph and row.dph > agreed * PRICE_TOLERANCE:
        return f"it costs ${row.dph:.3f}/h, not ${agreed:.3f}/h"
    if (row.gpu_name and row.gpu_name != instance.gpu_name) or (row.num_gpus and row.num_gpus < instance.num_gpus):
        return storable(f"it has {row.num_gpus}× {row.gpu_name}, not {instance.num_gpus}× {instance.gpu_name}", 200)
    return ""


def _book_traffic(instance: Instance, row: vast.Instance, now: datetime) -> None:
    """The expected download was booked at launch, so only traffic beyond it is new."""
    down, up = instance.download_per_gb, min(row.upload_per_gb or 0, prices.MOST_PER_GB)
    traffic = (row.downloaded_gb or 0) * down + (row.uploaded_gb or 0) * up
    gigabytes = (row.downloaded_gb or 0) + (row.uploaded_gb or 0)
    hours = abs(now - (instance.shown_at or instance.created_at)) / ledger.HOUR
    new_gb = gigabytes * (1 - instance.bandwidth_dollars / traffic) if traffic else 0
    # More traffic than a link can carry means a broken counter. Booking it would break the budget and shed the fleet.
    if new_gb <= TRAFFIC_SLACK_GB + LINK_GB_PER_HOUR * min(hours, 1):
        ledger.meter(instance, row.id, traffic, now)
