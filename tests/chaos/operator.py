"""The operator in a trial, who works through the API and remembers all that it accepted."""


class Operator:
    def __init__(self, trial):
        self.trial = trial
        self.policy, self.messages, self.notes, self.directives = {}, [], [], []
        self.blocked, self.pinned, self.killed = set(), set(), set()
        self.lowered = False  # a money limit, so that any instance may be shed

    def send(self, method, path, **body):
        """Whether it was accepted; None if there was no answer."""
        status, reply = self.trial.stack.request(method, path, body)
        self.trial.tell(f"{method} {path} {body}: {status} {reply.get('error', '')}")
        assert status in (0, 200, 404, 409, 502, 503), f"the API broke: {status} {reply}"
        return None if status in (0, 503) else status == 200

    def set_policy(self, **changes):
        if self.send("PATCH", "/api/policy", **changes):
            self.policy |= changes
        else:
            self.policy = {name: value for name, value in self.policy.items() if name not in changes}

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

    def block(self, machine):
        if self.send("PUT", f"/api/machines/{machine}/stance", stance="blocked", reason="It cheats."):
            self.blocked.add(machine)

    def pin(self, id):
        if id not in self.killed and self.send("PUT", f"/api/instances/{id}/pin", pinned=True):
            self.pinned.add(id)

    def change(self, kind, id, override=False):
        if override:
            self.trial.referee.fair_game.add(id)
        accepted = self.send("POST", f"/api/instances/{id}/{kind}", override=override)
        if accepted and kind == "destroy":
            self.killed.add(id)
        elif accepted is not False and kind == "stop":
            self.killed.discard(id)  # The later order stands.

    def deploy(self, machine):
        self.send("POST", "/api/deploy", offer_id=self.trial.sim.offer_id(machine))
