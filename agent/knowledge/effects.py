"""What a proposal would change, and what the plan would then do, as its card says it."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from django.db.models import OuterRef

from agent.knowledge import orders
from agent.models import Decision, Proposal
from fleet import snapshot
from fleet.gate import policy_changes, scheduling
from fleet.models import Instance, Machine, current_policy, policy_to_show
from fleet.operator import overrides, schedule
from fleet.operator.input_checks import Invalid, Refused, check_machine_id
from fleet.rules.policy import Policy, PolicyError
from fleet.rules.state import Stance
from fleet.rules.timetable import Timetable
from fleet.rules.words import counted

STANCE = "stance"
TIME = "%Y-%m-%d %H:%M %Z"
STEM = 5  # letters, so that "pause" names paused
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
    def time_zone(self) -> str:
        return policy_to_show().time_zone

    @cached_property
    def timetable(self) -> Timetable:
        return overrides.timetable(self.policy)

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


def preview(proposal: Proposal, standing: Standing) -> str:
    """What confirming it now would change; once it is decided, what it was."""
    try:
        return describe(proposal, standing) if proposal.decision == Decision.PENDING else proposal.change
    except Refused as error:
        return f"It can no longer be confirmed. {error}"


def foresee(proposal: Proposal, now: datetime) -> None:
    """Raises Refused."""
    if proposal.setting == orders.SETTING:
        proposal.facts |= orders.facts(proposal, snapshot.load(now))
    elif proposal.setting == STANCE:
        proposal.facts["effect"] = _caution(proposal)
    elif proposal.is_timed:
        effect = scheduling.effect(_draft(proposal, Standing([proposal], now)), now)
        proposal.facts["effect"] = " ".join([_caution(proposal), *effect.sentences]).strip()
    else:
        with suppress(PolicyError):  # Its card says that it can no longer be confirmed.
            after = overrides.applied(current_policy(), proposal.setting, proposal.value).as_text()[proposal.setting]
            outlook = policy_changes.preview({proposal.setting: after}).outlook
            proposal.facts["effect"] = f"{_caution(proposal)} {outlook}".strip()


def _caution(proposal: Proposal) -> str:
    """A model that a log has misled can hang a change on any message, so the card says when its words are far off."""
    if not proposal.message:
        return ""
    words = proposal.message.text.lower()
    if proposal.machine_id:
        what, named = "machine", orders.names(words, proposal.machine_id)
    else:
        stems = [part[:STEM] for part in proposal.setting.split("_") if part not in ("max", "min")]
        value = rf"(?<![\w.]){re.escape(proposal.value.lower())}(?!\w)"
        what, named = "change", bool(re.search(value, words)) or all(stem in words for stem in stems)
    return "" if named else f"Your words do not name this {what}, so check that it is the one you mean."


def describe(proposal: Proposal, standing: Standing) -> str:
    """Sets its facts and words, unsaved. Raises Refused if it cannot be done."""
    if proposal.setting != orders.SETTING:
        found = (_stance_facts if proposal.setting == STANCE else _setting_facts)(proposal, standing)
        proposal.facts = {**proposal.facts, **found, "zone": standing.time_zone}
    proposal.change = sentence(proposal)
    return proposal.change


def sentence(proposal: Proposal) -> str:
    before, after, lost = map(proposal.facts.get, ("before", "after", "lost"))
    if proposal.setting == orders.SETTING:
        return f"{proposal.value.capitalize()} instance {proposal.instance_id}."
    endless = "until its directive is retired" if proposal.directive_id else "until you change it"
    zone = ZoneInfo(proposal.facts.get("zone", "UTC"))
    until = f"until {proposal.ends_at.astimezone(zone):{TIME}}" if proposal.ends_at else endless
    if proposal.setting == STANCE:
        loss = f" The plan will destroy our {counted(lost, 'instance')} on it." if lost else ""
        then = ", and then to neutral" * bool(proposal.ends_at or proposal.directive_id)
        return f"Change machine {proposal.machine_id} from {before} to {after} {until}{then}.{loss}"
    if proposal.starts_at:
        until = f"from {proposal.starts_at.astimezone(zone):{TIME}} {until}"
    if proposal.weekly:
        until = f"each week during {proposal.weekly} ({zone}), {until}"
    if before == after:
        return f"Keep {proposal.setting} at “{after}” {until}."
    return f"Change {proposal.setting} from “{before}” to “{after}” {until}."


def _setting_facts(proposal: Proposal, standing: Standing) -> dict[str, object]:
    if proposal.setting in NOT_PROPOSED:
        raise Invalid(f"Only an operator's own edit can change {proposal.setting}.")
    if proposal.is_timed:
        made = _draft(proposal, standing)
        policies = made.under, made.first.table.policy
    else:
        try:
            policies = standing.policy, overrides.applied(standing.policy, proposal.setting, proposal.value)
        except PolicyError as error:
            raise Invalid(str(error)) from None
    before, after = (each.as_text()[proposal.setting] or "unset" for each in policies)
    return {"before": before, "after": after}


def _draft(proposal: Proposal, standing: Standing) -> schedule.Draft:
    values = {proposal.setting: proposal.value}
    return schedule.draft(standing.timetable, values, standing.now, **proposal.timing, proposed=True)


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
