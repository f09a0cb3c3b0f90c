"""Saving a machine's stance from a form that showed the stored one, in the console and in the admin."""

from datetime import datetime
from typing import NamedTuple

from django.http import HttpRequest

from fleet import clock
from fleet.gate import orders
from fleet.models import Machine
from fleet.operator.input_checks import to_come
from fleet.rules.state import Stance
from fleet.views import ends
from fleet.views.questions import check_version


class Decided(NamedTuple):
    """What a stance form holds."""

    stance: str
    reason: str
    end: datetime | None

    @classmethod
    def stored(cls, machine: Machine) -> "Decided":
        return cls(machine.stance, _plain(machine.stance_reason), machine.stance_expires_at)

    @classmethod
    def typed(cls, machine: Machine, stance: str, reason: str, end: datetime | None) -> "Decided":
        return cls(stance, _plain(reason), ends.kept(end, machine.stance_expires_at))

    def __str__(self) -> str:
        return f"{self.stance}, {ends.worded(self.end)}. {self.reason}".strip()


def _plain(reason: str) -> str:
    return "\n".join(reason.strip().splitlines())


def check(request: HttpRequest, machine: Machine, typed: Decided) -> None:
    """Raises Invalid, or Ask if someone else has set the stance since the form was opened."""
    if typed != (stored := Decided.stored(machine)):
        to_come(typed.end, clock.now())
    subject = f"the stance on {machine}"
    check_version(request, machine.stance_version, subject, machine.stance_setter, str(stored), str(typed))


def save(machine: Machine, typed: Decided, author: str) -> str:
    """Returns the receipt. Raises Refused."""
    stored, dropped = Decided.stored(machine), ""
    if machine.stance_set_at and typed == stored:
        return f"Nothing was changed. The stance on {machine} is still {stored}"
    if typed.reason and typed.reason == stored.reason and not machine.stance_by_operator:
        # The agent's words must never come to stand under an operator's name.
        typed, dropped = typed._replace(reason=""), " The reason was the agent's, so it is not kept as yours."
    orders.set_stance(machine.pk, Stance(typed.stance), typed.reason, author, typed.end)
    return f"The stance on {machine} is now {typed}{dropped}"
