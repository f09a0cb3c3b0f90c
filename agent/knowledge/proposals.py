"""From an operator's words to a stance, a setting or an order: the agent proposes, and an operator decides."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import OuterRef, Q, QuerySet

from agent.knowledge import entries, orders
from agent.models import Decision, Knowledge, Message, Proposal
from fleet import snapshot
from fleet.gate import policy_changes
from fleet.machines import stances
from fleet.models import Instance, Machine, Note, Override, current_policy, locked
from fleet.operator import overrides
from fleet.operator.input_checks import NAME_LIMIT, Invalid, Refused, check_machine_id, checked, to_come
from fleet.rules.policy import Policy, PolicyError
from fleet.rules.state import Stance
from fleet.rules.words import counted

STANCE = "stance"
VALUE_LIMIT, PER_HOUR, ORDERS_PER_HOUR = 200, 6, 20
CARD_LASTS = timedelta(hours=24)  # of one that rests on a message
# These choose what code runs and who is trusted, which is too much for one click on a model's word.
NOT_PROPOSED = ("image", "allow_newer_curio", "legacy_networks", "layout")


class Standing:
    """What these proposals would change. Each part is read once, however many they are."""

    def __init__(self, proposals: Iterable[Proposal], now: datetime) -> None:
        self.machine_ids, self.now = {proposal.machine_id for proposal in proposals if proposal.machine_id}, now

    @cached_property
    def policy(self) -> Policy:
        return current_policy()

    @cached_property
    def machines(self) -> dict[int, Machine]:
        """Each with the `directive` whose proposal set its stance, if one did."""
        same = {"machine_id": OuterRef("id"), "decided_at": OuterRef("stance_set_at"), "value": OuterRef("stance")}
        setter = Proposal.objects.filter(decision=Decision.CONFIRMED, **same)
        known = Machine.objects.annotate(directive=setter.values("directive")[:1]).in_bulk(self.machine_ids)
        return {key: Machine(key) for key in self.machine_ids} | known

    @cached_property
    def unpinned(self) -> Counter[int]:
        rented = Instance.objects.ours().present().filter(machine__in=self.machine_ids, pinned=False)
        return Counter(rented.values_list("machine", flat=True))


def propose(
    entry: int | str,
    setting: str,
    value: str,
    now: datetime,
    *,
    machine_id: int | None = None,
    instance_id: int | None = None,
    expires_at: datetime | None = None,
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
        _describe(proposal, standing := Standing([proposal], now))
        earlier = Proposal.objects.filter(**same)
        written = source.updated_at if isinstance(source, Knowledge) else source.created_at
        if earlier.filter(value=value, decision=Decision.DECLINED, decided_at__gte=written).exists():
            raise Refused("An operator has declined that.")
        if any(_holds(old, standing) for old in earlier.filter(value=value, decision=Decision.CONFIRMED)):
            raise Refused("That is already enforced.")
        lately = Proposal.objects.filter(created_at__gt=now - timedelta(hours=1))
        orders_apart = lately.exclude(instance_id=None) if proposal.instance_id else lately.filter(instance_id=None)
        if orders_apart.count() >= (most := ORDERS_PER_HOUR if proposal.instance_id else PER_HOUR):
            raise Refused(f"The agent may make {most} proposals an hour.")
        _withdraw(earlier, now)
        _foresee(proposal, now)
        proposal.save()
    return proposal


def confirm(proposal: Proposal, author: str, now: datetime) -> Proposal:
    """Checks it again, and makes the change as this operator's. Raises Refused."""
    lapse(now)
    with locked():
        _decide(proposal, Decision.CONFIRMED, author, now)
        _describe(proposal, Standing([proposal], now))
        if proposal.machine_id:
            stances.set_stance(
                proposal.machine_id,
                Stance(proposal.value),
                _reason(proposal),
                now,
                author=author,
                by_operator=True,
                expires_at=proposal.ends_at,
            )
        elif not proposal.instance_id:
            proposal.override = overrides.begin(proposal.setting, proposal.value, author, proposal.ends_at)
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
    """Oldest first."""
    rows = Proposal.objects.filter(decision=Decision.PENDING).exclude(_out_of_time(now))
    return rows.select_related("directive", "message").order_by("id")


def keep_current(now: datetime) -> None:
    """What the plan would do after each is stored, so that a page need not work it out."""
    for proposal in pending(now):
        try:
            _foresee(proposal, now)
        except Refused as error:
            proposal.facts["effect"] = str(error)
        Proposal.objects.filter(pk=proposal.pk, decision=Decision.PENDING).update(facts=proposal.facts)


def end_enforcement(directive: Knowledge, now: datetime) -> None:
    """What was confirmed for its old words ends. Call `follow` afterwards."""
    directive.proposals.filter(decision=Decision.CONFIRMED).exclude(expires_at__lte=now).update(expires_at=now)


def decline(proposal: Proposal, author: str, now: datetime) -> Proposal:
    with locked():
        _decide(proposal, Decision.DECLINED, author, now)
        proposal.save()
    return proposal


def preview(proposal: Proposal, standing: Standing) -> str:
    """What confirming it now would change; once it is decided, what it was."""
    try:
        return _describe(proposal, standing) if proposal.decision == Decision.PENDING else proposal.change
    except Refused as error:
        return f"It can no longer be confirmed. {error}"


def enforcing(now: datetime) -> dict[int, list[Proposal]]:
    """By directive, the confirmed proposals that still hold. A directive with none is advisory."""
    confirmed = Proposal.objects.filter(decision=Decision.CONFIRMED, directive__in=Knowledge.objects.in_force(now))
    confirmed = confirmed.filter(instance_id=None)
    found: dict[int, list[Proposal]] = {}
    rows = list(confirmed.select_related("directive", "override"))
    standing = Standing(rows, now)
    for proposal in rows:
        if _holds(proposal, standing):
            found.setdefault(proposal.directive_id or 0, []).append(proposal)
    return found


