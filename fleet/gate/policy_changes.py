"""An operator's change to the policy, and what it would do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fleet import clock, snapshot
from fleet.machines import offers
from fleet.models import PolicyVersion, change_policy
from fleet.operator.input_checks import Invalid
from fleet.rules.plan.planner import Plan, plan
from fleet.rules.policy import Policy, PolicyError, parse_filter
from fleet.rules.state import FleetState


@dataclass(frozen=True, slots=True)
class Preview:
    policy: Policy
    warnings: list[str]
    before: Plan | None  # None while the stored policy is invalid
    after: Plan


def stored() -> dict[str, Any]:
    """Unjudged, so that an invalid policy can be mended."""
    return PolicyVersion.objects.values_list("values", flat=True).first() or {}


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in Policy.model_fields}


def preview(changes: Mapping[str, Any]) -> Preview:
    """From our tables alone: demand as it was last judged, and the offers of recent searches. Raises PolicyError."""
    policy = Policy.of(known(values := stored()), changes)
    state = snapshot.load(clock.now(), policy)
    try:
        before = planned(replace(state, policy=Policy.of(values)))
    except PolicyError:
        before = None
    return Preview(policy, list(parse_filter(policy.offer_filter).warnings), before, planned(state))


def planned(state: FleetState) -> Plan:
    return plan(state, offers.stored(state.policy, state.now) or None)


def change(changes: Mapping[str, Any], author: str) -> Policy:
    try:
        return change_policy(changes, author)
    except PolicyError as error:
        raise Invalid(f"Nothing was changed. {error}") from None
