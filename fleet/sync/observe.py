"""Looks at Vast.ai and Curio, and stores what they show. It changes nothing outside, and is safe to run twice."""

import logging
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta

import curio
import vast
from curio.reader import ClocksDisagree
from fleet.clients import Outside
from fleet.machines import records
from fleet.models import Instance, Status, current_policy, locked
from fleet.rules import demand
from fleet.rules.lifecycle import Phase
from fleet.sync import clock_rewind, curio_workers, new_attempts, vast_listing

logger = logging.getLogger(__name__)

FRESH = timedelta(minutes=1)
WATCHING = timedelta(minutes=12)


def observe(outside: Outside) -> None:
    clock_rewind.restart_timers(outside.clock.now())
    _list_instances(outside)
    _read_curio(outside)
    clock_rewind.restart_timers(
        outside.clock.now()
    )  # Again, as the next lines erase the sign of a step made meanwhile.
    with locked() as status:
        now = outside.clock.now()
        if not (status.monitored_at and status.watching_since) or abs(now - status.monitored_at) > WATCHING:
            status.watching_since = now
        status.monitored_at = now
        status.save()


def refresh(outside: Outside) -> None:
    """Look again, unless someone just has."""
    last = Status.get().monitored_at
    if not last or abs(outside.clock.now() - last) > FRESH:
        observe(outside)


def _list_instances(outside: Outside) -> None:
    asked_at = outside.clock.now()
    settled = Instance.objects.ours().present().exclude(phase__in=(Phase.UNCONFIRMED, Phase.DESTROYING))
    expected = set(settled.values_list("vast_id", flat=True))
    try:
        listing = outside.vast.instances()
    except vast.VastError as error:
        logger.warning("%s", error)
        Status.set(listing_error=str(error).rstrip("."))
        return
    absent = set()
    for vast_id in filter(None, expected - {row.id for row in listing}):
        with suppress(vast.VastError):
            if row := outside.vast.show(vast_id):
                listing.append(row)
            else:
                absent.add(vast_id)
    with locked() as status:
        now = outside.clock.now()
        if not _overtaken(status.listed_at, asked_at, now):
            vast_listing.reconcile(listing, absent, now)
            status.listed_at, status.listing_error = asked_at, ""
            status.save()


def _read_curio(outside: Outside) -> None:
    policy, now = current_policy(), outside.clock.now()
    try:
        reading = outside.curio.read(now, tasks=policy.tasks, lookback=demand.lookback(policy))
        batch = new_attempts.fetch(outside.curio, reading, Status.get())
    except curio.CurioError as error:
        logger.warning("%s", error)
        with locked() as status:
            unknown = demand.Demand(reason=f"{str(error).rstrip('.')}.", clock_off=isinstance(error, ClocksDisagree))
            status.demand = asdict(unknown)
            status.blind_since = status.blind_since or now
            status.save()
        return
    ours = Instance.objects.ours().present().values_list("curio_address", "phase", "phase_since")
    joined = {address: since if phase == Phase.WORKING else now for address, phase, since in ours if address}
    found = demand.judge(reading, policy, joined)
    with locked() as status:
        if _overtaken(status.read_at, now, outside.clock.now()):
            return
        watching = bool(status.history_read_at and abs(now - status.history_read_at) <= WATCHING)
        curio_workers.remember(reading)
        curio_workers.match(reading, watching=watching)
        records.credit(new_attempts.uncounted(batch.attempts.values()).values(), batch.misdated, now, watching=watching)
        status.read_at, status.demand, status.blind_since = now, asdict(found), None
        status.history_read_at = now if batch.complete else status.history_read_at
        status.market_full_since = (status.market_full_since or now) if found.market_full else None
        if reading.market.enabled and not found.market_unseen:
            status.market_seen_at = now
        new_attempts.forget_old(status, now)
        status.save()


def _overtaken(stored: datetime | None, ours: datetime, now: datetime) -> bool:
    """Another process has stored a later look. One dated after `now` only shows that the clock was set back."""
    return stored is not None and ours < stored <= now
