"""What we know of the proof market: its flow, which shows only while we keep up with it, and its price."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from math import sqrt

from curio.types import BUCKET, MARKET_TASK, Reading
from fleet.rules.demand import HOUR, MARKET_QUEUE_FULL, Demand, DemandState, is_live, takes
from fleet.rules.words import per_thousand, span

# Curio asks for more jobs only at 5 or fewer, so a queue that dips a little is still full.
QUEUE_SLACK = 5
FULL_FOR = timedelta(minutes=10)
# A fleet that only just keeps up has a full queue half of the time. So once the flow has been measured, the queue must
# stay full this long before we doubt the figure.
OUTGROWN_AFTER, RETEST_AFTER = timedelta(minutes=30), timedelta(hours=6)
FLOW_MEMORY_HOURS, SURE_AFTER_HOURS = 4.0, 0.5
JUMP = 3.5  # A change of this many standard deviations starts a new measurement of the flow.
LEAST_LULL_HOURS, LONGEST_LULL_HOURS, LULLS_KEPT = 1, 18, 6
LONGEST_GAP = timedelta(minutes=15)
UNDER_COST_FOR = timedelta(minutes=15)


class Source(StrEnum):
    PUBLIC = "the market's public price"
    PAID = "the last hour's payments"
    ASK = "our ask"


class MarketStage(StrEnum):
    """How far we have come in leaving the market."""

    NONE = ""
    OPEN = "open"  # a worker of ours has been selling, so asks may be open
    OFF = "off"  # we are turning the market off, and have yet to withdraw the asks
    CLOSED = "closed"


SWITCHED_OFF = (MarketStage.OFF, MarketStage.CLOSED)


@dataclass(frozen=True, slots=True)
class Price:
    """What the market pays, in dollars per unit of work. There is no price unless `fil_usd` is set."""

    now: float
    source: Source
    # The price over the last 15 minutes. Without a public price, it is the price when we were last paid.
    lately: float | None = None

    @property
    def public(self) -> bool:
        return self.source == Source.PUBLIC

    @property
    def is_floor(self) -> bool:
        return self.source == Source.ASK


@dataclass(frozen=True, slots=True)
class Sales:
    at: datetime | None = None
    full_since: datetime | None = None
    rush: float = 0  # the jobs an hour that we took since the queue filled, if it filled suddenly
    flow: float = 0  # jobs an hour
    flow_hours: float | None = None  # how long `flow` has been measured; None while the flow is hidden
    last_flow: float = 0  # the latest flow above idle_rate, to size the fleet by when work returns
    flowed_at: datetime | None = None  # when the flow was last above idle_rate
    lull_hours: float = 6  # how long a lull in the work usually lasts
    paid_share: float = 1  # the share of the last hour's jobs that paid; the rest were challenges
    price: Price | None = None
    quotes: tuple[tuple[datetime, float], ...] = ()  # the public price of late, in FIL, oldest first
    cheapest: float | None = None  # the lowest running cost of our instances; with none, what an offer would cost
    cheapest_at: datetime | None = None
    under_cost_since: datetime | None = None
    scouts: int = 0  # how many scouts were sent since `under_cost_since`
    scouts_usd: float = 0
    capacity: float = 0  # the jobs an hour that the live workers can do
    ask: int | None = None  # attoFIL per unit
    selling: bool = False  # the market is enabled, and our workers take its work

    @property
    def under_cost(self) -> bool:
        """Market work pays for none of our machines, so it is not demand."""
        return bool(
            self.price and self.cheapest and self.price.lately is not None and self.price.lately < self.cheapest
        )

    @property
    def verdict(self) -> str:
        assert self.price
        return (
            f"The market has paid {per_thousand(self.price.lately or 0)} for {span(UNDER_COST_FOR)}, "
            f"under our lowest cost of {per_thousand(self.cheapest or 0)}"
        )

    @property
    def doubt(self) -> float:
        """The standard deviation of `flow`."""
        return sqrt(max(self.flow, 1) / max(self.flow_hours or 0, BUCKET / HOUR))

    @property
    def sure(self) -> bool:
        return (self.flow_hours or 0) >= SURE_AFTER_HOURS

    def outgrown(self, now: datetime) -> bool:
        """Whether the market offers more work than our workers take."""
        return self.flow_hours is None and self.full_since is not None and now - self.full_since >= FULL_FOR


def watched(before: Sales, reading: Reading, demand: Demand, idle_rate: float) -> Sales:
    """`before`, brought up to date with one more reading of Curio."""
    now, sales = reading.at, replace(before, at=reading.at)
    if demand.market and demand.rate_15m > idle_rate:
        sales = _flowing(sales, now)
    if not demand.market or demand.market_unseen:
        return replace(sales, full_since=None, flow_hours=None)
    full = reading.market.waiting >= (QUEUE_SLACK if before.full_since else MARKET_QUEUE_FULL)
    if not before.at:  # On the first reading, the oldest waiting task shows how long the queue has been full.
        return replace(sales, full_since=(reading.flow.oldest_waiting or now) if full else None, flow_hours=None)
    if not timedelta() <= (gap := now - before.at) <= LONGEST_GAP:
        return replace(sales, full_since=now if full else None, flow_hours=None)
    if not full:
        return _measured(replace(sales, full_since=None), reading, demand, idle_rate, gap / HOUR)
    since = before.full_since or now
    sales = replace(sales, full_since=since, rush=_rush(before, _latest(reading), gap))
    if now - since < _patience(sales, idle_rate):
        return sales
    return replace(sales, flow_hours=None, last_flow=max(sales.last_flow, demand.rate_1h))


def _rush(before: Sales, latest: float, gap: timedelta) -> float:
    """The fastest that jobs have come since the queue filled, if it filled suddenly; else 0."""
    if before.full_since:
        return before.rush and max(before.rush, latest)
    gradual = before.flow and before.flow_hours is not None and HOUR * before.flow_hours + gap >= BUCKET
    return 0 if gradual else max(latest, 1)


def _patience(sales: Sales, idle_rate: float) -> timedelta:
    """How long the queue may stay full before we doubt the flow that we measured."""
    if not (sales.sure and sales.flow > idle_rate):
        return timedelta()
    # A full queue is expected while the measured flow exceeds our capacity, so it may last longer.
    return RETEST_AFTER if sales.flow > sales.capacity + sales.doubt else OUTGROWN_AFTER


def _flowing(sales: Sales, now: datetime) -> Sales:
    away = (now - (sales.flowed_at or now)) / HOUR
    was_lull = LEAST_LULL_HOURS <= away <= LONGEST_LULL_HOURS
    return replace(
        sales, flowed_at=now, lull_hours=sales.lull_hours + was_lull * (away - sales.lull_hours) / LULLS_KEPT
    )


def _measured(sales: Sales, reading: Reading, demand: Demand, idle_rate: float, step: float) -> Sales:
    """Updates `flow`, which is the mean of the arrivals since the flow last changed."""
    latest = _latest(reading)
    jump = JUMP * sqrt(4 * max(sales.flow, demand.rate_15m, 1))
    if sales.flow_hours is None or (latest and not sales.flow):
        return replace(sales, flow=latest, flow_hours=0)
    if sales.flow_hours >= 0.25 and abs(demand.rate_15m - sales.flow) > jump:
        return replace(sales, flow=latest, flow_hours=0)
    if not demand.rate_15m and sales.flow > idle_rate:
        return replace(sales, flow=0, flow_hours=0.25)
    hours = min(FLOW_MEMORY_HOURS, sales.flow_hours + step)
    flow = sales.flow + (latest - sales.flow) * step / hours if hours else latest
    sure = hours >= SURE_AFTER_HOURS and flow > idle_rate
    return replace(sales, flow=flow, flow_hours=hours, last_flow=flow if sure else sales.last_flow)


def _latest(reading: Reading) -> float:
    return sum(reading.flow.arrivals[:1]) * (HOUR / BUCKET)


def quoted(sales: Sales, fil: float, now: datetime) -> tuple[Sales, float | None]:
    """Adds one public price. Also returns the highest of the last 15 minutes, once the quotes go back that far."""
    earlier = [quote for quote in sales.quotes if now - 2 * UNDER_COST_FOR <= quote[0] < now]
    old = [quote for quote in earlier if quote[0] <= now - UNDER_COST_FOR]
    quotes = (*old[-1:], *earlier[len(old) :], (now, fil))
    return replace(sales, quotes=quotes), max(price for _, price in quotes) if old else None


def counted(tasks: Sequence[str], sales: Sales) -> tuple[str, ...]:
    """The kinds of work that are demand."""
    return tuple(task for task in tasks if task != MARKET_TASK or not sales.under_cost)


def is_watched(reading: Reading) -> bool:
    return any(is_live(w, reading.at) and takes(w, MARKET_TASK) and not w.cordoned for w in reading.workers)


def amended(demand: Demand, sales: Sales, reading: Reading) -> Demand:
    """Corrects demand, which was judged for the `counted` kinds of work, by the market's price and queue."""
    if sales.under_cost:
        # Without a public price, only a scout's payments can show a recovery.
        unseen = reading.market.enabled and not is_watched(reading) and not (sales.price and sales.price.public)
        reason = f"{sales.verdict}, so its work is not demand."
        own = demand.own_rate or demand.own_waiting
        return replace(demand, reason=f"{demand.reason} {reason}" if own else reason, market_unseen=unseen)
    # A queue that stays full is a steady flow, however lately it began.
    if demand.state == DemandState.IDLE and sales.outgrown(reading.at) and demand.rate_15m:
        reason = "The market's queue stays full."
        return replace(demand, state=DemandState.ACTIVE, reason=reason, sustained=True, idle_long=False)
    return demand
