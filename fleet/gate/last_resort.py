"""When our database cannot be written, no intent can be stored. Nothing is then rented or destroyed.

A stop can be undone, so a halt or a limit may still ask for one, and the operator is told directly.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import DatabaseError

import vast
from curio.types import PROTECTED_TASKS
from fleet import read_only, snapshot
from fleet.clients import Outside
from fleet.models import Halt, Instance, Worker
from fleet.operator import notices
from fleet.rules.health import assess
from fleet.rules.lifecycle import Kind, Life, Phase
from fleet.rules.plan.shedding import shedding
from fleet.rules.state import FleetState, HaltState
from fleet.rules.words import counted
from fleet.stages import describe

# WindowPoSt's deadline is this long. Our record of a worker cannot be refreshed, so it is trusted for as long.
PROTECTED_FOR = timedelta(minutes=30)


def take_over(outside: Outside, error: DatabaseError) -> None:
    """Runs in place of a monitor pass: stops what must be stopped, and tells the operator."""
    text = f"Our database cannot be written ({describe(error)}), so nothing is rented or destroyed. {stop(outside)}"
    notices.tell_directly(text, outside.clock.now())


def stop(outside: Outside, halt: HaltState | None = None) -> str:
    """Stop what a halt or a limit wants stopped, with no drain, and say what came of that."""
    rows = {}
    with suppress(vast.VastError):
        rows = {row.id: row for row in outside.vast.instances()}
    # Our tables do not know what an earlier last resort has stopped.
    halted = {vast_id for vast_id, row in rows.items() if row.intended == "stopped"}
    try:
        with read_only.if_need_be():
            wanted = _wanted(halt, halted, outside.clock.now())
    except Exception:
        return "No limit can be judged either. Stop instances in Vast.ai's console if need be."
    stopped, failures = [], []
    for vast_id in wanted:
        try:
            outside.vast.stop(vast_id)
            stopped.append(str(vast_id))
        except vast.VastError as error:
            failures.append(str(error))
    done = f"Vast.ai accepted the stop of {counted(len(stopped), 'instance')}: {', '.join(stopped)}."
    return " ".join([done if stopped else "No instance was stopped.", *failures[:3]])


def _wanted(halt: HaltState | None, halted: set[int], now: datetime) -> list[int]:
    if not halt and (stored := Halt.current(now)):
        halt = HaltState(stored.author, stored.at_once)
    if not halt:
        return _over_limit(snapshot.load(now), halted)
    # A halt needs no policy and no other table. Only a wait for WindowPoSt needs the workers'.
    running = Instance.objects.ours().present().exclude(phase=Phase.STOPPED).exclude(vast_id=None)
    busy = []
    with suppress(DatabaseError):
        heard = Worker.objects.filter(last_contact__gt=now - PROTECTED_FOR).values_list("address", "owned")
        busy = [address for address, owned in heard if set(owned) & set(PROTECTED_TASKS) and not halt.at_once]
    found = running.values_list("vast_id", "curio_address")
    return [vast_id for vast_id, address in found if vast_id and vast_id not in halted and address not in busy]


def _over_limit(state: FleetState, halted: set[int]) -> list[int]:
    if state.policy.standstill or state.policy.mode == "approve":
        return []
    stopped = Life(Phase.STOPPED, state.now)
    state = replace(state, instances=tuple(replace(i, life=stopped) if i.id in halted else i for i in state.instances))
    shed = {step.instance for step in shedding(state, assess(state), state.instances) if step.kind == Kind.STOP}
    # Shedding counts the instances that are already leaving as stopped, so they must be stopped here too.
    going = (i for i in state.instances if i in shed or not (i.life.running or i.phase == Phase.STOPPED))
    return [instance.id for instance in going if instance.id and not instance.protected]
