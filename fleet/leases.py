"""Expiring leases, so that one monitor and one cycle run at a time. They use real time, even in the demo."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import DateTimeField, ExpressionWrapper, Q
from django.db.models.functions import Now

from fleet.models import Lease

# Longer than any one outside call, since the holder renews it between calls.
TERM = timedelta(minutes=5)


class LeaseLost(Exception):
    """It expired, so another process may have taken over."""


@dataclass(frozen=True, slots=True)
class Held:
    name: str
    holder: str

    def renew(self) -> None:
        mine = Lease.objects.filter(name=self.name, holder=self.holder, expires_at__gt=Now())
        if not mine.update(expires_at=_expiry()):
            raise LeaseLost(f"The {self.name} outlived its lease, and may no longer act.")


@contextmanager
def lease(name: str) -> Iterator[Held | None]:
    """Yields None if someone else holds it."""
    held = Held(name, uuid.uuid4().hex)
    Lease.objects.get_or_create(name=name, defaults={"expires_at": Now()})
    # An expiry further off than a term means that the clock was set back.
    free = Q(holder="") | Q(expires_at__lte=Now()) | Q(expires_at__gt=_expiry(2))
    if not Lease.objects.filter(free, name=name).update(holder=held.holder, expires_at=_expiry()):
        yield None
        return
    try:
        yield held
    finally:
        Lease.objects.filter(name=name, holder=held.holder).update(holder="")


def _expiry(terms: int = 1) -> ExpressionWrapper:  # type: ignore[type-arg]
    """By the database's clock, which every host shares."""
    return ExpressionWrapper(Now() + terms * TERM, output_field=DateTimeField())
