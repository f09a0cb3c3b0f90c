from datetime import timedelta

import pytest

from agent import summary
from agent.knowledge import enforcement, proposals, store
from agent.models import Proposal
from agent.tools.memory_tools import Propose, propose
from fleet.models import current_policy
from fleet.operator import overrides, schedule
from fleet.operator.input_checks import Invalid
from fleet.rules.plan.planner import plan

DAY = timedelta(days=1)


@pytest.fixture
def now(make_herd):
    return make_herd(policy={"time_zone": "Asia/Tokyo", "offer_filter": "cpu_ram>=120"}).clock.now()


@pytest.fixture
def directive(now):
    return store.add("Cheap machines at weekends, and be ready on Tuesday.", author="ada", by_operator=True, now=now)


def card(directive, now, setting, value, **timing):
    propose(Propose(directive_id=directive.pk, setting=setting, value=value, **timing), now)
    return Proposal.objects.first()


def test_a_weekly_filter_only_narrows_and_ends_with_its_directive(directive, now):
    made = card(directive, now, "offer_filter", "dph<1", weekly="weekends")
    assert "to “cpu_ram>=120 dph<1” each week during Sat-Sun (Asia/Tokyo), until its directive" in made.change
    proposals.confirm(made, "ada", now)
    assert (current_policy().offer_filter, list(enforcement.enforcing(now))) == ("cpu_ram>=120", [directive.pk])
    overrides.keep_up(now + 5 * DAY)
    assert current_policy().offer_filter == "cpu_ram>=120 dph<1"
    store.retire(directive, "ada", now + 5 * DAY)
    overrides.keep_up(now + 12 * DAY)
    assert current_policy().offer_filter == "cpu_ram>=120"


def test_a_start_is_read_in_the_operators_zone_and_nothing_happens_without_a_click(directive, now):
    tuesday = card(directive, now, "min_instances", "5", start="tuesday 9:00", hours=8)
    card(directive, now, "min_instances", "2", start="wednesday", end="thursday")
    assert tuesday.change.endswith("from 2026-01-06 09:00 JST until 2026-01-06 17:00 JST.")
    assert proposals.pending(now).count() == 2
    proposals.confirm(tuesday, "ada", now)
    assert [overrides.keep_up(now + days * DAY).policy.min_instances for days in (0.9, 1, 2)] == [0, 5, 0]


def test_timing_lets_the_agent_propose_nothing_more(directive, now):
    for setting, value in (("image", "other/worker:1"), ("layout", "dedicated"), ("stance", "blocked")):
        with pytest.raises(Invalid, match="Only a"):
            card(directive, now, setting, value, weekly="Sun")


def test_the_summary_names_the_changes_that_turn_soonest(herd):
    rows = [schedule.add({"max_dph": 4}, "ada", herd.clock.now(), weekly=day) for day in ("Fri", "Wed", "Mon")]
    assert (
        f"- Scheduled change {rows[2].pk}, in force, weekly Mon (UTC): max_dph=4.\n"
        f"- Scheduled change {rows[1].pk}, to come, weekly Wed (UTC): max_dph=4.\n"
        "- Left out: 1 more scheduled change.\n"
    ) in summary.render(herd.state, plan(herd.state))
