"""Judges demand by the flow of work. A queue's length says little, since a proof takes a minute and a boot hours."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from curio.types import BUCKET, HEARTBEAT_FRESH, MARKET_TASK, Reading, Worker
from fleet.rules.policy import Policy
from fleet.rules.words import span

HOUR = timedelta(hours=1)
STALLED_AFTER = timedelta(minutes=15)
PER_QUARTER = timedelta(minutes=15) // BUCKET
PER_HOUR = HOUR // BUCKET
# Curio prefetches at most 8 market jobs, and asks for more only at 5 or fewer.
MARKET_QUEUE_FULL = 6
NOBODY: Mapping[str, datetime] = {}


class DemandState(StrEnum):
    UNKNOWN = "unknown"
    STALLED = "stalled"
    ACTIVE = "active"
    IDLE = "idle"


@dataclass(frozen=True, slots=True)
class Demand:
    state: DemandState = DemandState.UNKNOWN
    reason: str = "Curio has not been read yet."
    rate_15m: float = 0  # arrivals, per hour
    rate_1h: float = 0
    done_1h: int = 0
    waiting: int = 0  # tasks with no live owner, and own sectors that have no task yet
    running: int = 0
    own_rate: float = 0  # the part of rate_1h that is not market work
    own_waiting: int = 0
    units: float = 1  # units of work in the average recent proof
    sustained: bool = False
    attended: bool = False  # a live worker takes the kind of work that waits
    idle_long: bool = False  # whether demand has been idle for idle_minutes
    market: bool = False  # some of the work comes, or may come, from the proof market
    market_unseen: bool = False  # the market is enabled, and no worker is alive to fetch from it
    market_full: bool = False
    unsubmitted: int = 0  # market jobs that have been won and not yet handed in
    clock_off: bool = False  # the state is unknown because our clock and Curio's disagree


def lookback(policy: Policy) -> timedelta:
    """How much of Curio's past it takes to tell whether demand has been idle for long enough."""
    return 2 * HOUR + timedelta(minutes=policy.idle_minutes)


def is_live(worker: Worker, now: datetime) -> bool:
    return now - worker.last_contact <= HEARTBEAT_FRESH


def takes(worker: Worker, task: str) -> bool:
    return worker.tasks is None or task in worker.tasks


def judge(reading: Reading, policy: Policy, ours: Mapping[str, datetime] = NOBODY) -> Demand:
    """`ours` gives the addresses of our own workers, and when each joined."""
    now, flow = reading.at, reading.flow
    live = [worker for worker in reading.workers if is_live(worker, now) and not worker.cordoned]
    served = {task for task in policy.tasks if any(takes(worker, task) for worker in live)}
    waiting = sum(flow.waiting.values()) + sum(flow.hidden.values())
    rate_1h = sum(flow.arrivals[:PER_HOUR])
    sustained = _sustained(flow.arrivals, policy)
    market = reading.market.enabled and MARKET_TASK in policy.tasks
    # Own sectors get no task until a node can run it, so with no such node they would wait for ever.
    stranded = {task for task, count in flow.hidden.items() if count and task not in served}
    overdue = flow.oldest_waiting is not None and now - flow.oldest_waiting >= STALLED_AFTER

    idle_long = False
    if (overdue or stranded) and not flow.done_15m:
        state = DemandState.STALLED
        reason = f"{waiting} proofs wait, and none has completed in 15 minutes."
    elif sustained:
        state = DemandState.ACTIVE
        reason = f"{rate_1h} proofs arrived in the last hour, in a steady flow."
    else:
        state = DemandState.IDLE
        idle_for = _quiet_for(flow.arrivals, policy)
        # Our own workers count even if they cannot take market work, since keeping them longer would reveal none.
        watchers = [worker for worker in live if takes(worker, MARKET_TASK) or worker.address in ours]
        if market:
            began = [worker.started_at or ours.get(worker.address, now - idle_for) for worker in watchers]
            idle_for = min(idle_for, max((abs(now - moment) for moment in began), default=timedelta()))
        idle_long = idle_for >= timedelta(minutes=policy.idle_minutes) and bool(watchers or not market)
        length = f"over {span(timedelta(minutes=policy.idle_minutes))}" if idle_long else span(idle_for)
        reason = f"{rate_1h} proofs arrived in the last hour, which is no steady flow. Idle for {length}."
        if market and MARKET_TASK not in served:
            reason = "No steady flow shows, but the proof market cannot be seen without a live worker."

    return Demand(
        state=state,
        reason=reason,
        rate_15m=4 * sum(flow.arrivals[:PER_QUARTER]),
        rate_1h=rate_1h,
        done_1h=flow.done_1h,
        waiting=waiting,
        running=flow.running,
        own_rate=flow.own_1h,
        own_waiting=waiting - flow.waiting.get(MARKET_TASK, 0),
        sustained=sustained,
        attended=any(count and task in served for task, count in flow.waiting.items()),
        idle_long=idle_long,
        market=market or bool(flow.waiting.get(MARKET_TASK)),
        market_unseen=market and MARKET_TASK not in served,
        market_full=market and reading.market.waiting >= MARKET_QUEUE_FULL,
        unsubmitted=reading.market.unsubmitted,
    )


