"""Brings our instances in line with what Vast.ai shows. Call these inside `locked()`."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from django.db.models import Q

import vast
from curio.reader import MOST_SKEW
from fleet import ledger, records
from fleet.logs import clean
from fleet.models import Action, Instance, Machine, Outcome, Record
from fleet.models.fields import storable
from fleet.rules.faults import STATUS_GRACE
from fleet.rules.policy import PRICE_TOLERANCE
from fleet.rules.state import ENDED, Phase
from fleet.rules.steps import Kind

LOST_AFTER_LISTINGS, LOST_AFTER = 3, timedelta(minutes=10)
LINK_GB_PER_HOUR, TRAFFIC_SLACK_GB = 4500, 500  # 10 Gbit/s, and a counter that catches up


def reconcile(listing: Sequence[vast.Instance], absent: Collection[int], now: datetime) -> None:
    """`listing` is whole, and `absent` holds the ids that Vast.ai has confirmed to be gone."""
    rows = {row.id: row for row in listing}
    labels = [row.label for row in listing if row.label]
    known = Instance.objects.filter(~Q(phase__in=ENDED) | Q(vast_id__in=rows) | Q(label__in=labels, ours=True))
    by_id = {instance.vast_id: instance for instance in known}
    by_label = {instance.label: instance for instance in known if instance.ours and instance.offer_id}
    for row in sorted(listing, key=lambda row: row.id):
        shown(by_id.get(row.id) or _claim(row, by_label.get(row.label), now), row, now)
    for instance in known:
        if instance.vast_id not in rows and instance.phase not in ENDED:
            _missing(instance, instance.vast_id in absent, now)


def shown(instance: Instance, row: vast.Instance, now: datetime) -> None:
    if instance.ours:
        if instance.phase == Phase.GONE:
            instance.billed_to = now
        elif not instance.shown_at and row.started_at and row.started_at - instance.created_at > MOST_SKEW:
            # Our clock was behind at its launch. Once that is put right, the gap must not count as rent.
            instance.billed_to = max(row.started_at, instance.billed_to or row.started_at)
        ledger.accrue(instance, now)
        _book_traffic(instance, row, now)
    else:
        _describe(instance, row)
    if instance.offer_id and not instance.shown_at:
        instance.mismatch = instance.mismatch or _mismatch(instance, row)
    status = storable(row.status, 40)
    if status != instance.status or not instance.status_since:
        instance.status, instance.status_since = status, now
    message = clean(row.message, 500)  # The host writes it, and knows the registry's login.
    if message != instance.message or not instance.message_since:
        instance.message, instance.message_since = message, now
    instance.vast_id, instance.shown_at, instance.intended = row.id, now, storable(row.intended, 40)
    instance.ssh_command = storable(row.ssh_command, 300)
    instance.dph = row.dph or instance.dph
    instance.disk_dph = min(instance.dph, instance.disk_dph if row.disk_dph is None else row.disk_dph)
    instance.download_per_gb = instance.download_per_gb or row.download_per_gb or 0  # Prices are fixed at rental.
    instance.ends_at = row.ends_at or instance.ends_at
    _advance(instance, now)
    instance.save()


def gone(instance: Instance, now: datetime) -> None:
    if instance.ours:
        ledger.accrue(instance, now)
    if instance.phase == Phase.WORKING:
        records.note_stay(instance, now)
    if instance.phase != Phase.DESTROYING:
        instance.end_reason = "It disappeared from Vast.ai."
    settle(instance, Kind.DESTROY, Outcome.DONE, "Vast.ai confirms that it is gone.", now)
    for kind in Kind:
        settle(instance, kind, Outcome.FAILED, "The instance went first.", now)
    instance.enter(Phase.GONE, now)
    instance.save()


def never_made(instance: Instance, why: str, now: datetime) -> None:
    """Free its reservation. It is still ours if it turns up."""
    ledger.book(instance, instance.created_at, bandwidth=-instance.bandwidth_dollars)
    instance.enter(Phase.LOST, now)
    instance.launch_failed_at, instance.end_reason = now, why
    instance.save()
    settle(instance, Kind.LAUNCH, Outcome.FAILED, why, now)


def settle(instance: Instance, kind: Kind, outcome: Outcome, result: str, now: datetime) -> None:
    """Say how an action that was under way has turned out."""
    under_way = Action.objects.filter(instance=instance, kind=kind, outcome__in=(Outcome.UNCONFIRMED, Outcome.DRAINING))
    under_way.update(outcome=outcome, result=result, vast_id=instance.vast_id, updated_at=now)


def _claim(row: vast.Instance, namesake: Instance | None, now: datetime) -> Instance:
    if namesake and namesake.vast_id is None:
        return namesake
    instance = Instance(
        vast_id=row.id,
        label=storable(row.label, 256),
        ours=False,
        phase=Phase.WORKING,
        phase_since=now,
        created_at=row.started_at or now,
    )
    _describe(instance, row)
    if namesake:
        # Something between us and Vast.ai repeated the create. The twin is ours, and unwanted.
        instance.ours, instance.phase, instance.record = True, Phase.BOOTING, Record.of(instance.config)
        instance.mismatch = f"it is a second copy of {namesake}"
    instance.save()
    return instance


def _describe(instance: Instance, row: vast.Instance) -> None:
    """For a rental that we did not make. Its first rows can be nearly empty."""
    if row.machine_id and row.machine_id != instance.machine_id:
        instance.machine = Machine.objects.get_or_create(id=row.machine_id)[0]
    instance.gpu_name = storable(row.gpu_name, 100) or instance.gpu_name
    instance.num_gpus = row.num_gpus or instance.num_gpus
    instance.image = storable(row.image, 1024) or instance.image
    instance.created_at = row.started_at or instance.created_at


def _advance(instance: Instance, now: datetime) -> None:
    if not instance.ours:
        instance.phase, instance.ended_at = Phase.STOPPED if instance.halted else Phase.WORKING, None
    elif instance.phase in (Phase.UNCONFIRMED, Phase.LOST):
        instance.enter(Phase.BOOTING, instance.created_at)
        instance.launch_failed_at, instance.end_reason = None, ""
        result = f"Rented as {instance} at ${instance.dph:.3f}/h."
        launch = instance.actions.filter(kind=Kind.LAUNCH, outcome__in=(Outcome.UNCONFIRMED, Outcome.FAILED))
        launch.update(outcome=Outcome.DONE, result=result, vast_id=instance.vast_id, updated_at=now)
    elif instance.phase == Phase.GONE and now - instance.phase_since >= STATUS_GRACE:
        instance.enter(Phase.DESTROYING, now)
    elif instance.phase == Phase.STOPPING and instance.halted:
        instance.enter(Phase.STOPPED, now)
        settle(instance, Kind.STOP, Outcome.DONE, "Vast.ai shows it stopped.", now)
    elif instance.phase == Phase.STOPPED and instance.intended == "running":
        # A queued start, or someone at Vast.ai's console. Either way it may bill in full.
        instance.enter(Phase.BOOTING, now)
        instance.resumed, instance.held = bool(instance.live_at), False
    elif instance.phase == Phase.STOPPED:
        # It had stopped already when we asked, and that call may have failed.
        settle(instance, Kind.STOP, Outcome.DONE, "Vast.ai shows it stopped.", now)


def _missing(instance: Instance, confirmed: bool, now: datetime) -> None:
    if instance.phase == Phase.UNCONFIRMED:
        instance.misses += 1
        instance.save(update_fields=["misses"])
        if instance.misses >= LOST_AFTER_LISTINGS and now - instance.created_at >= LOST_AFTER:
            never_made(instance, "Vast.ai never showed it.", now)
    elif confirmed or not instance.ours or instance.phase == Phase.DESTROYING:
        gone(instance, now)


def _mismatch(instance: Instance, row: vast.Instance) -> str:
    if row.dph and row.dph > instance.dph * PRICE_TOLERANCE:
        return f"it costs ${row.dph:.3f}/h, not ${instance.dph:.3f}/h"
    if (row.gpu_name and row.gpu_name != instance.gpu_name) or (row.num_gpus and row.num_gpus < instance.num_gpus):
        return storable(f"it has {row.num_gpus}× {row.gpu_name}, not {instance.num_gpus}× {instance.gpu_name}", 200)
    return ""


def _book_traffic(instance: Instance, row: vast.Instance, now: datetime) -> None:
    """The expected download was booked at launch, so only traffic beyond it is new."""
    traffic = (row.downloaded_gb or 0) * (row.download_per_gb or 0) + (row.uploaded_gb or 0) * (row.upload_per_gb or 0)
    gigabytes = (row.downloaded_gb or 0) + (row.uploaded_gb or 0)
    hours = abs(now - (instance.shown_at or instance.created_at)) / ledger.HOUR
    new_gb = gigabytes * (1 - instance.bandwidth_dollars / traffic) if traffic else 0
    # More than a link can carry is a broken counter. Booked, it would pass the budget and shed the fleet.
    if new_gb <= TRAFFIC_SLACK_GB + LINK_GB_PER_HOUR * min(hours, 1):
        ledger.meter(instance, row.id, traffic, now)
