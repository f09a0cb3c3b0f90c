"""Leaves the proof market when our last worker goes, and comes back with the next.

Each stage is stored before the call that it stands for, and the call is repeated until Curio's tables bear it out.
"""

from collections.abc import Iterator

from curio import CurioError
from curio.web import Web
from fleet import snapshot
from fleet.clients import Outside
from fleet.models import Status, locked
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from fleet.rules.lifecycle import Phase
from fleet.rules.sales import SWITCHED_OFF, MarketStage
from fleet.rules.state import FleetState

ALERTS = "market"  # the source of this module's alerts
RISK = (
    "Our last worker has left the proof market, and its asks may still be open. A job that is matched to one will miss "
    "its deadline, and each miss costs a work slot, which takes 50 unpaid challenges to earn. "
    "Withdraw them on the market's page in Curio's web UI"
)


def keep(outside: Outside) -> None:
    """Keep the market's switch in step with our workers. Call before one is started or sent away, and on each pass."""
    status = Status.get()
    if status.sales.selling or status.market_stage:
        state = snapshot.load(outside.clock.now())
        found = list(_move(outside, MarketStage(status.market_stage), state))
        if found or not _only_looking(state):
            alerts.sync(found, ALERTS, state.now)


def _only_looking(state: FleetState) -> bool:
    """Whether only scouts are up, and find no work. The open-asks alert then stays open, and is not raised for each."""
    up = [instance.life for instance in state.instances if instance.phase != Phase.STOPPED]
    quiet = state.sales.selling and not (state.policy.switch_market or state.demand.rate_15m)
    return quiet and bool(up) and all(life.scout or not life.running for life in up)


def _move(outside: Outside, stage: MarketStage, state: FleetState) -> Iterator[Concern]:
    lives = [instance.life for instance in state.instances]
    selling = any(life.phase == Phase.WORKING or (life.running and life.resumed) for life in lives)
    leaving = any(life.phase in (Phase.DRAINING, Phase.STOPPING, Phase.DESTROYING) and life.live_at for life in lives)
    try:
        if selling or state.other_sellers:
            if stage in SWITCHED_OFF:
                _switch(outside, on=True)
            _store(MarketStage.OPEN if selling and state.sales.selling else MarketStage.NONE)
            return
        if stage == MarketStage.OPEN and not state.sales.selling:
            stage = _store(MarketStage.NONE)
        if stage == MarketStage.OPEN and state.policy.switch_market and outside.web:
            if outside.curio.market(state.now).enabled:
                stage = _store(MarketStage.OFF)
        elif stage == MarketStage.OPEN and not leaving:
            yield Concern("open_asks", Severity.WARNING, f"{RISK}, or set switch_market and CURIO_WEB_URL.")
        if stage == MarketStage.OFF:
            _switch(outside, on=False)
            _store(MarketStage.OFF)  # Store it again: another process may have turned the market on meanwhile.
            if not leaving:  # A live node would only replace the withdrawn asks.
                _web(outside).withdraw_asks()
                stage = _store(MarketStage.CLOSED)
        if stage == MarketStage.CLOSED and any(life.running for life in lives):
            _switch(outside, on=True)
            _store(MarketStage.NONE)
    except CurioError as error:
        if selling or state.other_sellers or stage == MarketStage.CLOSED:
            text = f"We turned the proof market off, and cannot turn it on again, so workers get no job. {error}."
            yield Concern("market_off", Severity.CRITICAL, text)
        else:
            yield Concern("open_asks", Severity.WARNING, f"{RISK}. We could not: {error}.")


def _switch(outside: Outside, *, on: bool) -> None:
    """Turn the market on or off, keeping the wallet and the ask that are set in Curio."""
    market = outside.curio.market(outside.clock.now())
    if market.enabled != on:
        if market.ask is None:
            raise CurioError("The ask in Curio is not a number, so it cannot be kept: set it in Curio's web UI")
        _web(outside).set_market(on, market.wallet, market.ask)
        if outside.curio.market(outside.clock.now()).enabled != on:
            raise CurioError("Curio's web RPC took the change, and its database does not show it: check CURIO_WEB_URL")


def _web(outside: Outside) -> Web:
    if not outside.web:
        raise CurioError("CURIO_WEB_URL is not set")
    return outside.web


def _store(stage: MarketStage) -> MarketStage:
    if stage != Status.get().market_stage:
        with locked():
            Status.set(market_stage=stage)
    return stage
