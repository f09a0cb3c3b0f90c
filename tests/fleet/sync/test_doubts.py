"""What Vast.ai or a worker says is weighed before it is acted on."""

from dataclasses import replace
from datetime import timedelta

import pytest

import vast
from fleet.gate import Request, act, orders
from fleet.models import Action, Instance, Record, Status
from fleet.rules.lifecycle import Kind
from fleet.sync import account, worker_reports
from sim.simulator import Call, Fail, Machine
from tests.fleet.gate.test_gate import INSISTING, OPERATOR, ask, launch

WORKING = {1: "working", 2: "working", 3: "working"}


@pytest.fixture
def lies(monkeypatch):
    """Fields to show for machine 2's instance in place of the true ones."""
    fields, honest = {}, vast.Client.instances
    monkeypatch.setattr(
        vast.Client, "instances", lambda self: [replace(r, **fields) if r.machine_id == 2 else r for r in honest(self)]
    )
    return fields


def show_none(patch):
    patch.setattr(vast.Client, "instances", lambda self: [])
    patch.setattr(vast.Client, "show", lambda self, id: None)


def test_another_accounts_key_raises_an_alert_and_changes_nothing_until_the_fleet_is_moved(three, monkeypatch):
    with monkeypatch.context() as patch:
        show_none(patch)
        patch.setattr(vast.Client, "account_id", lambda self: 7)
        assert three.run(minutes=10) == []
        assert "a key of account 7, and this fleet is on account 4242" in three.alerts["account"].text
        assert ask(three, Kind.DESTROY, three.sim.live[0], INSISTING).rule == 3
    assert (three.run(minutes=10), three.phases, list(three.alerts)) == ([], WORKING, [])
    show_none(monkeypatch)
    monkeypatch.setattr(vast.Client, "account_id", lambda self: 7)
    assert account.move(three.outside, "operator") == 7
    three.monitor()
    assert (set(three.phases.values()), list(three.alerts)) == ({"gone"}, [])


def test_a_key_that_may_not_read_the_account_works_while_it_lists_our_instances(three, monkeypatch):
    three.sim.fail_next(Call.ACCOUNT, Fail.BAD_KEY, times=100)
    three.watch(1)
    assert not three.state.listing_error
    show_none(monkeypatch)
    three.watch(1)
    assert (bool(three.state.listing_error), three.phases) == (True, WORKING)


def test_an_instance_that_was_only_thought_gone_comes_back_as_it_was(three, monkeypatch):
    ask(three, Kind.STOP, Instance.objects.get(machine=2).vast_id, OPERATOR)
    three.watch(5)
    with monkeypatch.context() as patch:
        show_none(patch)
        three.watch(10)
    assert set(three.phases.values()) == {"gone"}
    three.run(minutes=20)
    assert (three.phases, three.sim.calls_to(Call.DESTROY)) == (WORKING | {2: "stopped"}, [])


def test_one_listing_with_a_wild_price_raises_an_alert_and_is_not_booked(three, lies):
    lies["dph"] = 9999
    three.watch(2)
    assert "is not booked" in three.alerts[f"price:{Instance.objects.get(machine=2).vast_id}"].text
    lies.clear()
    three.watch(2)
    assert (three.phases, list(three.alerts)) == (WORKING, [])
    assert three.state.spent_24h == pytest.approx(three.sim.bill, abs=0.1)


def test_three_listings_count_against_the_limits_and_stop_that_instance_alone(three, lies):
    lies["dph"] = 9999
    three.watch(3)
    assert "passes max_dph" in three.alerts["over_limit"].text
    three.run(minutes=30)
    assert three.phases == WORKING | {2: "stopped"}
    lies.clear()
    three.run(minutes=25)
    assert three.phases == WORKING


def test_the_charges_bear_out_a_price_at_once(three, lies, monkeypatch):
    honest, dear = vast.Client.charges, Instance.objects.get(machine=2).vast_id

    def charges(*given):
        return [replace(c, amount=c.amount + 5, gpu=c.gpu + 5) if c.instance_id == dear else c for c in honest(*given)]

    monkeypatch.setattr(vast.Client, "charges", charges)
    lies["dph"] = 300
    three.watch(1)
    assert three.phases == WORKING | {2: "draining"}


@pytest.mark.parametrize("lie", [{"dph": 0.0001}, {"disk_dph": 500}, {"download_per_gb": 50, "downloaded_gb": 100}])
def test_no_other_price_moves_after_the_rental(three, lies, lie):
    prices = list(Instance.objects.values_list("dph", "disk_dph", "download_per_gb"))
    lies.update(lie)
    three.watch(4)
    assert list(Instance.objects.values_list("dph", "disk_dph", "download_per_gb")) == prices
    assert three.state.spent_24h == pytest.approx(three.sim.bill, abs=0.1)


def test_an_earlier_end_of_the_contract_counts_only_once_it_has_stood(three, lies):
    lies["ends_at"] = three.clock.now()
    three.run(minutes=15)
    assert three.phases == WORKING
    three.run(minutes=10)
    assert Action.objects.get(kind="destroy").machine_id == 2


