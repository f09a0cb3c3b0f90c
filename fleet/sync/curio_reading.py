"""Reads Curio, and stores demand, workers and their work."""

import logging
from dataclasses import asdict, replace
from datetime import datetime, timedelta

import curio
from curio.reader import ClocksDisagree
from curio.types import MARKET_TASK
from fleet.clients import Outside
from fleet.machines import records
from fleet.models import Instance, Status, current_policy, locked
from fleet.rules import demand
from fleet.rules import sales as rules
from fleet.rules.lifecycle import Phase
from fleet.rules.sales import SWITCHED_OFF, MarketStage
from fleet.sync import cluster_watch, curio_workers, market_price, new_attempts, untaken

logger = logging.getLogger(__name__)

WATCHING = timedelta(minutes=12)


def read(outside: Outside) -> None:
    asked, now = current_policy(), outside.clock.now()
    try:
        look = cluster_watch.look(outside.curio, asked, now)
        known, market = Status.get(), outside.curio.market(now)
        # A market that we turned off still counts as enabled, since we turn it on again for the next worker.
        enabled = market.enabled or known.market_stage in SWITCHED_OFF
        sales = replace(known.sales, selling=enabled and MARKET_TASK in look.tasks)
        sales = market_price.priced(sales, outside, market, asked.fil_usd, now)
        policy = asked.model_copy(update={"tasks": rules.counted(look.tasks, sales)})
        reading = outside.curio.read(
            now, tasks=policy.tasks, lookback=demand.lookback(policy), market=replace(market, enabled=enabled)
        )
        batch = new_attempts.fetch(outside.curio, reading, Status.get())
    except curio.CurioError as error:
        logger.warning("%s", error)
        go_blind(str(error), now, clock_off=isinstance(error, ClocksDisagree))
        return
    ours = Instance.objects.ours().present().values_list("curio_address", "phase", "phase_since")
    joined = {address: since if phase == Phase.WORKING else now for address, phase, since in ours if address}
    with locked() as status:
        if overtaken(status.read_at, now, outside.clock.now()):
            return
        reading = untaken.write_off(curio_workers.last_heard(reading), policy, joined, status.read_at)
        watching = bool(status.history_read_at and abs(now - status.history_read_at) <= WATCHING)
        curio_workers.remember(reading)
        curio_workers.match(reading, watching=watching)
        records.credit(new_attempts.uncounted(batch.attempts.values()).values(), batch.misdated, now, watching=watching)
        found = replace(demand.judge(reading, policy, joined), units=records.mean_units(now))
        status.sales = sales = rules.watched(sales, reading, found, policy.idle_rate)
        found = rules.amended(found, sales, reading)
        if market.enabled and known.market_stage == status.market_stage == MarketStage.CLOSED:
            status.market_stage = MarketStage.NONE  # The operator has turned it on again.
        cluster_watch.store(look, reading, asked, status)
        status.read_at, status.demand, status.blind_since = now, asdict(found), None
        status.busy_at = status.busy_at if found.state == demand.DemandState.IDLE else now
        status.history_read_at = now if batch.complete else status.history_read_at
        status.market_full_since = sales.full_since
        if enabled and rules.is_watched(reading):
            status.market_seen_at = now
        new_attempts.forget_old(status, now)
        status.save()


def go_blind(why: str, now: datetime, *, clock_off: bool = False) -> None:
    with locked() as status:
        status.demand = asdict(demand.Demand(reason=f"{why.rstrip('.')}.", clock_off=clock_off))
        status.blind_since = status.blind_since or now
        status.save()


def overtaken(stored: datetime | None, ours: datetime, now: datetime) -> bool:
    """Whether another process has stored a later reading. One after `now` only means that the clock was set back."""
    return stored is not None and ours < stored <= now
