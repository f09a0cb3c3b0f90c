"""What an operator and an agent leave behind, staged so that the demo has some of it to show."""

from datetime import datetime, timedelta

from agent.knowledge import holds, store
from fleet.clients import Outside
from fleet.machines import stances
from fleet.models import Instance
from fleet.operator import notes, schedule
from fleet.readouts import diagnosis
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Phase
from fleet.rules.state import Stance

OPERATOR = "demo"


def steer(now: datetime) -> None:
    store.add("Prefer machines that have already proved for us.", author=OPERATOR, by_operator=True, now=now)
    schedule.add({"max_dph": 10}, OPERATOR, now, weekly="Sat-Sun")
    tomorrow = (now + timedelta(days=1)).replace(minute=0, second=0)
    schedule.add({"min_instances": 3}, OPERATOR, now, starts_at=tomorrow, ends_at=tomorrow + timedelta(hours=12))


def hold_one(outside: Outside) -> bool:
    """Blocks a rented machine, and holds back the plan's removal of it. False while nothing is rented."""
    now = outside.clock.now()
    rented = Instance.objects.ours().present().exclude(vast_id=None).order_by("id")
    if not (instance := rented.filter(phase=Phase.WORKING).last() or rented.last()):
        return False
    machine = instance.machine_id or 0
    stances.set_stance(machine, Stance.BLOCKED, "Its host is closing.", now, author=OPERATOR, by_operator=True)
    text = "Its host closes in two days. Keep this rental until tomorrow, and do not rent it again."
    note = notes.add(machine, text, author=OPERATOR, by_operator=True, now=now)
    reason = "The operator's note says to keep it until tomorrow."
    holds.place(f"remove instance {instance.vast_id}", f"note {note.pk}", holds.MOST_HOURS, reason, now)
    diagnosis.diagnose(outside, instance.vast_id or 0, Actor.OPERATOR, OPERATOR)
    return True
