"""From an operator's words to a stance, a setting or an order: the agent proposes, and an operator decides."""

from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet

from agent.knowledge import effects, enforcement, entries, orders
from agent.knowledge.effects import STANCE, Standing
from agent.models import Decision, Knowledge, Message, Proposal
from fleet.machines import stances
from fleet.models import Note, locked
from fleet.operator import schedule
from fleet.operator.input_checks import NAME_LIMIT, Invalid, Refused, checked, to_come
from fleet.rules import weekly as windows
from fleet.rules.state import Stance
from fleet.signals import words_changed

VALUE_LIMIT, PER_HOUR, ORDERS_PER_HOUR = 200, 6, 20
MOST_KEPT_CURRENT = 20  # Each takes a few plans.
CARD_LASTS = timedelta(hours=24)  # of one that rests on a message


def propose(
    entry: int | str,
    setting: str,
    value: str,
    now: datetime,
    *,
    machine_id: int | None = None,
    instance_id: int | None = None,
    starts_at: datetime | None = None,
    expires_at: datetime | None = None,
    weekly: str = "",
) -> Proposal:
    """For a directive's id, or an entry's name. Raises Refused.

    It replaces a pending proposal for the same thing, so what an id stands for never changes.
    """
    setting, value = checked(setting, 40, "setting").strip().lower(), checked(value, VALUE_LIMIT, "value").strip()
    with locked():
        source = _source(entry, now)
        same = {
            "directive" if isinstance(source, Knowledge) else "message": source,
            "setting": setting,
            "machine_id": machine_id if setting == STANCE else None,
            "instance_id": instance_id if setting == orders.SETTING else None,
        }
        value = value.lower() if setting in (STANCE, orders.SETTING) else value
        proposal = Proposal(**same, value=value, created_at=now, expires_at=to_come(expires_at, now))
        proposal.starts_at, proposal.weekly = starts_at, _window(weekly)
        if proposal.is_timed and setting in (STANCE, orders.SETTING):
            raise Invalid("Only a setting of the policy can have a start or a weekly window.")
        effects.describe(proposal, standing := Standing([proposal], now))
        # A directive may want one value at weekends and another on weekdays.
        earlier = Proposal.objects.filter(**same, weekly=proposal.weekly)
        written = source.updated_at if isinstance(source, Knowledge) else source.created_at
        if earlier.filter(value=value, decision=Decision.DECLINED, decided_at__gte=written).exists():
            raise Refused("An operator has declined that.")
        confirmed = earlier.filter(value=value, starts_at=starts_at, decision=Decision.CONFIRMED)
        if any(enforcement.lasts(old, standing) for old in confirmed):
            raise Refused("That has been done." if proposal.instance_id else "That is already enforced.")
        lately = Proposal.objects.filter(created_at__gt=now - timedelta(hours=1))
        orders_apart = lately.exclude(instance_id=None) if proposal.instance_id else lately.filter(instance_id=None)
        if orders_apart.count() >= (most := ORDERS_PER_HOUR if proposal.instance_id else PER_HOUR):
            raise Refused(f"The agent may make {most} proposals an hour.")
        # Said twice, an order is still one card.
        again = Proposal.objects.filter(instance_id=proposal.instance_id, value=value)
        replaced = earlier.filter(Q(starts_at=starts_at) | Q(value=value))  # Another value for another time stays.
        withdraw(replaced | again if proposal.instance_id else replaced, now)
        effects.foresee(proposal, now)
        proposal.save()
    return proposal


def confirm(proposal: Proposal, author: str, now: datetime) -> Proposal:
    """Checks it again, and makes the change as this operator's. Raises Refused."""
    lapse(now)
    with locked():
        _decide(proposal, Decision.CONFIRMED, author, now)
        effects.describe(proposal, Standing([proposal], now))
        if proposal.machine_id:
            stances.set_stance(
                proposal.machine_id,
                Stance(proposal.value),
                enforcement.reason(proposal),
                now,
                author=author,
                by_operator=True,
                expires_at=proposal.ends_at,
            )
        elif not proposal.instance_id:
            values = {proposal.setting: proposal.value}
            proposal.scheduled = schedule.add(values, author, now, **proposal.timing, proposed=True)
        proposal.save()
    if proposal.instance_id:  # Outside the lock, since it calls Vast.ai. A second click finds it decided.
        try:
            proposal.change += f" {orders.carry_out(proposal, author)}"
        except Exception:
            Proposal.objects.filter(pk=proposal.pk).update(decision=Decision.PENDING, decided_by="", decided_at=None)
            raise
        proposal.save(update_fields=["change"])
    return proposal


def pending(now: datetime) -> QuerySet[Proposal]:
    """Those for messages first, since an operator waits on them. Then the oldest."""
    rows = Proposal.objects.filter(decision=Decision.PENDING).exclude(_out_of_time(now))
    return rows.select_related("directive", "message").order_by(F("message").desc(nulls_last=True), "id")


def keep_current(now: datetime) -> None:
    """What the plan would do after each is stored, so that a page need not work it out."""
    for proposal in pending(now)[:MOST_KEPT_CURRENT]:
        try:
            effects.foresee(proposal, now)
        except Refused as error:
            proposal.facts["effect"] = str(error)
        Proposal.objects.filter(pk=proposal.pk, decision=Decision.PENDING).update(facts=proposal.facts)


def decline(proposal: Proposal, author: str, now: datetime) -> Proposal:
    with locked():
        _decide(proposal, Decision.DECLINED, author, now)
        proposal.save()
    return proposal


def lapse(now: datetime) -> None:
    withdraw(Proposal.objects.filter(_out_of_time(now)), now)


def _window(typed: str) -> str:
    try:
        return windows.parse(typed).text if typed else ""
    except ValueError as error:
        raise Invalid(str(error)) from None


def _out_of_time(now: datetime) -> Q:
    stale = Q(message__isnull=False, created_at__lte=now - CARD_LASTS)
    return Q(expires_at__lte=now) | Q(directive__expires_at__lte=now) | stale


def _source(entry: int | str, now: datetime) -> Knowledge | Message:
    found = entries.find(f"directive {entry}", now) if isinstance(entry, int) else entries.get(entry, now)
    if isinstance(found, Note):
        raise Invalid("A proposal rests on a directive or a message, not on a note.")
    if not found:
        raise Invalid(f"No directive {entry} is in force.")
    return found


def _decide(proposal: Proposal, decision: Decision, author: str, now: datetime) -> None:
    proposal.refresh_from_db()
    if proposal.decision != Decision.PENDING:
        raise Refused(f"Proposal {proposal.pk} is not pending: it is {proposal.decision}.")
    words_changed.send(Proposal)
    proposal.decision, proposal.decided_by, proposal.decided_at = decision, author[:NAME_LIMIT], now


def withdraw(proposals: QuerySet[Proposal], now: datetime) -> None:
    proposals.filter(decision=Decision.PENDING).update(decision=Decision.WITHDRAWN, decided_at=now)
