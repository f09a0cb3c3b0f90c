"""Looks at Vast.ai and Curio, and stores what they show. It changes nothing outside, and is safe to run twice."""

import logging
from contextlib import suppress
from datetime import timedelta

import vast
from fleet.clients import Outside
from fleet.models import Instance, Status, locked
from fleet.money import shares
from fleet.rules.lifecycle import Phase
from fleet.stages import describe, stage
from fleet.sync import account, clock_rewind, curio_reading, payments, vast_listing
from fleet.sync.curio_reading import WATCHING, overtaken

logger = logging.getLogger(__name__)

FRESH = timedelta(minutes=1)


def observe(outside: Outside, *, with_curio: bool = True) -> None:
    with stage("checking the clock"):
        clock_rewind.restart_timers(outside.clock.now())
    list_instances(outside)
    if with_curio:
        _read_curio(outside)
    with stage("checking the clock"):  # Check again: the lines below would hide a clock change made meanwhile.
        clock_rewind.restart_timers(outside.clock.now())
    with locked() as status:
        now = outside.clock.now()
        if not (status.monitored_at and status.watching_since) or abs(now - status.monitored_at) > WATCHING:
            status.watching_since = now
        status.monitored_at = now
        status.save()


def _read_curio(outside: Outside) -> None:
    trouble = ""
    with stage("reading the payments"):  # Payments come first, since the price may decide what counts as demand.
        trouble = payments.read(outside)
    with stage("reading Curio"):
        try:
            curio_reading.read(outside)
        except Exception as error:
            curio_reading.go_blind(f"What Curio shows could not be stored: {describe(error)}", outside.clock.now())
            raise
    with stage("the earnings"):
        payments.keep_alerts(trouble, status := Status.get(), outside.clock.now())
        shares.keep_up(status)


def refresh(outside: Outside) -> None:
    """Observe again, unless some process did so in the last minute."""
    last = Status.get().monitored_at
    if not last or abs(outside.clock.now() - last) > FRESH:
        observe(outside)


def list_instances(outside: Outside) -> None:
    with stage("listing Vast.ai's instances"):
        try:
            _list(outside)
        except vast.VastError as error:
            logger.warning("%s", error)
            Status.set(listing_error=str(error).rstrip("."), listed_since=None)
        except Exception as error:
            Status.set(listing_error=f"It could not be stored: {describe(error)}", listed_since=None)
            raise


def _list(outside: Outside) -> None:
    asked_at = outside.clock.now()
    settled = Instance.objects.ours().present().exclude(phase__in=(Phase.UNCONFIRMED, Phase.DESTROYING))
    expected = set(settled.values_list("vast_id", flat=True))
    listing, absent = outside.vast.instances(), set()
    account.vouch_for(outside, listing, expected)
    for vast_id in filter(None, expected - {row.id for row in listing}):
        with suppress(vast.VastError):
            if row := outside.vast.show(vast_id):
                listing.append(row)
            else:
                absent.add(vast_id)
    with locked() as status:
        now = outside.clock.now()
        if not overtaken(status.listed_at, asked_at, now):
            vast_listing.reconcile(listing, absent, now)
            status.listed_at, status.listing_error = asked_at, ""
            status.listed_since = min(status.listed_since or now, now)
            status.save()
