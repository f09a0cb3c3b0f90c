"""Selling on the proof market, through the full stack."""

import re

import pytest

from curio.types import ATTO
from fleet.models import Action
from fleet.rules.demand import HOUR
from fleet.rules.lifecycle import Kind
from sim.market_tables import PAYMENTS
from tests.fleet.gate.test_gate import MODEL, OPERATOR, ask, launch
from tests.sim.sellers import FIL_USD, GOOD, POOR, running, seller, share_taken, working

slow = pytest.mark.slow


def steps(actions):
    return [(action.kind, action.cause) for action in actions]


@pytest.mark.parametrize(
    ("fil_usd", "claims", "seed"), [(FIL_USD, 10, 0), (None, 10, 1), (FIL_USD, 2, 2), (None, 2, 3)]
)
@slow
def test_it_takes_nine_tenths_of_the_flow_within_5_hours_and_within_2_after_a_lull(make_herd, fil_usd, claims, seed):
    herd = seller(make_herd, world={"claims": claims}, fil_usd=fil_usd, seed=seed)
    herd.cycles(0.1, 10, 45)
    herd.run(hours=4)
    assert len(herd.sim.live) * 70 >= 0.9 * 450
    assert share_taken(herd, 60) >= 0.9
    fleet = set(herd.sim.rented)
    herd.sim.set_demand(0)
    herd.cycles(*[10] * 9, *[15] * 18)
    assert len(herd.sim.live) <= 1
    herd.sim.set_demand(450)
    herd.run(hours=2)
    assert len(set(herd.sim.live) & fleet) * 70 >= 0.9 * 450
    assert share_taken(herd, 45) >= 0.9


@pytest.mark.parametrize("public", [pytest.param(True, marks=slow), False])
def test_under_cost_only_a_scout_runs_within_an_hour_and_the_fleet_returns_with_the_price(make_herd, public):
    herd = working(seller(make_herd, public=public, market={"snap_share": 0.5}), 3)
    herd.run(minutes=20, every=10)
    herd.sim.set_proof_price(POOR)
    assert herd.run(minutes=10) == []
    assert steps(herd.run(minutes=50)) == [("stop", "loss")] * 3
    assert running(herd) == []
    actions = herd.run(minutes=130, every=10)
    text = herd.alerts["under_cost"].text
    if public:
        assert actions == []
    else:
        assert steps(actions) == [("start", "scout"), ("stop", "loss")]
        assert 0.5 < float(re.search(r"1 scout so far, for about \$([\d.]+)", text)[1]) < 1.1
    herd.sim.set_proof_price(GOOD)
    herd.run(minutes=70 if public else 120, every=10)
    assert len(herd.sim.live) == 3
    assert "under_cost" not in herd.alerts


def test_with_no_fil_usd_nothing_is_refused_for_its_price(make_herd):
    herd = seller(make_herd, fil_usd=None, world={"prices": (POOR,)})
    actions = herd.cycles(0.1, 10, 55, 5, 5, 5, 5)
    assert steps(actions)[:3] == [("launch", "scout"), ("launch", "demand"), ("launch", "demand")]
    assert {action.outcome for action in actions} == {"done"}
    assert "under_cost" not in herd.alerts


@pytest.mark.parametrize("sizing", ["follow", pytest.param("target", marks=slow)])
def test_own_sectors_are_proved_at_any_price(make_herd, sizing):
    herd = working(seller(make_herd, sizing=sizing), 2)
    herd.sim.set_proof_price(POOR)
    herd.cycles(5, 10, 10, 10, 10, 5, 5)
    assert running(herd) == []
    herd.sim.add_tasks(30, "PoRep")
    actions = herd.cycles(16, 5, 10, 5)
    assert set(steps(actions)) == {("start", "demand")}
    assert herd.sim.live
    assert "under_cost" in herd.alerts


