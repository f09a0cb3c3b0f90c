"""Runs the product's own rules on the world, with no database and no HTTP.

Every decision comes from `fleet.rules`. This file only keeps the books, as the monitor does in its tables, and sees
only what the monitor could. tests/sim/test_bench.py holds the two to the same decisions.
"""

from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from curio import BUCKET, Flow, Market, Reading, Worker
from curio.types import MARKET_TASK
from fleet.rules import demand, drain, gate, profit, sales, shopping
from fleet.rules.faults import RECENT, Fault
from fleet.rules.hardware import Hardware
from fleet.rules.health import assess
from fleet.rules.lifecycle import (
    Cause,
    Event,
    Heard,
    Kind,
    Life,
    Listed,
    Phase,
    Reported,
    Signal,
    Stage,
    after,
)
from fleet.rules.limits import DEPARTURE_WINDOW, LAUNCH_MEMORY, Launch, failed_in_a_row
from fleet.rules.plan.outlook import as_yesterday, past_hours
from fleet.rules.plan.planner import plan
from fleet.rules.plan.recall import recalls
from fleet.rules.policy import Policy
from fleet.rules.ranking import config_of, rank
from fleet.rules.record import Config, Record, avoidance
from fleet.rules.state import SECOND_THOUGHTS, FleetState, InstanceState
from fleet.rules.steps import ADDS, Step
from sim.account import Account
from sim.world import CRASH, Output, Rental, World
from vast import Offer, Query, parse_offer

START = datetime(2026, 1, 5, tzinfo=UTC)
STEPS_A_DAY, STEPS_AN_HOUR = 288, 12


def offers_in(world: World) -> list[Offer]:
    """Each machine's offer, as the simulated Vast.ai would list it when the machine is free."""
    account = Account(world, START, credit=0)
    rows = (account.offer_row(machine, world.settings.disk_gb) for machine in world.machines.values())
    return [parse_offer(row | {"end_date": None, "rentable": True}) for row in rows]


@dataclass(slots=True)
class Held:
    rental: Rental
    view: InstanceState
    created_at: datetime
    proofs: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT // BUCKET))
    unshown_busy: float = 0  # Curio shows busy time only with a finished proof.
    was_live: bool = False


