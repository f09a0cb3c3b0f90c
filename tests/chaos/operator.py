"""The operator in a trial, who works through the API and remembers all that it accepted."""

from functools import partial


class Operator:
    def __init__(self, trial):
        self.trial = trial
        self.policy, self.messages, self.notes, self.directives = {}, [], [], []
        self.blocked, self.pinned, self.killed = set(), set(), set()
        self.lowered = False  # a money limit, so that any instance may be shed
        self.slips = {}  # a setting's name, or a blocked machine: since when, and what was meant
        self.halted, self.parked = False, set()
        self.condemned = set()  # as `killed`, with the orders that got no answer

    def send(self, method, path, **body):
        """Whether it was accepted; None if there was no answer."""
        status, reply = self.trial.stack.request(method, path, body)
        self.trial.tell(f"{method} {path} {body}: {status} {reply.get('error', '')}")
        assert status in (0, 200, 404, 409, 502, 503), f"the API broke: {status} {reply}"
        return None if status in (0, 503) else status == 200

    def set_policy(self, **changes):
        if accepted := self.send("PATCH", "/api/policy", **changes):
            self.policy |= changes
            self.slips = {name: slip for name, slip in self.slips.items() if name not in changes}
        else:
            self.policy = {name: value for name, value in self.policy.items() if name not in changes}
        return accepted

    def slip(self, rounds, **changes):
        """Mistype these settings, and put them right so many rounds later."""
        stored = self.trial.referee.stored_policy()
        # Slips that overlap count as one, since the policy is never right in between.
        since = min((at for name, (at, _) in self.slips.items() if name in stored), default=self.trial.clock.now())
        slips = {name: self.slips.get(name, (since, stored[name])) for name in changes}
        self.set_policy(**changes)
        self.slips |= slips
        self.trial.tally["slips"] += 1
        self._later(rounds, partial(self._correct, slips))

    def _correct(self, slips):
        meant = {name: slip[1] for name, slip in slips.items() if self.slips.get(name) is slip}
        return not meant or self.set_policy(**meant)

    def block_by_mistake(self, rounds, machine):
        if machine not in self.blocked:
            self.block(machine)
            self.slips[machine] = self.trial.clock.now(), "neutral"
            self.trial.tally["slips"] += 1
            self._later(rounds, partial(self._unblock, machine))

    def _unblock(self, machine):
        if machine in self.slips:
            self.blocked.discard(machine)
            if self.send("PUT", f"/api/machines/{machine}/stance", stance="neutral", reason="The wrong one."):
                del self.slips[machine]
        return machine not in self.slips

    def halt(self, rounds, now):
        self.trial.referee.squeezed()
        self.trial.referee.cutting_off |= now
        self.halted |= bool(self.send("POST", "/api/halt", now=now))
        self.trial.tally["halts"] += 1
        self._later(rounds, self._resume)

    def _resume(self):
        self.halted = False
        return self.send("POST", "/api/resume") is not None

    def _later(self, rounds, undo):
        """Tried in each round from then on, until it has been heard."""
        self.trial.until(rounds, lambda: undo() or self._later(1, undo))

    def write(self):
        text = f"Remember {self.trial.rng.getrandbits(48):012x}."
        kept, path, field = self.trial.rng.choice(
            [
                (self.messages, "/api/agent/messages", "text"),
                (self.messages, "/api/agent/messages", "text"),
                (self.notes, "/api/machine-notes/1", "note"),
                (self.directives, "/api/agent/knowledge", "text"),
            ]
        )
        if self.send("POST", path, **{field: text}):
            kept.append(text)

    def say(self):
        if self.send("POST", "/api/agent/messages", text=(text := f"Is all well at {len(self.trial.story)}?")):
            self.messages.append(text)

    def heed_holds(self):
        """A hold may rightly keep the fleet short for a day, so it is lifted once it has raised its alert."""
        rows = self.trial.stack.rows
        if rows("SELECT id FROM fleet_alert WHERE key = 'hold' AND resolved_at IS NULL"):
            for (id,) in rows("SELECT id FROM agent_hold WHERE ended_at IS NULL"):
                self.send("POST", f"/api/agent/holds/{id}/lift")
                self.trial.tally["holds lifted"] += 1

    def block(self, machine):
        if self.send("PUT", f"/api/machines/{machine}/stance", stance="blocked", reason="It cheats."):
            self.blocked.add(machine)
            self.slips.pop(machine, None)

    def pin(self, id):
        if id not in self.killed and self.send("PUT", f"/api/instances/{id}/pin", pinned=True):
            self.pinned.add(id)

    def change(self, kind, id, override=False):
        if override:
            self.trial.referee.fair_game.add(id)
        condemned, parked = self.condemned, self.parked
        self.condemned, self.parked = condemned | ({id} if kind == "destroy" else set()), parked - {id}
        accepted = self.send("POST", f"/api/instances/{id}/{kind}", override=override)
        if accepted is False:
            self.condemned, self.parked = condemned, parked
        elif accepted and kind == "stop":
            self.parked.add(id)
        if accepted and kind == "destroy":
            self.killed.add(id)
        elif accepted is not False and kind == "stop":
            self.killed.discard(id)  # The later order stands.

    def deploy(self, machine):
        self.send("POST", "/api/deploy", offer_id=self.trial.sim.offer_id(machine))
