"""Adds capacity by starting a parked instance, or else by renting the best offer that fits within the limits."""

from collections import Counter
from collections.abc import Iterable

from fleet.rules import hindrances, profit
from fleet.rules.lifecycle import Cause, Kind, Phase
from fleet.rules.limits import LAUNCH_LOOP, Commitment, backoff_until, no_room
from fleet.rules.plan import ahead, parking, repair, rollout, scouting
from fleet.rules.plan.draft import Draft
from fleet.rules.ranking import rank
from fleet.rules.steps import Step
from vast import Offer


class Growth:
    def __init__(self, draft: Draft) -> None:
        self.state = state = draft.state
        self.plan, self.minimum = draft.plan, ahead.minimum(state)
        self.count = len(draft.counted()) + len(state.awaiting)
        awaited = sum(state.rate(rental.config, rental.hardware) for rental in state.awaiting)
        self.rate = state.other_rate + state.rate_of(draft.counted()) + awaited
        parked = [i for i in draft.staying() if i.phase == Phase.STOPPED and parking.may_start(i, state)]
        self.stopped = [i for i in parked if not i.pinned]
        self.displaced = [i for i in parked if i.pinned and i.life.cause in (Cause.LIMIT, Cause.HALT)]
        # An instance that is stopping for a halt, a limit or a mistyped setting can be started again in a minute, so
        # the plan rents no replacement for it.
        self.returning = [
            i
            for i in draft.staying()
            if i.phase == Phase.STOPPING and parking.may_start(i, state)
            if i.life.cause in (Cause.LIMIT, Cause.HALT) or state.replaced_policies
        ]
        self.paying = Commitment.planned(state)
        self.replacements = (
            0 if draft.leaving else rollout.wanted(state, draft.counted(), draft.plan.want.shrink_to or 0)
        )
        self.added, self.placed = 0, Counter[str]()

    def run(self, offers: Iterable[Offer] | None) -> None:
        state = self.state
        self._start_displaced()
        if not self._need(restarting=True):
            return
        if state.broke:
            self.plan.obstacle = "the Vast.ai account has no credit"
            return
        self._start_stopped()
        self.rate, self.count = self.rate + state.rate_of(self.returning), self.count + len(self.returning)
        if not self._need():
            return
        if until := backoff_until(state):
            until = until.astimezone(state.policy.zone)
            self.plan.obstacle = f"{state.failed_launches} launches in a row failed; the next is at {until:%H:%M %Z}"
        elif not state.policy.image:
            self.plan.obstacle = "no worker image is set (policy image)"
        elif unserved := hindrances.place(state, self.placed)[1]:
            self.plan.obstacle = unserved
        elif full := no_room(state, 0.01, self.paying):
            self.plan.obstacle = f"with one more, {full}"
        else:
            self.plan.needs_offers = True
            if offers is not None:
                self._launch(offers)

    def _need(self, *, restarting: bool = False) -> tuple[Cause, str] | None:
        state, wanted = self.state, self.plan.want
        if state.blind:
            return None
        if self.plan.health.outage:
            due = not self.added and repair.probe_due(state)
            return (Cause.PROBE, "A probe will show whether a fresh worker can prove") if due else None
        witness = wanted.grow_below and any(hindrances.wants_witness(host, state) for host in state.hosts.values())
        if witness and not self.added and not state.awaiting:
            return Cause.PROBE, "Our only rental cannot be reached, and a second will show at whose end the fault is"
        if self.added < self.replacements:
            role = "A canary must prove on" if rollout.on_trial(state) else "The fleet is moving to"
            return Cause.ROLLOUT, f"{role} {state.policy.build}"
        if wanted.grow_below and self.rate < (wanted.rate if self.added else wanted.grow_below):
            return Cause.DEMAND, f"{wanted.why}, and {self.rate:.0f} of {wanted.rate:.0f} proofs/h are covered"
        if restarting and self.stopped and self.rate < wanted.restart_to:
            return Cause.DEMAND, f"{wanted.why}, and a parked worker can take that up in minutes"
        if self.count < self.minimum:
            return Cause.MINIMUM, ahead.why_minimum(state)
        if not self.count and scouting.is_due(state, parked=bool(self.stopped)):
            self.plan.scouting = True
            return Cause.SCOUT, "Only a live worker can see the proof market, so this one goes to look"
        return None

    def _loss(self, cause: Cause, cost: float) -> str:
        """Why one more instance at this cost per unit is not justified, or "" if it is."""
        state = self.state
        if cause == Cause.PROBE or self.count < self.minimum or self.rate < ahead.own_need(state):
            return ""
        # With no worker the market's price may be unknown, so the first instance is judged as a scout.
        return profit.against(cost, state, scout=not self.count)

    def _near_enough(self, rate: float) -> bool:
        """Whether the fleet is short by under half a machine. That is not worth a boot if a backlog can absorb it."""
        wanted = self.plan.want
        loose = wanted.loose and self.count >= self.minimum
        return loose and self.rate >= wanted.grow_below and wanted.rate - self.rate < rate / 2

    def _strain(self, paying: Commitment, *, boots: bool) -> str | None:
        """The limit that bars one more instance: a present one, or a scheduled one that would stop it too soon."""
        state = self.state
        if ahead.is_early(self.count, self.rate, state, self.plan.live_rate):
            return paying.strain(state) or ahead.strain(paying, state, ahead.BOOT_LEAD)
        return paying.strain(state) or (ahead.strain(paying, state, ahead.QUICKEST_BOOT) if boots else None)

    def _add(self, step: Step, rate: float, paying: Commitment) -> None:
        self.plan.steps.append(step)
        if step.offer:
            self.placed[hindrances.place(self.state, self.placed)[0]] += 1
        elif step.instance and step.instance.node:
            self.placed[step.instance.node.host] += 1
        self.rate, self.count, self.added, self.paying = self.rate + rate, self.count + 1, self.added + 1, paying

    def _start_displaced(self) -> None:
        """Starts the pinned instances that a halt or a limit stopped, once that no longer holds them back."""
        state = self.state
        for instance in () if state.broke or self.plan.health.outage else self.displaced:
            paying = self.paying.starting(instance, state)
            if not (paying.strain(state) or hindrances.against_start(instance, state, self.placed)):
                reason = f"It is pinned, and the {instance.life.cause} that stopped it no longer holds it back."
                self._add(Step(Kind.START, Cause.PINNED, reason, instance), state.rate(instance.config), paying)

    def _start_stopped(self) -> None:
        state = self.state
        for instance in sorted(self.stopped, key=state.running_cost):
            need, paying = self._need(restarting=True), self.paying.starting(instance, state)
            if not need or (need[0] == Cause.ROLLOUT and instance.build != state.policy.build):
                continue
            # An instance that has failed as a probe, or has never proved, would show nothing about the outage.
            doubtful = self.plan.health.outage and (instance.life.resumed or not instance.proved_at)
            if self._loss(need[0], profit.start_cost(instance, state)):
                continue
            strain = self._strain(paying, boots=False)
            if not (doubtful or strain or hindrances.against_start(instance, state, self.placed)):
                reason = f"{need[1]}. Its downloads are in place, so it needs no new boot."
                self._add(Step(Kind.START, need[0], reason, instance), state.rate(instance.config), paying)

    def _launch(self, offers: Iterable[Offer]) -> None:
        state = self.state
        # Skip machines that we have or have asked for: offers on one machine overlap, and a create with an unclear
        # reply may have worked.
        taken = {i.config.machine_id for i in state.instances} | {r.config.machine_id for r in state.awaiting}
        obstacle, unpaid = "no other offer matches offer_filter and is fit to rent", ""
        for candidate in rank(offers, state):
            need = self._need()
            if not need or candidate.objection or (self.added and state.failed_launches >= LAUNCH_LOOP):
                break
            if need[0] == Cause.DEMAND and self._near_enough(candidate.rate):
                return
            if unserved := hindrances.place(state, self.placed)[1]:
                obstacle = unserved
                break
            if candidate.config.machine_id in taken:
                continue
            if loss := self._loss(need[0], candidate.cost):
                unpaid = unpaid or f"the best offer would not repay its boot: {loss}"
                continue
            paying = self.paying.launching(candidate.offer, state)
            if strain := self._strain(paying, boots=True):
                obstacle = f"with one more, {strain}"
                continue
            taken.add(candidate.config.machine_id)
            reason = f"{need[1]}. Best value: {candidate.describe(state)}{candidate.hope}."
            self._add(Step(Kind.LAUNCH, need[0], reason, offer=candidate.offer), candidate.rate, paying)
        if self._need() and state.failed_launches < LAUNCH_LOOP:
            self.plan.obstacle = unpaid or obstacle