class Proofherd:
    def __init__(self, world: World, policy: Policy, *, forgetful: bool = False, learns: bool = True) -> None:
        self.world, self.policy, self.forgetful, self.learns, self.now = world, policy, forgetful, learns, START
        self.decisions: list[tuple[int, Kind, int]] = []  # step, what, machine
        self.held: dict[int, Held] = {}
        self.records: dict[Config, Record] = {}
        self.failures: Counter[int] = Counter()
        self.avoided: dict[int, datetime] = {}
        self.launches: dict[int, Launch] = {}
        self.departures: deque[datetime] = deque()
        self.probes: list[tuple[Kind, datetime]] = []
        self.outage_since: datetime | None = None
        self.busy_at = START - SECOND_THOUGHTS
        self.intake: Held | None = None
        length = demand.lookback(policy) // BUCKET
        self.arrivals, self.done = deque([0] * length, maxlen=length), deque([0], maxlen=4)
        self.rent: deque[float] = deque(maxlen=STEPS_A_DAY)
        self.arrived = self.served = self.starts = self.starts_missed = 0
        self.demand, self.sales = demand.Demand(), sales.Sales()
        self.best_offer: float | None = None  # the cost per proof of the last search's best offer
        self.market_seen_at: datetime | None = None
        self.trend: dict[int, float] = {}
        self.outlook: tuple[float, ...] = ()
        self.offers = {"": sorted(offers_in(world), key=lambda offer: offer.dph)}  # by the conditions that they meet

    def step(self, outputs: list[Output]) -> None:
        """A monitor pass, then a cycle."""
        self.now = START + self.world.steps * BUCKET
        traffic = sum(rental.proof_usd * proofs for rental, proofs, _, _ in outputs)
        self.rent.append(traffic + sum(held.view.billing for held in self.held.values()) / STEPS_AN_HOUR)
        for held in self.held.values():
            self._list(held)
            self._hear_supervisor(held)
        self._read_curio(outputs)
        state = self._finish_drains(self._state())
        planned = plan(state)
        if planned.health.faults or self.outage_since or any(view.life.remedies for view in state.instances):
            planned = plan(state := self._track_health(state))
        if urgent := [step for step in planned.steps if step.urgent]:
            planned = plan(state := self._take(urgent, gate.Actor.MONITOR, state))
        offers = None
        for attempt in range(3):  # A start that finds its GPU taken is made up for in the same cycle.
            if offers is None and (planned.needs_offers or planned.browsing):
                rates = ((config.machine_id, record.measured) for config, record in self.records.items())
                offers = shopping.gather(self._search, self.policy, shopping.worth_asking_for(rates))
                planned = plan(state, offers)
                if not state.instances:
                    self.best_offer = min((each.cost for each in rank(offers, state)), default=None)
            steps = [step for step in planned.steps if not step.urgent and (step.kind in ADDS or not attempt)]
            state = self._take(steps, gate.Actor.RULES, state)
            if not any(step.instance and step.instance.life.gpu_taken for step in steps):
                return
            planned = plan(state, offers)

    # What the monitor sees

    def _list(self, held: Held) -> None:
        view, stopped = held.view, held.rental.stopped is not None
        if (status := "exited" if stopped else "running") != view.status:
            view.status, view.status_since = status, self.now
        if view.phase == Phase.STOPPING:
            view.intended = "stopped"
            self._advance(view, Listed(held.created_at, halted=stopped, meant_to_run=False))

    def _hear_supervisor(self, held: Held) -> None:
        view, rental, now = held.view, held.rental, self.now
        progress = self.world.boot_progress(rental)
        if progress is None or rental.stopped is not None or rental.fault.silent:
            return
        view.report_at = now
        if view.life.stage == Stage.LOADING:
            self._advance(view, Reported(Stage.REGISTERED))
            view.stage_since = now
            self._note_launch(view, reported=now)
        if view.life.stage == Stage.REGISTERED and progress > (view.progress or 0):
            view.progress, view.progress_at = progress, now
        if view.life.stage == Stage.REGISTERED and progress == 1:
            self._advance(view, Reported(Stage.RUNNING))
            view.stage_since, view.bench_rate = now, rental.machine.benchmark
            view.min_rate = self.policy.pass_mark(view.dph)
            view.bench_passed = view.bench_rate >= view.min_rate
            self.records[view.config] = self.records[view.config].benchmarked(
                view.bench_rate, view.config, self.policy.nominal_rates
            )
            if not view.bench_passed:
                rental.fault, held.was_live = CRASH, True

    def _read_curio(self, outputs: list[Output]) -> None:
        world, now = self.world, self.now
        self.arrivals.appendleft(world.arrived - self.arrived)
        self.done.append(world.served - self.served)
        self.arrived, self.served = world.arrived, world.served
        heard = [held for held in self.held.values() if self._heartbeat(held)]
        willing = [held for held in heard if held.rental.quota is None]
        running = min(world.waiting, world.settings.claims * len(willing))
        waiting = world.waiting - running
        if self.intake not in heard:
            self.intake = willing[0] if willing else None
        for held in self.held.values():
            view = held.view
            view.intake, view.owned = held is self.intake, 0
            fed = held in willing and (waiting >= len(heard) or willing.index(held) < running)
            if view.heartbeat_at:
                self._hear_worker(held, Heard(view.heartbeat_at, held in heard, fed))
            held.proofs.append(0)
        for place in range(running):
            willing[place % len(willing)].view.owned += 1
        self._credit(outputs)
        self._judge(running, waiting, willing)
        self.busy_at = self.busy_at if self.demand.state == demand.DemandState.IDLE else now
        self.trend[world.steps] = self.demand.rate_1h
        if self.policy.sizing == "follow":
            self.outlook = as_yesterday([self.demand.rate_1h, *past_hours(self.trend, world.steps)])

    def _judge(self, running: int, waiting: int, willing: list[Held]) -> None:
        world, now, selling = self.world, self.now, self.world.settings.hidden
        task, policy = MARKET_TASK if selling else "PoRep", self.policy
        flow = Flow(
            arrivals=tuple(self.arrivals),
            done_15m=sum(self.done),
            running=running,
            waiting={task: waiting},
            oldest_waiting=START + world.queue[0][0] * BUCKET + timedelta(seconds=1) if waiting else None,
        )
        # `demand.judge` asks only whether there is a worker, and since when, so one stands for all.
        started = min((held.view.life.since for held in willing), default=None)
        workers = (Worker(0, "", now, tasks=(task,), started_at=started),) if willing else ()
        if not selling:
            self.demand = demand.judge(Reading(now, flow, workers), policy)
            return
        self._price()
        if self.sales.under_cost:
            flow, policy = Flow(), policy.model_copy(update={"tasks": sales.counted(policy.tasks, self.sales)})
        reading = Reading(now, flow, workers, Market(True, waiting, world.waiting))
        found = demand.judge(reading, policy)
        self.sales = sales.watched(self.sales, reading, found, policy.idle_rate)
        self.demand = sales.amended(found, self.sales, reading)
        self.market_seen_at = now if willing else self.market_seen_at
        self.sales = profit.costed(self._state(), self.best_offer)
        self.best_offer = None

    def _price(self) -> None:
        if self.policy.fil_usd:
            self.sales, highest = sales.quoted(self.sales, price := self.world.price(self.world.now / 60), self.now)
            self.sales = replace(self.sales, price=sales.Price(price, sales.Source.PUBLIC, highest))

    def _heartbeat(self, held: Held) -> bool:
        view, live = held.view, self.world.is_live(held.rental)
        # A worker that has just crashed sent heartbeats until now.
        heard = live or (held.was_live and held.rental.stopped is None)
        held.was_live = live
        if heard:
            view.heartbeat_at = self.now
        return heard

    def _hear_worker(self, held: Held, heard: Heard) -> None:
        view, first_boot = held.view, not held.view.life.live_at
        self._advance(view, heard)
        if first_boot and view.life.live_at:
            self.records[view.config] = self.records[view.config].booted(self.now, self.now - held.created_at)
            self._note_launch(view, joined=self.now)

    def _credit(self, outputs: list[Output]) -> None:
        for rental, proofs, _, busy in outputs:
            held = self.held[rental.id]
            held.unshown_busy += busy / 60
            if proofs:
                config = held.view.config
                self.records[config] = self.records[config].plus(self.now, proofs=proofs, busy_hours=held.unshown_busy)
                held.view.proved_at, held.proofs[-1], held.unshown_busy = self.now, proofs, 0
        for held in self.held.values():
            held.view.recent_proofs = sum(held.proofs)

    def _search(self, wanted: shopping.Search) -> list[Offer]:
        if wanted.conditions not in self.offers:
            self.offers[wanted.conditions] = list(filter(Query.parse(wanted.conditions).matches, self.offers[""]))
        found = (offer for offer in self.offers[wanted.conditions] if self.world.is_free(offer.machine_id))
        return [offer for offer, _ in zip(found, range(wanted.rows), strict=False)]

    def _state(self) -> FleetState:
        now = self.now
        while self.departures and self.departures[0] < now - DEPARTURE_WINDOW:
            self.departures.popleft()
        while self.launches and self.launches[oldest := next(iter(self.launches))].at <= now - LAUNCH_MEMORY:
            del self.launches[oldest]
        failed, tried_at = failed_in_a_row(list(self.launches.values()))
        downloads = len(self.launches) * self.world.settings.download_usd
        return FleetState(
            now=now,
            policy=self.policy,
            demand=self.demand,
            read_at=now,
            instances=tuple(held.view for held in self.held.values()),
            records=self.records,
            learns=self.learns,
            was_busy=now - self.busy_at < SECOND_THOUGHTS,
            outlook=self.outlook,
            sales=self.sales,
            starts=self.starts,
            starts_missed=self.starts_missed,
            market_seen_at=self.market_seen_at,
            avoided=self.avoided,
            watching_since=START,
            proven=self.policy.build,
            spent_24h=sum(self.rent) + downloads,
            downloads_24h=downloads,
            departures=len(self.departures),
            failed_launches=failed,
            launch_tried_at=tried_at,
            outage_since=self.outage_since,
            probed=any(kind == Kind.DESTROY for kind, _ in self.probes),
            probe_at=max((at for kind, at in self.probes if kind in ADDS), default=None),
        )

    def _track_health(self, state: FleetState) -> FleetState:
        health = assess(state)
        self.outage_since = (self.outage_since or self.now) if health.troubled else None
        self.probes = self.probes if health.troubled else []
        for view in state.instances:
            self._advance(view, health.of(view))
        return self._state()

    # What the gate lets happen

    def _take(self, steps: list[Step], actor: gate.Actor, state: FleetState) -> FleetState:
        for asked in steps:
            verdict = gate.check(asked, actor, state)
            if verdict.ruling != gate.Ruling.ALLOW:
                continue
            step = verdict.step
            held = (
                self._launch(step.offer, step.cause)
                if step.offer
                else self.held[step.instance.key if step.instance else 0]
            )
            self.decisions.append((self.world.steps, step.kind, held.view.config.machine_id))
            if step.cause == Cause.PROBE:
                self.probes.append((step.kind, self.now))
            if step.cause == Cause.SCOUT:
                self.market_seen_at = self.now
            if step.kind == Kind.START:
                self._start(held, step)
            elif step.kind == Kind.RESTART:
                self._restart(held, step)
            elif step.kind != Kind.LAUNCH:
                self._remove(held, step, state)
            state = self._state()
        return state

    def _launch(self, offer: Offer, cause: Cause) -> Held:
        rental, config, now = self.world.create(offer.machine_id), config_of(offer), self.now
        life = Life(Phase.BOOTING, now, probe=cause == Cause.PROBE, scout=cause == Cause.SCOUT)
        view = InstanceState(rental.id, rental.id, config, life, offer.dph, offer.disk_dph, reports=True)
        view.status, view.download_per_gb, view.image = "", offer.download_per_gb, self.policy.image
        self.records[config] = replace(self.records.get(config, Record()), hardware=Hardware.of(offer))
        self.launches[rental.id] = Launch(now, now, None, None, None)
        self.held[rental.id] = Held(rental, view, now)
        return self.held[rental.id]

    def _start(self, held: Held, step: Step) -> None:
        self._advance(held.view, step.event())
        held.view.intended, held.view.cordoned_at, held.rental.quota = "running", None, None
        self.starts += 1
        if not self.world.start(held.rental):
            self.starts_missed += 1
            self._advance(held.view, Signal.GPU_TAKEN)

    def _restart(self, held: Held, step: Step) -> None:
        self._advance(held.view, step.event())
        if step.reboot:
            self.world.reboot(held.rental)

    def _remove(self, held: Held, step: Step, state: FleetState) -> None:
        view, now = held.view, self.now
        heard = view.phase == Phase.WORKING and step.cause != Cause.HOLD and view.is_heard(now)
        if view.is_live(now):
            self.departures.append(now)
        if view.phase == Phase.WORKING:
            hours = (now - view.life.since) / demand.HOUR
            self.records[view.config] = self.records[view.config].plus(now, live_hours=hours)
        if step.fault:
            self._note_failure(view, step.fault)
        self._advance(view, step.event(drains=heard))
        if heard:
            self._cordon(held, state)
        else:
            self._leave(held)

    def _cordon(self, held: Held, state: FleetState) -> None:
        held.view.finishing = drain.finishes_market(held.view, state)
        if held.view.finishing:
            held.view.cordoned_at = held.rental.quota = None
        elif not held.view.cordoned_at:
            held.view.cordoned_at, held.rental.quota = self.now, held.view.owned

    def _finish_drains(self, state: FleetState) -> FleetState:
        draining = [view for view in state.instances if view.phase == Phase.DRAINING]
        for view, _ in list(recalls(state)) if draining else ():
            with suppress(ValueError):  # A drain may outlast the window.
                self.departures.remove(view.life.since)
            self._advance(view, Signal.DRAIN_CALLED_OFF)
            view.cordoned_at = self.held[view.key].rental.quota = None
        for view in draining:
            if view.phase == Phase.DRAINING:
                self._cordon(self.held[view.key], state)
            if view.phase == Phase.DRAINING and not drain.waits_for(view, state, can_cordon=True):
                self._advance(view, Signal.DRAINED)
                self._leave(self.held[view.key])
        return self._state() if draining else state

    def _leave(self, held: Held) -> None:
        if held.view.phase == Phase.STOPPING:
            self.world.halt(held.rental)
            return
        self.world.destroy(held.rental)
        del self.held[held.rental.id]
        if self.forgetful:
            del self.records[held.view.config]

    def _note_failure(self, view: InstanceState, fault: Fault) -> None:
        if not view.proved_at and fault.fails_launch:
            self._note_launch(view, failed=self.now)
        if fault.blame:
            crashed, machine = fault.is_crash(view.life.live_at), view.config.machine_id
            self.records[view.config] = self.records[view.config].plus(
                self.now, crashes=crashed, failed_boots=not crashed
            )
            self.failures[machine] = 1 if self.forgetful else self.failures[machine] + 1
            self.avoided[machine] = self.now + avoidance(self.failures[machine])

    def _note_launch(self, view: InstanceState, **moments: datetime) -> None:
        if view.key in self.launches:
            self.launches[view.key] = self.launches[view.key]._replace(**moments)

    def _advance(self, view: InstanceState, event: Event) -> None:
        view.life = after(view.life, event, self.now)
