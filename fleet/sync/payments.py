"""Reads the proof market's payments, settlements and challenges.

Rows commit out of order, so there is no cursor: we keep the nonces that we have no row for, and ask only for those.
The newest come first, so today's figures are right while a long history is still being read.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Sum

from curio import CurioError, Database, payments
from curio.payments import LAST_NONCE, Row
from curio.types import NEVER
from fleet.clients import Outside
from fleet.models import Alert, NonceGap, Payment, Status, Takings, Wallet, current_policy, locked
from fleet.models.earnings import Step
from fleet.money import payment_steps
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from fleet.rules.words import counted

logger = logging.getLogger(__name__)

UNREAD, BAD_PAYMENT = "payments-unread", "bad-payment"  # each is an alert's key and source
ROWS_AT_ONCE, OLD_BATCHES = 500, 40  # rows in one transaction, and batches of older rows in one pass
GAPS_PER_PASS = 10  # Each pass rechecks this many of the newest gaps, and as many of the others in turn.
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
QUEUE_KEPT = timedelta(days=2)


def read(outside: Outside) -> str:
    """Read what is new. Returns the error's text, or "" if all went well."""
    database, now = outside.curio.database, outside.clock.now()
    fil_usd, last = current_policy().fil_usd, Status.get().payments_read_at
    if fil_usd:
        Takings.objects.filter(fil_usd=None).update(fil_usd=fil_usd)
    try:
        if payments.exist(database):
            wallets = _wallets(database, last - HOUR if last and abs(now - last) < DAY else None)
            for gap in _gaps_due(now) if wallets else ():
                _fill(database, gap, fil_usd, now)
            _count_challenges(database, min(last, now) - 2 * QUEUE_KEPT if last else NEVER, fil_usd, now)
            for wallet in wallets:
                latest = payments.settlement(database, wallet.pk)
                if latest and latest != (wallet.settled_nonce, wallet.settled_at):
                    wallet.settled_nonce, wallet.settled_at = latest
                    wallet.save()
            Status.set(payments_read_at=now)
    except CurioError as error:
        logger.warning("%s", error)
        return str(error)
    return ""


def keep_alerts(trouble: str, status: Status, now: datetime) -> None:
    """Update the payments' alerts. Call after reading Curio, since an outage of all of Curio has its own alert."""
    unread = trouble and not status.blind_since and status.sales.selling
    text = f"The market's payments cannot be read, so earnings are out of date. {trouble}."
    alerts.sync([Concern(UNREAD, Severity.WARNING, text)] if unread else [], UNREAD, now)
    Alert.objects.open().filter(key=BAD_PAYMENT, seen_at__lt=now - DAY).update(resolved_at=now)


def _wallets(database: Database, paid_since: datetime | None) -> list[Wallet]:
    known = Wallet.objects.in_bulk()
    for key in payments.wallets(database, paid_since) - known.keys():
        with locked():
            known[key], created = Wallet.objects.get_or_create(id=key)
            if created:
                NonceGap.objects.create(wallet=key, low=0, high=LAST_NONCE)
    return list(known.values())


def _gaps_due(now: datetime) -> Iterator[NonceGap]:
    holes = NonceGap.objects.filter(high__lt=LAST_NONCE, checked_at__isnull=False)
    due = list({*holes.order_by("-id")[:GAPS_PER_PASS], *holes.order_by("checked_at")[:GAPS_PER_PASS]})
    yield from NonceGap.objects.filter(high=LAST_NONCE)
    yield from due
    NonceGap.objects.filter(pk__in=[gap.pk for gap in due]).update(checked_at=now)
    unread = NonceGap.objects.filter(checked_at=None).order_by("id")  # so the wallets take turns
    for _ in range(OLD_BATCHES):
        if not (gap := unread.first()):
            return
        yield gap


def _fill(database: Database, gap: NonceGap, fil_usd: float | None, now: datetime) -> None:
    found = payments.latest(database, gap.wallet, gap.low, gap.high, ROWS_AT_ONCE)
    if not found and gap.checked_at:
        return
    rows = [row if NEVER < row.at <= now + DAY else replace(row, at=now) for row in found]
    with locked():
        if not NonceGap.objects.filter(pk=gap.pk).delete()[0]:
            return  # Another process has read it meanwhile.
        NonceGap.objects.bulk_create(_left_of(gap, rows, now))
        if rows and (bad := payment_steps.store(gap.wallet, rows, fil_usd, late=bool(gap.checked_at))):
            alerts.raise_alert(_concern(bad), BAD_PAYMENT, now)


def _left_of(gap: NonceGap, rows: Sequence[Row], now: datetime) -> Iterator[NonceGap]:
    for below, above in pairwise([gap.low - 1, *(row.nonce for row in rows), gap.high + 1]):
        if above - below > 1:
            unread = below < gap.low and len(rows) == ROWS_AT_ONCE
            yield NonceGap(wallet=gap.wallet, low=below + 1, high=above - 1, checked_at=None if unread else now)


def _concern(bad: Sequence[Payment]) -> Concern:
    row = bad[-1]
    fault = "goes backwards" if row.step == Step.BACKWARDS else "passes a later one" if row.total else "is not a number"
    others = f" With it went {counted(len(bad) - 1, 'other bad row')}." * (len(bad) > 1)
    text = f"{row} has a running total that {fault}, so it is left out of the earnings.{others}"
    return Concern(BAD_PAYMENT, Severity.WARNING, text)


def _count_challenges(database: Database, since: datetime, fil_usd: float | None, now: datetime) -> None:
    """Store the challenges of each hour. A stored count never falls, so it survives Curio's purge of old rows."""
    if not (found := payments.challenges(database, since, now + DAY)):
        return
    with locked():
        hours = Takings.objects.filter(hour__gte=min(found))
        known = dict(hours.values_list("hour").annotate(Sum("challenges")))
        for hour, count in found.items():
            if (more := count - known.get(hour, 0)) > 0:
                takings = hours.filter(hour=hour).first() or Takings(hour=hour, fil_usd=fil_usd)
                takings.challenges += more
                takings.save()
