"""Turns a wallet's running totals into payments and hourly sums, in whatever order its rows come."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from django.db.models import QuerySet

from curio.payments import Row
from fleet.models import Payment, Takings
from fleet.models.earnings import BAD, PAID, Step
from fleet.money.ledger import hour_of

FIRST_NONCES = (0, 1)
# A total that has fallen, and then risen for this many rows, has begun again. Or one row would spoil all after it.
NEW_START = 3
PAGE = 20


def store(wallet: int, found: Sequence[Row], fil_usd: float | None, *, late: bool) -> list[Payment]:
    """Call inside `locked()`, with rising nonces that have no stored row among them. Returns the bad payments.

    `late` says that we had looked for these nonces before, so the row after them is trusted over them.
    """
    stored = Payment.every.filter(wallet=wallet).order_by("nonce")
    sound = stored.exclude(step__in=BAD)
    after = sound.filter(nonce__gt=found[-1].nonce).select_related("takings").first()
    if after and after.takings:  # They split its step, which must keep its dollars.
        fil_usd = after.takings.fil_usd
    new = [_payment(wallet, row, int(after.total) if after and late else None) for row in found]
    bad = [row for row in new if row.step == Step.MALFORMED]
    usable = [row for row in new if row.step != Step.MALFORMED]
    if usable or not late:  # Even a malformed first row shows that the next is no opening balance.
        base = sound.filter(nonce__lt=new[0].nonce).last()
        from_zero = not base and (new[0].nonce in FIRST_NONCES or stored.filter(nonce__in=FIRST_NONCES).exists())
        known = _paged(stored.exclude(step=Step.MALFORMED), base.nonce if base else -1)
        rows = heapq.merge(usable, known, key=lambda row: row.nonce)
        changes = []
        for row, step, atto in _steps(rows, base, from_zero):
            if not row.pk or (row.step, int(row.atto)) != (step, atto):
                changes.append((row, step, atto))
            elif row.nonce > new[-1].nonce and step not in BAD:
                break  # All after it stand as they were.
        _book(changes, fil_usd)
        bad += [row for row, step, _ in changes if step in BAD]
    Payment.every.bulk_create(new)
    return bad


def _payment(wallet: int, row: Row, ceiling: int | None) -> Payment:
    """With no step yet, unless it is malformed."""
    unfit = row.total is None or (ceiling is not None and row.total > ceiling)
    total = "" if row.total is None else str(row.total)
    return Payment(wallet=wallet, nonce=row.nonce, at=row.at, total=total, step=Step.MALFORMED if unfit else "")


def _paged(rows: QuerySet[Payment], after: int) -> Iterator[Payment]:
    while page := list(rows.filter(nonce__gt=after)[:PAGE]):
        yield from page
        after = page[-1].nonce


def _steps(rows: Iterable[Payment], base: Payment | None, from_zero: bool) -> Iterator[tuple[Payment, Step, int]]:
    """Each row's step from the last sound one before it."""
    fallen: list[Payment] = []
    for row in rows:
        total = int(row.total)
        if base and total < int(base.total):
            fallen = [*fallen, row] if fallen and total > int(fallen[-1].total) else [row]
            if len(fallen) < NEW_START:
                yield row, Step.BACKWARDS, 0
                continue
            base = fallen[-2]
        if base:
            yield row, Step.PROOF if row.nonce == base.nonce + 1 else Step.SEVERAL, total - int(base.total)
        elif from_zero:
            yield row, Step.PROOF if row.nonce in FIRST_NONCES else Step.SEVERAL, total
        else:
            yield row, Step.OPENING, 0
        base, fallen = row, []


def _book(changes: Sequence[tuple[Payment, Step, int]], fil_usd: float | None) -> None:
    """Save the hours' sums and the rows that were stored before."""
    hours = {hour_of(row.at) for row, _, _ in changes if not row.pk}
    by_hour: dict[datetime, Takings] = {t.hour: t for t in Takings.objects.filter(hour__in=hours, fil_usd=fil_usd)}
    by_id = Takings.objects.in_bulk({row.takings_id for row, _, _ in changes if row.pk})
    by_id |= {takings.pk: takings for takings in by_hour.values()}
    fresh = {hour: Takings(hour=hour, fil_usd=fil_usd) for hour in hours - by_hour.keys()}
    by_hour |= fresh
    for row, step, atto in changes:
        row.takings = takings = by_id[row.takings_id] if row.pk else by_hour[hour_of(row.at)]
        takings.atto = str(int(takings.atto) + atto - int(row.atto))
        takings.payments += (step in PAID) - (row.step in PAID)
        row.step, row.atto = step, str(atto)
        if row.pk:
            row.save(update_fields=["step", "atto"])
    for takings in by_id.values():
        takings.save(update_fields=["atto", "payments"])
    Takings.objects.bulk_create(fresh.values())