def test_a_destroy_that_is_always_refused_is_a_critical_alert_within_15_minutes(three):
    doomed = three.sim.live[0]
    three.sim.fail_next(Call.DESTROY, Fail.BAD_KEY, times=100)
    for _ in range(2):
        ask(three, Kind.DESTROY, doomed, INSISTING)
    three.watch(11)
    assert three.alerts[f"unheeded:{doomed}"].severity == "critical"


def test_an_old_reading_of_no_credit_expires(make_herd):
    herd = make_herd(demand=160)
    herd.monitor()
    Status.set(credit=0)
    herd.sim.fail_next(Call.ACCOUNT, Fail.BAD_KEY, times=1000)
    assert herd.run(minutes=55, every=55) == []
    assert "launch" in [action.kind for action in herd.run(minutes=10, every=10)]
    assert "credit" not in herd.alerts


@pytest.mark.parametrize(("claim", "believed"), [(1000, 55), (90, 90)])
def test_a_benchmark_far_above_its_hardware_is_not_believed(make_herd, claim, believed):
    herd = make_herd(demand=0)
    instance = launch(herd, 1, OPERATOR).instance
    assert worker_reports.bench_done(instance.pk, claim, herd.clock.now())
    assert herd.state.rate(instance.config) == believed
    proving = Record.of(instance.config).belief.plus(herd.clock.now(), proofs=4 * claim, busy_hours=4)
    assert proving.rate(55, herd.clock.now()) == pytest.approx(claim, rel=0.1)


def test_a_download_that_creeps_on_has_a_deadline_by_its_cost(make_herd):
    herd = make_herd(demand=0, policy={"min_instances": 1}, machines=[Machine(1, boot_hours=1000)])
    instance = herd.cycle().actions[0].instance
    worker_reports.register(instance.pk, herd.clock.now())
    for tick in range(60):
        herd.sim.advance(minutes=10)
        worker_reports.heartbeat(instance.pk, worker_reports.Heartbeat(0.999 + tick / 1e6), herd.clock.now())
        if actions := herd.monitor():
            break
    assert "is still downloading" in actions[0].reason
    assert timedelta(hours=4) < herd.clock.now() - instance.created_at < timedelta(hours=9)


def test_a_deploys_pin_survives_a_crash_in_the_create(make_herd, monkeypatch):
    herd = make_herd(demand=0)
    [offer] = herd.outside.vast.search(vast.Query.parse("machine_id=1"), disk_gb=250)
    monkeypatch.setattr(vast.Client, "create", lambda *given, **named: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        act(herd.outside, Request(Kind.LAUNCH, "a test", offer=offer, pinned=True), OPERATOR)
    assert Instance.objects.get().pinned


def test_a_small_rise_that_is_borne_out_becomes_the_price_until_it_is_taken_back(three, lies):
    lies["dph"] = 1.0
    three.watch(3)
    assert (Instance.objects.get(machine=2).dph, three.phases) == (1.0, WORKING)
    lies.clear()
    three.watch(1)
    assert Instance.objects.get(machine=2).dph == pytest.approx(0.8)


def test_a_key_changed_since_the_last_listing_rents_nothing(make_herd, monkeypatch):
    herd = make_herd(demand=0)
    herd.monitor()
    monkeypatch.setattr(vast.Client, "account_id", lambda self: 7)
    assert (launch(herd, 1, OPERATOR).rule, herd.sim.calls_to(Call.CREATE)) == (3, [])


def test_a_wild_price_on_someone_elses_instance_is_not_taken(make_herd, monkeypatch):
    herd, honest = make_herd(demand=0), vast.Client.instances
    theirs = herd.sim.add_foreign_instance()
    herd.watch(1)
    price = herd.instance(theirs).dph
    monkeypatch.setattr(vast.Client, "instances", lambda self: [replace(row, dph=9999) for row in honest(self)])
    herd.watch(1)
    assert 0 < herd.instance(theirs).dph == price


def test_with_no_account_on_record_a_listing_without_any_of_ours_is_not_believed(three, monkeypatch):
    Status.set(account_id=None)
    with monkeypatch.context() as patch:
        show_none(patch)
        patch.setattr(vast.Client, "account_id", lambda self: 7)
        assert (three.run(minutes=10), list(three.alerts)) == ([], ["account"])
    three.watch(1)
    assert (Status.get().account_id, three.phases) == (4242, WORKING)


def test_a_kill_of_one_that_was_only_thought_gone_is_carried_out_when_it_turns_up(three, monkeypatch):
    doomed = Instance.objects.get(machine=2).vast_id
    with monkeypatch.context() as patch:
        show_none(patch)
        three.watch(1)
    assert orders.change(three.outside, Kind.DESTROY, doomed, orders.Word("operator")).text == "It is already gone."
    three.watch(5)
    assert (doomed in three.sim.rented, Action.objects.get(kind="destroy").vast_id) == (False, doomed)
