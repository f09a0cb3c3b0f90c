"""The cycle on rules alone."""

import math

import pytest

from agent import tasks
from fleet.leases import lease
from fleet.models import Status, Summary
from sim.simulator import Call, Fail


def test_the_tick_carries_out_the_plan_and_the_file_then_shows_the_present(wanting, settings):
    tasks.cycle()
    assert len(wanting.sim.rented) == 3
    assert Status.get().cycled_at == wanting.clock.now()
    text = (settings.HOME / "fleet-performance.md").read_text()
    assert all(f"Instance {vast_id} " in text for vast_id in wanting.sim.rented)
    assert "Launch offer" not in text
    assert Summary.objects.filter(action__kind="launch").distinct().get().text.count("Launch offer") == 3


def test_a_second_cycle_does_nothing(wanting):
    with lease("cycle"):
        assert not wanting.cycle().ran
    assert not wanting.sim.calls


def test_one_cycle_makes_up_for_an_offer_that_has_gone(wanting, monkeypatch):
    create = wanting.outside.vast.create

    def taken_first(*arguments, **options):
        if not wanting.sim.calls_to(Call.CREATE):
            wanting.sim.take_machine(1)
        return create(*arguments, **options)

    monkeypatch.setattr(wanting.outside.vast, "create", taken_first)
    assert [action.outcome for action in wanting.cycle().actions] == ["failed", "done", "done", "done"]
    # The second search only asks whether that offer has a new id.
    assert ["machine_id" in call.body for call in wanting.sim.calls_to(Call.SEARCH)] == [False, True]


def test_an_account_that_cannot_pay_is_asked_once(wanting):
    wanting.sim.fail_next(Call.CREATE, Fail.SPEND_LIMIT, times=9)
    assert [action.outcome for action in wanting.cycle().actions] == ["failed"]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("image", "", "no worker image"), ("max_instances", 1, "max_instances"), ("offer_filter", "dph<0.01", "no other")],
)
def test_an_obstacle_keeps_one_alert_until_it_is_lifted(wanting, name, value, words):
    before = getattr(wanting.state.policy, name)
    wanting.policy(**{name: value})
    wanting.run(minutes=10)
    assert list(wanting.alerts) == ["obstacle"]
    assert words in wanting.alerts["obstacle"].text
    wanting.policy(**{name: before})
    wanting.run(minutes=5)
    assert not wanting.alerts


def test_a_failed_search_is_an_obstacle(wanting):
    wanting.sim.fail_next(Call.SEARCH, Fail.DONE_THEN_TIMEOUT, times=math.inf)
    assert wanting.cycle().actions == []
    assert "search for offers failed" in wanting.alerts["obstacle"].text


def test_paused_it_only_writes_the_summary(wanting, model, settings):
    wanting.policy(paused=True)
    assert wanting.run(minutes=40, every=20) == []
    assert not model.requests
    assert "paused" in (settings.HOME / "fleet-performance.md").read_text()
