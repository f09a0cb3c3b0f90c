"""Leaving the proof market, and coming back."""

from contextlib import suppress

import pytest

from curio import CurioError
from curio.web import Web
from fleet.gate import halts
from fleet.models import Alert, Status
from fleet.rules.lifecycle import Kind
from tests.fleet.gate.test_gate import INSISTING, ask
from tests.sim.sellers import POOR, seller, working

ASK = 10**15 + 1
slow = pytest.mark.slow


class Killed(BaseException):
    pass


def selling(make_herd, demand=450, workers=1, **options):
    return working(seller(make_herd, demand, market={"ask": ASK}, scout_hours=0, **options), workers)


def meta(herd):
    herd.sim.sync()
    return herd.sim.market.enabled, herd.sim.market.wallet, herd.sim.market.ask


def watch(herd, minutes):
    for _ in range(minutes // 5):
        herd.sim.advance(minutes=5)
        herd.monitor()


@pytest.mark.parametrize("layout", [pytest.param("colocated", marks=slow), "dedicated"])
def test_with_the_opt_in_a_busy_fleet_leaves_without_missing_a_job_and_comes_back(make_herd, layout):
    herd = selling(make_herd, workers=2, layout=layout, switch_market=True, world={"noise": False})
    herd.sim.world.snap_shares.update({1001: 1, 1002: 1})
    herd.sim.set_proof_price(POOR)
    herd.run(minutes=60)
    assert (herd.sim.live, herd.sim.market.asks, meta(herd)) == ([], [], (False, "f01000", ASK))
    herd.cycles(50)
    assert (herd.sim.market.missed, len(herd.sim.market.payments)) == (0, herd.sim.world.arrived)
    assert "open_asks" not in herd.alerts
    ask(herd, Kind.START, min(herd.sim.rented), INSISTING)
    assert meta(herd) == (True, "f01000", ASK)


@pytest.mark.parametrize(
    ("layout", "web", "opt_in"),
    [
        ("colocated", False, True),
        pytest.param("colocated", True, False, marks=slow),
        pytest.param("dedicated", False, True, marks=slow),
        pytest.param("dedicated", True, False, marks=slow),
    ],
)
def test_without_both_the_last_worker_still_hands_in_its_jobs_and_an_alert_tells_of_the_asks(
    make_herd, layout, web, opt_in
):
    herd = selling(make_herd, layout=layout, web=web, switch_market=opt_in)
    watch(herd, 5)
    herd.sim.set_demand(0)
    assert ask(herd, Kind.STOP, herd.sim.live[0], INSISTING).outcome == "draining"
    watch(herd, 10)
    assert [node.cordoned for node in herd.sim.cluster.nodes.values()] == [False]
    watch(herd, 25)
    assert (herd.sim.live, meta(herd)[0], len(herd.sim.market.asks)) == ([], True, 8)
    assert len(herd.sim.market.payments) == herd.sim.world.arrived
    assert "work slot" in herd.alerts["open_asks"].text


@slow
def test_while_jobs_keep_coming_the_deadline_ends_the_wait(make_herd):
    herd = selling(make_herd)
    ask(herd, Kind.STOP, herd.sim.live[0], INSISTING)
    watch(herd, 15)
    assert herd.sim.live
    watch(herd, 10)
    assert not herd.sim.live


@pytest.mark.parametrize("call", [1, *(pytest.param(call, marks=slow) for call in (2, 5, 11))])
@pytest.mark.parametrize("done", [False, True])
def test_a_crash_at_any_call_is_made_good(make_herd, monkeypatch, call, done):
    """The calls turn it off, list the asks, withdraw eight, and turn it on."""
    herd, calls, real = selling(make_herd, demand=0, switch_market=True), [], Web._call
    [id] = herd.sim.live

    def dying(web, method, *params):
        calls.extend([method] * method.startswith("PS"))
        if len(calls) != call or not method.startswith("PS"):
            return real(web, method, *params)
        if done:
            real(web, method, *params)
        raise Killed

    def survive(*steps):
        for step in steps:
            with suppress(Killed):
                step()

    monkeypatch.setattr(Web, "_call", dying)
    survive(lambda: ask(herd, Kind.STOP, id, INSISTING), *[lambda: watch(herd, 5)] * 4)
    assert (herd.sim.live, herd.sim.market.asks, meta(herd)) == ([], [], (False, "f01000", ASK))
    survive(lambda: ask(herd, Kind.START, id, INSISTING), lambda: watch(herd, 5))
    assert meta(herd) == (True, "f01000", ASK)
    assert len(calls) >= call


@pytest.mark.parametrize("at_once", [False, pytest.param(True, marks=slow)])
def test_a_halt_waits_for_no_market_job_and_the_market_is_left_behind_it(make_herd, at_once):
    herd = selling(make_herd, switch_market=True)
    halts.halt(herd.outside, "operator", at_once=at_once)
    herd.watch(7)
    assert not herd.sim.live
    watch(herd, 5)
    assert (herd.sim.market.asks, meta(herd)[0]) == ([], False)
    halts.resume(herd.outside, "operator")
    assert [action.kind for action in herd.cycles(1, 10)] == ["start"]
    assert meta(herd)[0]


@pytest.mark.parametrize("silent", [False, True])
def test_a_market_that_cannot_be_turned_on_again_is_critical_until_it_is(make_herd, monkeypatch, admin_client, silent):
    herd = selling(make_herd, demand=0, switch_market=True)
    [id] = herd.sim.live
    ask(herd, Kind.STOP, id, INSISTING)
    watch(herd, 15)
    assert "has turned the market off" in admin_client.get("/").text

    def down(*args):
        if not silent:
            raise CurioError("Curio's web RPC is down")

    with monkeypatch.context() as patch:
        patch.setattr(Web, "_call", down)
        assert ask(herd, Kind.START, id, INSISTING).outcome == "done"
        assert herd.alerts["market_off"].severity == "critical"
    watch(herd, 5)
    assert (meta(herd)[0], "market_off" in herd.alerts) == (True, False)


@slow
def test_a_market_that_the_operator_turned_off_or_that_another_node_serves_is_left_alone(make_herd):
    herd = selling(make_herd, demand=0, switch_market=True)
    [id], theirs = herd.sim.live, herd.sim.add_foreign_worker(60)
    watch(herd, 5)
    ask(herd, Kind.STOP, id, INSISTING)
    watch(herd, 15)
    assert (id in herd.sim.live, meta(herd)[0], Status.get().market_stage) == (False, True, "")
    herd.sim.crash(theirs)
    herd.sim.set_market(enabled=False)
    watch(herd, 5)
    ask(herd, Kind.START, id, INSISTING)
    watch(herd, 20)
    assert (id in herd.sim.live, meta(herd)[0]) == (True, False)


@slow
def test_hourly_scouts_share_one_alert(make_herd):
    herd = selling(make_herd, demand=0, idle_minutes=15)
    herd.policy(scout_hours=6)
    assert ("start", "scout") in [(action.kind, action.cause) for action in herd.run(minutes=140, every=10)]
    assert Alert.objects.filter(key="open_asks").count() == 1
