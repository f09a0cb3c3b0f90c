"""Reads the account's credit, charges and top-ups from Vast.ai, and warns about them."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Min, Sum

import vast
from fleet.clients import Outside
from fleet.models import Balance, Bill, Instance, Status, TopUp, locked
from fleet.money import charges, ledger, ledger_totals
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from fleet.rules.state import BORNE_OUT_AFTER
from fleet.rules.words import span

logger = logging.getLogger(__name__)

DAY = timedelta(days=1)
CREDIT_EVERY = timedelta(minutes=5)
WARNING_DAYS, CRITICAL_DAYS = 3, 0.5
UNREAD_AFTER = timedelta(hours=3)
DISPUTES_SHOWN = 5


def keep_up(outside: Outside) -> None:
    """The monitor's call: the credit every few minutes, and the rest once in each clock hour."""
    status, now = Status.get(), outside.clock.now()
    days = days_left(now)
    low = days is not None and days < WARNING_DAYS
    if status.other_account_id:
        return
    if any(0 < each.shown.claims < BORNE_OUT_AFTER for each in Instance.objects.ours().present().only("shown")):
        reconcile(outside)  # The charges may bear out a price that is in doubt.
    if status.credit_at and not low and abs(now - status.credit_at) < CREDIT_EVERY:
        return
    try:
        credit = outside.vast.credit()
    except vast.VastError as error:
        logger.warning("%s", error)
    else:
        now = outside.clock.now()
        Status.set(credit=credit, credit_at=now)
        hour = ledger.hour_of(now)
        if not Balance.objects.filter(at__gte=hour, at__lt=hour + ledger.HOUR).exists():
            reconcile(outside)
            others = Bill.objects.aggregate(all=Sum("others", default=0))["all"]
            Balance.objects.create(
                at=now, credit=credit, others=others, booked=ledger_totals.parts(hour, hour + ledger.HOUR)
            )
    alerts.sync(_concerns(now), "ledger", now)


def reconcile(outside: Outside) -> None:
    last_time, now = Status.get().reconciled_at, outside.clock.now()
    recent = min(last_time or now, now) - charges.LATELY
    # A row may be cut to the days asked for, so ask from before the oldest instance began.
    oldest = charges.watched(last_time or now).aggregate(at=Min("created_at"))["at"]
    if not last_time:
        recent = Balance.objects.aggregate(at=Min("at", default=recent))["at"]
    try:
        found = outside.vast.charges(min(oldest or now, recent) - ledger.HOUR, now)
        paid = outside.vast.top_ups(recent, now)
    except vast.VastError as error:
        logger.warning("%s", error)
        return
    with locked() as status:
        charges.apply(found, last_time, now)
        if top_ups := [TopUp(at=row.at, amount=row.amount) for row in paid if row.at >= recent]:
            TopUp.objects.filter(at__in=[row.at for row in top_ups]).delete()
            TopUp.objects.bulk_create(top_ups)
        status.reconciled_at = now
        status.save()


def burn() -> float:
    """The whole account's dollars an hour, other instances included."""
    present = Instance.objects.present().only("dph", "disk_dph", "shown")
    return sum(each.disk_dph if each.halted else each.dph for each in present if each.shown.status != "offline")


def days_left(now: datetime) -> float | None:
    """How long the credit lasts at the present burn; None if it is unknown, or nothing is spent. No outside call."""
    status = Status.get()
    if (credit := status.fresh_credit(now)) is None or status.credit_at is None:
        return None
    if credit <= 0:
        return 0
    if not (dph := burn()):
        return None
    return max(0.0, credit / dph / 24 - max(0.0, (now - status.credit_at) / DAY))


def _concerns(now: datetime) -> Iterator[Concern]:
    status, days = Status.get(), days_left(now)
    if (credit := status.fresh_credit(now)) is not None and credit <= 0:
        text = "The Vast.ai credit has run out: instances are stopped, and their disks still bill. Add credit."
        yield Concern("credit", Severity.CRITICAL, text)
    elif days is not None and days < WARNING_DAYS:
        text = (
            f"The Vast.ai credit, ${status.credit:,.2f}, lasts about {span(days * DAY)} at the account's "
            f"${burn():,.2f}/h. Add credit: at zero, Vast.ai stops every instance."
        )
        yield Concern("credit", Severity.CRITICAL if days < CRITICAL_DAYS else Severity.WARNING, text)

    if disputes := list(Bill.objects.exclude(dispute="").order_by("pk").values_list("dispute", flat=True)):
        more = f"; and {len(disputes) - DISPUTES_SHOWN} more" if len(disputes) > DISPUTES_SHOWN else ""
        text = f"Vast.ai's charges disagree with the ledger: {'; '.join(disputes[:DISPUTES_SHOWN])}{more}."
        yield Concern("charges", Severity.WARNING, text)

    last = status.reconciled_at or Instance.objects.ours().aggregate(at=Min("created_at"))["at"]
    if last and now - last > UNREAD_AFTER and not status.listing_error:
        text = (
            f"Vast.ai's credit or charges have not been read for {span(now - last)}, so the ledger holds estimates. "
            "The key needs the scopes user_read and billing_read."
        )
        yield Concern("billing-unread", Severity.WARNING, text)
