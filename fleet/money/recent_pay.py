"""What a proof has paid of late, in FIL. Challenges are never paid, so they play no part."""

from datetime import datetime, timedelta
from statistics import fmean

from django.db.models import QuerySet

from curio.types import ATTO
from fleet.models import Payment
from fleet.rules.sales import UNDER_COST_FOR

BEFORE = 10  # payments, enough to even out the two kinds of proof


def last_hour(now: datetime) -> float | None:
    return _mean(Payment.objects.filter(at__gt=now - timedelta(hours=1)))


def last_at(now: datetime) -> datetime | None:
    return _newest(now).values_list("at", flat=True).first()


def for_a_quarter(now: datetime) -> float | None:
    """The most that it has paid since before the last 15 minutes of payments, however long ago those were."""
    newest, last = _newest(now), last_at(now)
    if not last:
        return None
    before = _mean(newest.filter(at__lte=last - UNDER_COST_FOR)[:BEFORE])
    return None if before is None else max(before, _mean(newest.filter(at__gt=last - UNDER_COST_FOR)) or 0)


def _newest(now: datetime) -> QuerySet[Payment]:
    return Payment.objects.filter(at__lte=now + UNDER_COST_FOR).order_by("-at")


def _mean(payments: QuerySet[Payment]) -> float | None:
    amounts = [int(text) / ATTO for text in payments.values_list("atto", flat=True)]
    return fmean(amounts) if amounts else None
