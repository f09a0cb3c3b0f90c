"""How selling is going, for the dashboard, the summary, the metrics and the API."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from django.db.models import Avg

from curio.types import ATTO
from fleet.models import Attempt, NonceGap, Payment, Status, Wallet, policy_to_show
from fleet.models.earnings import BAD
from fleet.money import earnings, shares
from fleet.money.earnings import Earned
from fleet.operator.periods import DAY, Period
from fleet.readouts import costs
from fleet.rules.sales import SWITCHED_OFF, Price

MIX_OF = 5000  # our latest proofs, which show how many units of work are in one


@dataclass(frozen=True, slots=True)
class Purse:
    """One wallet, in attoFIL."""

    wallet: Wallet
    total: int
    unsettled: int


@dataclass(frozen=True, slots=True)
class Selling:
    fil_usd: float | None
    yesterday: Earned
    today: Earned
    last_day: Earned  # 24 clock hours
    ask: int | None  # attoFIL per unit of work, as is the next
    break_even_ask: int | None
    price: Price | None
    purses: list[Purse]
    catching_up: bool  # older payments are still being read
    switched_off: bool  # by us, until the next worker

    @property
    def unsettled(self) -> int:
        return sum(purse.unsettled for purse in self.purses)

    @property
    def price_atto(self) -> int | None:
        return round(self.price.now / self.fil_usd * ATTO) if self.price and self.fil_usd else None

    @property
    def asks_too_little(self) -> bool:
        return self.ask is not None and self.ask < (self.break_even_ask or 0)


def overview(now: datetime, zone: tzinfo = UTC) -> Selling | None:
    """None for a cluster that does not sell. Today and yesterday are those of `zone`."""
    if not earnings.sells(status := Status.get(), now):
        return None
    fil_usd, today = policy_to_show().fil_usd, now.astimezone(zone).date()
    yesterday = today - DAY
    days = earnings.daily(Period.of_days(yesterday, today, zone), fil_usd)
    last_day = earnings.total(earnings.daily(costs.last_day(now), fil_usd).values())
    return Selling(
        fil_usd=fil_usd,
        yesterday=days.get(yesterday, Earned()),
        today=days.get(today, Earned()),
        last_day=last_day,
        ask=status.sales.ask,
        break_even_ask=_break_even(last_day, fil_usd, now) if fil_usd else None,
        price=status.sales.price if fil_usd else None,
        purses=[_purse(wallet) for wallet in Wallet.objects.all()],
        catching_up=NonceGap.objects.filter(checked_at=None).exists(),
        switched_off=status.market_stage in SWITCHED_OFF,
    )


def estimates(by: shares.By, keys: list[int], now: datetime) -> tuple[dict[int | None, Earned], float | None]:
    """Their shares of the earnings, and `fil_usd`. Neither for a cluster that does not sell."""
    if not earnings.sells(Status.get(), now):
        return {}, None
    fil_usd = policy_to_show().fil_usd
    found = shares.of(by, keys, fil_usd)
    return {key: found[key] for key in keys}, fil_usd


def margins(by: shares.By, keys: list[int], now: datetime) -> dict[int | None, float]:
    found, fil_usd = estimates(by, keys, now)
    return {key: share.margin for key, share in found.items() if fil_usd}


def _break_even(last_day: Earned, fil_usd: float, now: datetime) -> int | None:
    """The all-in cost of a unit of work, which the paid jobs must also cover for the challenges."""
    per_proof = costs.all_in(now)
    if per_proof is None or (last_day.challenges and not last_day.payments):
        return None
    ours = Attempt.objects.filter(ok=True, instance__isnull=False, at__gt=now - timedelta(days=1)).order_by("-at")
    units = ours[:MIX_OF].aggregate(mean=Avg("units"))["mean"] or 1
    jobs_per_paid = 1 + last_day.challenges / (last_day.payments or 1)
    return round(per_proof / units * jobs_per_paid / fil_usd * ATTO)


def _purse(wallet: Wallet) -> Purse:
    rows = Payment.every.filter(wallet=wallet.pk).exclude(step__in=BAD).order_by("nonce")
    totals = rows.values_list("total", flat=True)
    total = int(totals.last() or 0)
    if wallet.settled_nonce is None:
        return Purse(wallet, total, total)
    # Of a settlement before our earliest row, we know only that it was for no more than that row.
    settled = totals.filter(nonce__lte=wallet.settled_nonce).last() or totals.first() or 0
    return Purse(wallet, total, max(0, total - int(settled)))
