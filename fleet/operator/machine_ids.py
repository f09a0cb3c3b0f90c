"""Machine ids as people type them, and the other ids that get mistaken for one."""

import re
from typing import NamedTuple

from fleet.models import Instance, Machine, Offer
from fleet.operator.input_checks import Invalid, check_machine_id

# 12345, #12345, machine 12345, or 12,345.
NAMED = re.compile(r"(?:machine(?:[ _]?id)?)?[\s#:=]*(\d{1,3}(?:,\d{3}){1,5}|\d{1,19})[.,:]?", re.IGNORECASE)


class Mistake(NamedTuple):
    """A number that was given as a machine's id, but that we know as something else."""

    typed: int
    kind: str  # "instance" or "offer"
    machine_id: int

    @property
    def question(self) -> str:
        return (
            f"We know no machine {self.typed}, but {self.kind} {self.typed} is on machine {self.machine_id}. "
            "Which machine is the note about?"
        )

    @property
    def answers(self) -> list[tuple[int, str]]:
        return [
            (self.machine_id, f"Add it to machine {self.machine_id}"),
            (self.typed, f"No, {self.typed} is a new machine"),
        ]


def parse(typed: str) -> int:
    """Raises Invalid."""
    if not (named := NAMED.fullmatch(" ".join(typed[:100].split()))):
        raise Invalid("A machine id is a whole number, like 12345.")
    check_machine_id(machine_id := int(named[1].replace(",", "")))
    return machine_id


def named_by(typed: str) -> int | None:
    try:
        return parse(typed)
    except Invalid:
        return None


def mistake(typed: int) -> Mistake | None:
    if Machine.objects.filter(id=typed).exists():
        return None
    if machine_id := Instance.objects.filter(vast_id=typed).values_list("machine", flat=True).first():
        found = Mistake(typed, "instance", machine_id)
    elif machine_id := Offer.objects.filter(id=typed).values_list("machine_id", flat=True).first():
        found = Mistake(typed, "offer", machine_id)
    else:
        return None
    return None if Offer.objects.filter(machine_id=typed).exists() else found
