"""Expiring leases, so that one monitor and one cycle run at a time. They use real time, even in the demo."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import DateTimeField, ExpressionWrapper, Q
from django.db.models.functions import Now

from fleet.models import Lease

# The term must outlast any one outside call, since the holder renews the lease only between calls.
TERM = timedelta(minutes=5)
# Ticks that count must be this share of their period apart. It is over a half, so that the ticks of two beats
# never both count, and under one, because a tick may run late.
LEAST_GAP = 0.75

# This process's holders that have finished, but could not say so because the database was down.
_unreleased: set[str] = set()


class LeaseLost(Exception):
    """The lease expired, so another process may have taken over."""


@dataclass(frozen=True, slots=True)
class Held:
    name: str
    holder: str

    def renew(self) -> None:
        mine = Lease.objects.filter(name=self.name, holder=self.holder, expires_at__gt=Now())
        if not mine.update(expires_at=_in(TERM)):
            raise LeaseLost(f"The {self.name} outlived its lease, and may no longer act.")


@contextmanager
def lease(name: str) -> Iterator[Held | None]:
    """Hold the lease for the length of the block. Yields None if another process holds it."""
    held, taken = Held(name, uuid.uuid4().hex), None
    try:
        taken = _take(held, TERM, Q(holder__in=["", *_unreleased]))
        yield held if taken else None
    finally:
        if taken is not False:  # If the database gave no answer, we may still hold the lease.
            _unreleased.add(held.holder)
            Lease.objects.filter(name=name, holder=held.holder).update(holder="")
            _unreleased.discard(held.holder)


def is_due(name: str, every: float) -> bool:
    """True for one tick in about `every` seconds, however many beats send ticks. It is always true if `every` is 0."""
    return not every or _take(Held(f"{name} tick", "beat"), timedelta(seconds=every * LEAST_GAP), Q(holder=""))


def _take(held: Held, term: timedelta, released: Q) -> bool:
    Lease.objects.get_or_create(name=held.name, defaults={"expires_at": Now()})
    # An expiry further off than a term means that the clock was set back.
    free = released | Q(expires_at__lte=Now()) | Q(expires_at__gt=_in(2 * term))
    return bool(Lease.objects.filter(free, name=held.name).update(holder=held.holder, expires_at=_in(term)))


def _in(term: timedelta) -> ExpressionWrapper:  # type: ignore[type-arg]
    """The time that is `term` from now by the database's clock, which every host shares."""
    return ExpressionWrapper(Now() + term, output_field=DateTimeField())