@pytest.mark.parametrize("public", [True, pytest.param(False, marks=slow)])
def test_the_model_cannot_rent_at_a_loss_but_an_operator_can(make_herd, public):
    herd = working(seller(make_herd, public=public, world={"prices": (POOR,)}), 1)
    herd.policy(max_instances=5)
    herd.cycles(10, 10, 10, 10, 10, 5)
    [parked] = herd.sim.rented
    for refused in (launch(herd, 1012, MODEL), ask(herd, Kind.START, parked, MODEL)):
        assert (refused.outcome, refused.rule) == ("refused", 1)
        assert "Market work does not justify it" in refused.verdict
    assert launch(herd, 1012, OPERATOR).outcome == "done"


@slow
def test_a_price_that_pays_the_running_cost_but_no_boot_keeps_a_worker_and_adds_none(make_herd):
    herd = working(seller(make_herd), 1)
    herd.sim.set_proof_price(0.0155)
    herd.policy(max_instances=5)
    assert herd.run(minutes=40, every=10) == []
    assert "would not repay its boot" in herd.alerts["obstacle"].text


@pytest.mark.parametrize(("slots", "grows"), [(0, False), pytest.param(17, True, marks=slow)])
def test_a_full_queue_justifies_growth_only_by_its_paid_share(make_herd, slots, grows):
    herd = working(seller(make_herd, market={"slots": slots}, public=False), 1)
    herd.policy(max_instances=8)
    actions = herd.run(minutes=40)
    assert bool(actions) == grows
    assert len(herd.sim.live) == 1
    assert herd.sim.market.challenges
    assert "under_cost" not in herd.alerts


@slow
@pytest.mark.parametrize("sizing", ["follow", "target"])
def test_one_worker_is_left_to_earn_challenges(make_herd, sizing):
    herd = working(seller(make_herd, demand=0, market={"slots": 0}, sizing=sizing), 3)
    herd.run(minutes=80, every=10)
    assert len(herd.sim.live) == 1
    assert herd.sim.market.challenges > 100
    assert set(steps(Action.objects.exclude(kind="launch"))) == {("stop", "surplus")}


def test_two_identical_machines_rank_alike_though_one_got_snap_proofs(make_herd):
    herd = seller(make_herd, world={"noise": False})
    herd.sim.world.snap_shares[1001] = 1
    working(herd, 2).run(hours=3, every=30)
    state = herd.state
    snap, porep = state.instances
    assert herd.instance(snap.id).proofs < 0.7 * herd.instance(porep.id).proofs
    assert state.running_cost(snap) == pytest.approx(state.running_cost(porep), rel=0.03)


def new_home(make_herd, usd, *, ask_usd=0.0, **options):
    """Curio's rows, by hand: two hours of 300 market proofs an hour, by a worker that has gone."""
    herd = seller(make_herd, demand=0, **options)
    herd.sim.advance(hours=3)
    herd.sim.set_market(ask=round(ask_usd / FIL_USD * ATTO))
    herd.sim.write_history("10.0.0.9:12300", 600, rate=300)
    if usd:
        herd.sim.set_proof_price(usd)
        now, step = herd.clock.now(), round(usd / FIL_USD * ATTO)
        rows = [(7, f"cid{n}", n, str(n * step), b"", now - (600 - n) * HOUR / 300) for n in range(1, 601)]
        herd.sim.db.insert("proofshare_provider_payments", PAYMENTS, rows)
    return herd


@pytest.mark.parametrize(("sizing", "public"), [("follow", False), ("target", False), ("follow", True)])
@pytest.mark.parametrize("usd", [GOOD, POOR])
def test_one_cycle_on_a_new_home_judges_the_price_from_curios_rows(make_herd, sizing, public, usd):
    herd = new_home(make_herd, usd, sizing=sizing, public=public)
    expected = (0,) if usd == POOR else (4, 5) if sizing == "follow" else (7, 8)
    assert len(herd.cycle().actions) in expected
    if usd == POOR:
        assert herd.cycles(5) == []
        assert "under_cost" in herd.alerts


@pytest.mark.parametrize(("ask_usd", "least", "most"), [(GOOD, 4, 5), (POOR, 1, 1)])
def test_the_ask_can_justify_a_launch_and_never_refuses_a_scout(make_herd, ask_usd, least, most):
    herd = new_home(make_herd, None, ask_usd=ask_usd, public=False)
    assert least <= len(herd.cycle().actions) <= most
