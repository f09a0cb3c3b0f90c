import pytest

import curio
from fleet.models import Attempt

ADDRESS = "10.0.0.5:12300"
DAY = 24 * 60


@pytest.fixture
def quiet(make_herd):
    return make_herd(demand=0, policy={"mode": "observe"})


def adopt(operator, vast_id, **body):
    return operator.post(f"/api/instances/{vast_id}/adopt", body)


@pytest.mark.parametrize("watched", [False, True])
def test_the_past_is_counted_once_on_both_sides_of_the_floor(quiet, operator, watched):
    sim = quiet.sim
    sim.write_history(ADDRESS, 7, minutes_ago=10)  # An earlier holder of the address.
    foreign = sim.add_foreign_instance(address=ADDRESS)
    for _ in range(5):
        sim.advance(hours=24)
        sim.write_history(ADDRESS, 20, 1, minutes_ago=120)
        if watched:
            quiet.monitor()
    assert Attempt.objects.count() == (3 * 21 if watched else 0)
    sim.write_history(ADDRESS, 5)
    assert [adopt(operator, foreign, curio_address=ADDRESS).json()["past_attempts"] for _ in range(2)] == [110, 0]
    sim.write_history(ADDRESS, 3, minutes_ago=600)  # These rows come late.
    for _ in range(3):
        sim.advance(minutes=20)
        quiet.monitor()
    row = quiet.instance(foreign)
    assert (row.proofs, row.errors, row.record.proofs, row.record.errors) == (108, 5, 108, 5)
    assert (row.ours, row.phase, row.pinned, row.reports) == (True, "working", False, False)
    assert (row.dollars, row.record.dollars) == pytest.approx((121 * 0.40, 121 * 0.40), rel=0.001)
    assert quiet.state.spent_24h == pytest.approx(0.40, rel=0.02)
    assert quiet.state.rate(row.config) == pytest.approx(55, rel=0.1)
    assert quiet.state.instances[0].is_live(quiet.clock.now())


def test_an_old_error_that_every_worker_had_is_not_the_machines(quiet, operator):
    foreign = quiet.sim.add_foreign_instance(address=ADDRESS)
    quiet.sim.advance(hours=6 * 24)
    for address in (ADDRESS, "10.0.0.6:12300", "10.0.0.7:12300"):
        quiet.sim.write_history(address, 10, 4, minutes_ago=5 * DAY)
    quiet.sim.write_history(ADDRESS, 10, 2, minutes_ago=4 * DAY)
    adopt(operator, foreign, curio_address=ADDRESS)
    record = quiet.instance(foreign).record
    assert (record.proofs, record.errors, sum(record.failures.values())) == (20, 2, 6)


def test_history_goes_back_ninety_days_at_most(quiet, operator):
    foreign = quiet.sim.add_foreign_instance()
    quiet.sim.world.rentals[foreign].created -= 200 * DAY
    for days in (89, 91):
        quiet.sim.write_history(ADDRESS, days, minutes_ago=days * DAY)
    assert adopt(operator, foreign, curio_address=ADDRESS).json()["past_attempts"] == 89


@pytest.mark.parametrize("on_purpose", [False, True])
def test_it_is_pinned_until_mapped_unless_an_operator_pinned_it(make_herd, operator, on_purpose):
    herd = make_herd(demand=0)
    foreign = herd.sim.add_foreign_instance(address=ADDRESS)
    assert adopt(operator, foreign, pinned=on_purpose).json()["pinned"] is True
    assert herd.run(hours=3, every=60) == []
    reply = adopt(operator, foreign, curio_address=f" http://{ADDRESS}/ ").json()
    assert (reply["curio_address"], reply["pinned"], reply["plan"] is None) == (ADDRESS, on_purpose, on_purpose)


def test_a_refused_adoption_changes_nothing(quiet, operator, monkeypatch):
    first, second = (quiet.sim.add_foreign_instance(address=address) for address in (ADDRESS, "10.0.0.6:12300"))
    quiet.sim.advance(minutes=10)
    quiet.policy(max_dph=0.1)
    assert "max_dph" in adopt(operator, first, curio_address=ADDRESS).json()["over_limit"]
    for address, status, text in [
        (ADDRESS, 409, f"belongs to instance {first}"),
        ("10.0.0.6", 422, "not a Curio address"),
        ("10.0.0.6:99999", 422, "not a Curio address"),
        ("10.0.0.66:12300", 422, "knows no worker"),
    ]:
        reply = adopt(operator, second, curio_address=address)
        assert (reply.status_code, text in reply.json()["error"]) == (status, True), address
    assert adopt(operator, first, curio_address="10.0.0.6:12300").status_code == 409
    assert adopt(operator, 5).status_code == 404

    def unreadable(*arguments, **options):
        raise curio.CurioError("Curio cannot be read.")

    monkeypatch.setattr(curio.Reader, "attempts", unreadable)
    assert adopt(operator, second, curio_address="10.0.0.6:12300").status_code == 502
    assert quiet.instance(second).ours is False