def follow(directive: Knowledge, now: datetime) -> None:
    """It was edited or retired. Pending proposals were for its old words; confirmed ones take its new end."""
    _withdraw(directive.proposals.all(), now)
    for proposal in directive.proposals.filter(decision=Decision.CONFIRMED, instance_id=None):
        Override.objects.filter(proposal=proposal, ended_at=None).update(expires_at=proposal.ends_at)
        _stance_of(proposal, now).update(stance_expires_at=proposal.ends_at)
        proposal.change = _sentence(proposal)
        proposal.save(update_fields=["change"])
    overrides.expire(now)


def lapse(now: datetime) -> None:
    _withdraw(Proposal.objects.filter(_out_of_time(now)), now)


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


def _foresee(proposal: Proposal, now: datetime) -> None:
    """Raises Refused."""
    if proposal.setting == orders.SETTING:
        proposal.facts |= orders.facts(proposal, snapshot.load(now))
    elif proposal.setting != STANCE:
        with suppress(PolicyError):  # Its card says that it can no longer be confirmed.
            after = overrides.applied(current_policy(), proposal.setting, proposal.value).as_text()[proposal.setting]
            proposal.facts["effect"] = policy_changes.preview({proposal.setting: after}).outlook


def _decide(proposal: Proposal, decision: Decision, author: str, now: datetime) -> None:
    proposal.refresh_from_db()
    if proposal.decision != Decision.PENDING:
        raise Refused(f"Proposal {proposal.pk} is not pending: it is {proposal.decision}.")
    proposal.decision, proposal.decided_by, proposal.decided_at = decision, author[:NAME_LIMIT], now


def _withdraw(proposals: QuerySet[Proposal], now: datetime) -> None:
    proposals.filter(decision=Decision.PENDING).update(decision=Decision.WITHDRAWN, decided_at=now)


def _reason(proposal: Proposal) -> str:
    return f"For {proposal.about}, by {proposal}."


def _stance_of(proposal: Proposal, now: datetime) -> QuerySet[Machine]:
    """Its machine, unless that stance has ended or been set again."""
    as_set = {"stance_set_at": proposal.decided_at, "stance_reason": _reason(proposal), "stance": proposal.value}
    return Machine.objects.filter(id=proposal.machine_id or 0, **as_set).exclude(stance_expires_at__lte=now)


def _holds(proposal: Proposal, standing: Standing) -> bool:
    if proposal.ends_at and proposal.ends_at <= standing.now:
        return False
    if proposal.instance_id:
        return True  # An order is carried out once.
    if proposal.machine_id:
        return standing.machines[proposal.machine_id].stance_at(standing.now) == proposal.value
    try:
        return overrides.applied(standing.policy, proposal.setting, proposal.value) == standing.policy
    except PolicyError:
        return False


def _describe(proposal: Proposal, standing: Standing) -> str:
    """Sets its facts and words, unsaved. Raises Refused if it cannot be done."""
    if proposal.setting != orders.SETTING:
        found = (_stance_facts if proposal.setting == STANCE else _setting_facts)(proposal, standing)
        proposal.facts = {**proposal.facts, **found}
    proposal.change = _sentence(proposal)
    return proposal.change


def _sentence(proposal: Proposal) -> str:
    before, after, lost = map(proposal.facts.get, ("before", "after", "lost"))
    if proposal.setting == orders.SETTING:
        return f"{proposal.value.capitalize()} instance {proposal.instance_id}."
    endless = "until its directive is retired" if proposal.directive_id else "until you change it"
    until = f"until {proposal.ends_at:%Y-%m-%d %H:%M} UTC" if proposal.ends_at else endless
    if proposal.setting == STANCE:
        loss = f" The plan will destroy our {counted(lost, 'instance')} on it." if lost else ""
        return f"Change machine {proposal.machine_id} from {before} to {after} {until}, and then to neutral.{loss}"
    if before == after:
        return f"Keep {proposal.setting} at “{after}” {until}."
    return f"Change {proposal.setting} from “{before}” to “{after}” {until}."


def _setting_facts(proposal: Proposal, standing: Standing) -> dict[str, object]:
    if proposal.setting in NOT_PROPOSED:
        raise Invalid(f"Only an operator's own edit can change {proposal.setting}.")
    try:
        changed = overrides.applied(standing.policy, proposal.setting, proposal.value)
    except PolicyError as error:
        raise Invalid(str(error)) from None
    before, after = (each.as_text()[proposal.setting] or "unset" for each in (standing.policy, changed))
    return {"before": before, "after": after}


def _stance_facts(proposal: Proposal, standing: Standing) -> dict[str, object]:
    if not (machine_id := proposal.machine_id) or proposal.value not in tuple(Stance):
        raise Invalid(f"A stance needs a machine_id, and one of these values: {', '.join(Stance)}.")
    check_machine_id(machine_id)
    machine = standing.machines[machine_id]
    before = machine.stance_at(standing.now)
    its_own = proposal.directive_id and vars(machine).get("directive") == proposal.directive_id
    if before != Stance.NEUTRAL and machine.stance_by_operator and not its_own:
        # It would end at neutral, and so undo what the operator meant to outlast it.
        raise Invalid(f"An operator's stance on machine {machine_id} is in force. Only they can change it.")
    lost = standing.unpinned[machine_id] * (proposal.value == Stance.BLOCKED)
    return {"before": before, "after": proposal.value, "lost": lost}
