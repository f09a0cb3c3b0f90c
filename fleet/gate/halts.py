"""The operator's emergency stop: no GPU of ours bills until it ends."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from django.db import DatabaseError

from curio.types import HEARTBEAT_FRESH, PROTECTED_TASKS
from fleet import snapshot
from fleet.clients import Outside
from fleet.gate import drains, last_resort
from fleet.gate.acting import Asker, Request, act
from fleet.models import Action, Halt, Instance, PolicyVersion, Status, Worker, locked
from fleet.operator import alerts, logs
from fleet.operator.input_checks import NAME_LIMIT, to_come
from fleet.rules.concerns import Concern, Severity
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Phase
from fleet.rules.plan.halting import halting
from fleet.rules.state import HaltState
from fleet.rules.words import counted
from fleet.rules.zones import zone_named
from fleet.stages import describe
from fleet.sync import observe

ALERT = "halt"  # both the key and the source of the halt's alert


@dataclass(frozen=True, slots=True)
class Standing:
    """The progress of the halt in force, or, with no halt, the fleet that a halt would have to stop."""

    halt: Halt | None
    billing: list[Instance]  # Vast.ai has not confirmed that they hold no GPU
    stopped: list[Instance]
    protected: dict[Instance, list[str]]  # the deadline-bound tasks of each, when Curio was last read
    obstacle: str = ""  # why Vast.ai's list of instances cannot be read

    @property
    def gpu_dph(self) -> float:
        return sum(instance.dph - instance.disk_dph for instance in self.billing)

    @property
    def disk_dph(self) -> float:
        return sum(instance.disk_dph for instance in self.billing + self.stopped)

    def sentences(self) -> list[str]:
        if not (halt := self.halt):
            return ["The fleet is not halted."]
        local = zone()
        since, confirmed = (at.astimezone(local) for at in (halt.created_at, halt.confirmed_at or halt.created_at))
        end = f"until {halt.until.astimezone(local):%d %b %H:%M %Z}" if halt.until else "until you resume"
        told = [f"The fleet was halted at {since:%d %b %H:%M %Z} by {halt.author}, {end}."]
        if self.billing:
            count, verb = counted(len(self.billing), "instance"), "destroy" if halt.destroy else "stop"
            told.append(f"Vast.ai has yet to confirm the {verb} of {count}, whose GPUs bill ${self.gpu_dph:.2f}/h.")
        else:
            told.append(f"Vast.ai confirmed at {confirmed:%H:%M %Z} that no GPU bills.")
        if self.billing and self.obstacle:
            told.append(f"Its list of instances cannot be read: {self.obstacle}.")
        if self.disk_dph and not halt.destroy:
            told.append(f"The disks still bill ${self.disk_dph:.2f}/h, or ${24 * self.disk_dph:.2f} a day.")
        waits = (instance for instance in self.protected if instance.phase == Phase.DRAINING)
        return told + [f"It waits for deadline-bound work: {self.work_of(instance)}." for instance in waits]

    def work_of(self, instance: Instance) -> str:
        return f"{' and '.join(self.protected[instance])} on {instance}"


class NotStored(Exception):
    """The halt, or its steps, could not be stored. The message says what was done instead."""


def zone() -> tzinfo:
    """The operator's time zone. It is read by itself, so that no invalid setting or damaged table can block a halt."""
    try:
        return zone_named(str(PolicyVersion.objects.values_list("values__time_zone", flat=True).first() or "UTC"))
    except (DatabaseError, ValueError):
        return UTC


def standing(now: datetime) -> Standing:
    """Reads the standing from our own tables, with no outside call."""
    ours = list(Instance.objects.ours().present().order_by("id").defer("cuzk"))
    billing = [instance for instance in ours if instance.phase != Phase.STOPPED or not instance.halted]
    by_address = {instance.curio_address: instance for instance in billing}
    workers = Worker.objects.filter(address__in=by_address, last_contact__gt=now - 3 * HEARTBEAT_FRESH)
    owned = {by_address[worker.address]: sorted(set(worker.owned) & set(PROTECTED_TASKS)) for worker in workers}
    stopped = [instance for instance in ours if instance not in billing]
    protected = {each: tasks for each, tasks in owned.items() if tasks}
    return Standing(Halt.current(now), billing, stopped, protected, Status.get().listing_error)


def halt(
    outside: Outside, author: str, *, at_once: bool = False, destroy: bool = False, until: datetime | None = None
) -> Standing:
    """Begin a halt, or change the one in force, and take its steps. Raises Invalid and NotStored."""
    now, author = outside.clock.now(), author[:NAME_LIMIT]
    to_come(until, now)
    try:
        with locked():
            row = Halt.current(now) or Halt(created_at=now)
            row.author, row.at_once, row.destroy, row.until = author, at_once, destroy, until
            row.save()
            Action.withdraw(Action.waiting(now), f"{author} halted the fleet", now)
    except DatabaseError as error:
        done = last_resort.stop(outside, HaltState(author, at_once))
        raise NotStored(
            f"Our database cannot be written ({describe(error)}), so the halt is not stored. {done} "
            "Halt again once the database is mended, or the plan may start them."
        ) from None
    try:
        # Reading a Curio that is down can take a long time, and the stops must not wait for that.
        observe.observe(outside, with_curio=not (at_once or Status.get().blind_since))
        state = snapshot.load(outside.clock.now())
        for step in halting(state, state.halt) if state.halt else ():
            act(outside, Request.of(step), Asker(Actor.MONITOR, author))
    except Exception as error:
        done = last_resort.stop(outside, HaltState(author, at_once))
        raise NotStored(f"The halt is stored, but its steps could not be ({describe(error)}). {done}") from error
    observe.list_instances(outside)
    return keep_up(outside.clock.now())


def resume(outside: Outside, author: str) -> bool:
    """End the halt, and return whether there was one. The plan then starts what it wants, as the mode allows."""
    now = outside.clock.now()
    with locked():
        if not (row := Halt.current(now)):
            return False
        row.ended_at, row.ended_by = now, author[:NAME_LIMIT]
        row.save()
        logs.append(None, "manager", f"{author} ended the halt.", now)
    keep_up(now)
    drains.call_off(now)
    return True


def keep_up(now: datetime) -> Standing:
    """Record when Vast.ai has confirmed the stop, and keep the halt's alert up to date."""
    with locked():
        found = standing(now) if Halt.current(now) else Standing(None, [], [], {})
        if row := found.halt:
            row.confirmed_at = None if found.billing else row.confirmed_at or now
            row.save()
        # A confirmed halt has its own alert key, so that the operator is told of the confirmation separately.
        concern = Concern(ALERT if found.billing else "halted", Severity.WARNING, " ".join(found.sentences()))
        alerts.sync([concern] if row else [], ALERT, now)
    return found