def passed_over(reading: Reading, policy: Policy, ours: Container[str]) -> set[str]:
    """The kinds of work that wait although a worker is free for them."""
    flow, kinds = reading.flow, set[str]()
    if _sustained(flow.arrivals, policy) and not flow.done_15m:
        return kinds  # A whole flow has stopped, so the cluster is at fault and not one kind of task.
    live = [worker for worker in reading.workers if is_live(worker, reading.at) and not worker.cordoned]
    for task, count in (Counter(flow.waiting) + Counter(flow.hidden)).items():
        # Our own workers count even if they do not list the task, since another rental would be no different.
        workers = [worker for worker in live if worker.address in ours or task in (worker.tasks or ())]
        idle = sum(all(name.startswith("bg:") for name in worker.owned) for worker in workers)
        # One worker that takes nothing must not write off the backlog behind the others.
        at_rest = idle == len(workers) and 4 * flow.done_15m <= policy.idle_rate
        if idle and (at_rest or count <= idle):
            kinds.add(task)
    return kinds


def without(reading: Reading, names: Container[str]) -> Reading:
    """The reading as it would be without the queued work that has these names."""
    gone, kept = ([work for work in reading.queue if (work.name in names) == which] for which in (True, False))
    tasks, sectors = (Counter(work.task for work in gone if bool(work.posted) == which) for which in (True, False))
    flow = replace(
        reading.flow,
        waiting=Counter(reading.flow.waiting) - tasks,
        hidden=Counter(reading.flow.hidden) - sectors,
        oldest_waiting=min((work.posted for work in kept if work.posted), default=None),
    )
    market, jobs = reading.market, tasks[MARKET_TASK]
    market = replace(market, waiting=max(0, market.waiting - jobs), unsubmitted=max(0, market.unsubmitted - jobs))
    return replace(reading, flow=flow, market=market, queue=tuple(kept))


def _sustained(arrivals: Sequence[int], policy: Policy, back: int = 0) -> bool:
    starts = range(back, back + PER_HOUR, PER_QUARTER)
    return sum(4 * sum(arrivals[start : start + PER_QUARTER]) > policy.idle_rate for start in starts) >= 3


def _quiet_for(arrivals: Sequence[int], policy: Policy) -> timedelta:
    """The time since the last arrival of a steady flow. Read from Curio's rows, so it survives a restart."""
    for back in range(1, len(arrivals)):
        if _sustained(arrivals, policy, back):
            return BUCKET * next(n for n in range(back, len(arrivals)) if arrivals[n])
    return lookback(policy)
